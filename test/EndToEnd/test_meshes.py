"""Every mesh gives the result of a single device. `--exhaustive` runs all combinations."""

import itertools

import pytest
from matching import assert_matches
from mesh_recipes import DROPOUT, FAMILIES, MESHES, METHODS, mesh_recipe

# Each is run on every kind of axis.
TECHNIQUES = {
    "recomputed": {"gradient_checkpointing": True},
    "unfused": {"fuse_loss": False},
    "no-overlap": {"overlap": False},
    "automatic-micro-batches": {"micro_batch_tokens": None},
    "one-micro-batch": {"micro_batch_tokens": 500},
}
ONE_OF_EACH_KIND = ("tp3", "pp2-interleaved", "dp3-zero3", "2x2x2-zero1")


def cases(*axes, always):
    """The product of `axes`. Those for which `always(*indices)` is false are exhaustive."""
    return [
        pytest.param(
            *(name for _, name in case),
            marks=() if always(*(index for index, _ in case)) else pytest.mark.exhaustive,
        )
        for case in itertools.product(*map(enumerate, axes))
    ]


def assert_matches_one_device(lab, recipe):
    assert_matches(lab.graft_again(recipe), lab.graft(recipe.simplest_equivalent()))


def is_in_covering_subset(mesh, method, dropout, family):
    """Every mesh meets every method and every family, and dropout both on and off."""
    return family == (mesh + method) % len(FAMILIES) and dropout == (mesh + method) % len(DROPOUT)


@pytest.mark.parametrize(
    ("mesh", "method", "dropout", "family"),
    cases(MESHES, METHODS, DROPOUT, FAMILIES, always=is_in_covering_subset),
)
def test_mesh(lab, mesh, method, dropout, family):
    recipe = mesh_recipe(family, MESHES[mesh], METHODS[method], DROPOUT[dropout])
    assert_matches_one_device(lab, recipe)


@pytest.mark.parametrize(
    ("technique", "mesh", "method"),
    cases(TECHNIQUES, ONE_OF_EACH_KIND, METHODS, always=lambda t, mesh, m: (mesh, m) == (3, t % 3)),
)
def test_technique(lab, technique, mesh, method):
    family = dict(zip(METHODS, FAMILIES, strict=True))[method]
    settings = (MESHES[mesh], METHODS[method], DROPOUT["dropout"], TECHNIQUES[technique])
    assert_matches_one_device(lab, mesh_recipe(family, *settings))


@pytest.mark.parametrize(
    ("mesh", "method"),
    cases(
        (*ONE_OF_EACH_KIND, "tp2-dp4-hybrid-zero3", "tp3-dual-batch"),
        METHODS,
        always=lambda mesh, m: (mesh, m) == (3, 1),
    ),
)
def test_bfloat16(lab, mesh, method):
    """The model is shallow, since PyTorch's bf16 is very slow without instructions for it."""
    shallow = {"model": FAMILIES["llama"].having(num_hidden_layers=3), "dtype": "bfloat16"}
    lab.assert_matches_oracle(mesh_recipe("llama", MESHES[mesh], METHODS[method], shallow))


@pytest.mark.parametrize(("family", "method"), cases(FAMILIES, METHODS, always=lambda f, m: f == m))
def test_the_single_device_that_meshes_are_held_to_matches_pytorch(lab, family, method):
    lab.assert_matches_oracle(mesh_recipe(family, METHODS[method]).simplest_equivalent())


@pytest.mark.parametrize(("method",), cases(METHODS, always=lambda method: method > 0))
def test_a_zero_level_for_each_block(lab, method):
    pattern = r"model.layers.1=0;model\.layers\.[23]=3;model.layers.3.mlp=2;lm_head=3"
    settings = {"dp": 3, "zero": 1, "zero_pattern": pattern}
    assert_matches_one_device(lab, mesh_recipe("llama", METHODS[method], settings))


@pytest.mark.parametrize(("family",), cases(FAMILIES, always=lambda family: family == 2))
def test_a_rank_for_each_query_head(lab, family):
    heads = {"llama": 9, "qwen3": 10, "gpt2": 5}[family]
    assert_matches_one_device(lab, mesh_recipe(family, METHODS["qlora"], {"tp": heads}))


FEW_TARGETS = {
    "head": ("lm_head", "up_proj"),
    # Earlier stages have no backward pass, and nothing to train.
    "last-block": r".*\.6\.mlp\.down_proj",
    # Later stages have nothing to train.
    "first-block": r".*\.0\.self_attn\.k_proj",
}


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize(
    ("targets", "mesh"), cases(FEW_TARGETS, ONE_OF_EACH_KIND, always=lambda _, mesh: mesh == 3)
)
def test_few_targets(lab, targets, mesh):
    settings = (MESHES[mesh], {"targets": FEW_TARGETS[targets]})
    assert_matches_one_device(lab, mesh_recipe("qwen3", *settings))
