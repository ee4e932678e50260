"""Mixtures of experts give one device's result on every mesh, and resume on any other."""

import re
from dataclasses import replace

import pytest
from cases import some
from checkpoint_jobs import STEPS, as_if_killed, assert_matches_since, consolidated
from experts import MIXTURES, with_adapted_experts
from graft import export, run_passes
from graft.data import Row
from matching import assert_matches

MESHES = {
    "ep2": {"dp": 2, "ep": 2},
    # Mixtral's four experts leave the last rank none.
    "ep3": {"dp": 3, "ep": 3},
    "tp2-pp2-ep2": {"tp": 2, "pp": 2, "dp": 2, "ep": 2},
    "tp3": {"tp": 3},
    "dp2-zero3": {"dp": 2, "zero": 3},
    **{f"dp4-ep2-zero{level}": {"dp": 4, "ep": 2, "zero": level} for level in range(4)},
    "dp4-ep2-hybrid": {"dp": 4, "ep": 2, "zero": 3, "dp_shard_size": 2},
    "ep2-recomputed": {"dp": 2, "ep": 2, "gradient_checkpointing": True, "offload": "all"},
    "ep2-offloaded": {"dp": 2, "ep": 2, "gradient_checkpointing": False, "offload": "all"},
    "ep2-interleaved": {"dp": 2, "ep": 2, "pp": 2, "pp_chunks": 2},
    "cp3": {"cp": 3},
    "cp2-ep2": {"cp": 2, "dp": 2, "ep": 2},
    "cp2-ep2-zero3": {"cp": 2, "dp": 2, "ep": 2, "zero": 3, "gradient_checkpointing": True},
    "tp2-cp2-ep2-zero1": {"tp": 2, "cp": 2, "dp": 2, "ep": 2, "zero": 1},
    "tp2-ep2-dual-batch": {
        "tp": 2,
        "dp": 2,
        "ep": 2,
        "dual_batch": True,
        "micro_batch_tokens": 181,
    },
}
METHODS = {"lora": {}, "qlora": {"quant": "nf4"}, "full": {"targets": None}}
EVERY_FAMILY = [f"{name}/{mesh}" for name in MIXTURES for mesh in ("ep2", "ep3", "tp2-pp2-ep2")]


def recipe_of(name, mesh, method, **settings):
    """Steps have 7, 7 and 1 rows, so in the last, some ranks have only the others' tokens."""
    steps = {"global_batch_size": 7, "max_steps": 3, "micro_batch_tokens": 91}
    model = MIXTURES[name]
    if "pp_chunks" in MESHES.get(mesh, {}):
        model = model.having(num_hidden_layers=4)
    return with_adapted_experts(model, **steps | MESHES.get(mesh, {}) | METHODS[method] | settings)


def assert_matches_one_device(lab, recipe):
    assert_matches(lab.graft_again(recipe), lab.graft(recipe.simplest_equivalent()))


def cases(firsts, *always):
    return some(*always, of=[f"{first}/{method}" for first in firsts for method in METHODS])


@pytest.mark.parametrize(
    "case",
    cases(
        EVERY_FAMILY,
        "mixtral/ep3/full",
        "qwen3-moe/ep2/lora",
        "gpt-oss/ep3/qlora",
        "gpt-oss/tp2-pp2-ep2/full",
        "deepseek-v3/tp2-pp2-ep2/qlora",
    ),
)
def test_family(lab, case):
    assert_matches_one_device(lab, recipe_of(*case.split("/")))


@pytest.mark.parametrize(
    "case",
    cases(
        list(MESHES)[3:],
        "dp4-ep2-zero1/lora",
        "dp4-ep2-zero3/qlora",
        "cp2-ep2-zero3/full",
        "ep2-recomputed/qlora",
        "tp2-ep2-dual-batch/lora",
    ),
)
def test_mesh(lab, case):
    assert_matches_one_device(lab, recipe_of("qwen3-moe", *case.split("/")))


@pytest.mark.parametrize(
    "case",
    some(
        "gpt-oss/ep2/qlora",
        of=[f"{it}/{list(METHODS)[index % 3]}" for index, it in enumerate(EVERY_FAMILY)]
        + ["gpt-oss/ep2/qlora", "mixtral/ep3/full"],
    ),
)
def test_on_emulated_gpus(lab, emulated_gpus, case):
    assert_matches_one_device(lab, recipe_of(*case.split("/"), device="cuda", max_steps=2))


def test_every_token_of_every_rank_may_choose_the_same_experts(lab):
    """Rows of one token repeated fill each micro-batch, so the plan's bound is reached."""
    rows = (Row((7,) * 64, (7,) * 64),) * 6
    settings = {"rows": rows, "global_batch_size": 6, "micro_batch_tokens": 64, "max_steps": 1}
    recipe = recipe_of("mixtral", "ep2", "lora", **settings)
    model = recipe.model.having(num_experts_per_tok=1)
    # Queries, keys and the router have no gradient here.
    assert_matches_one_device(lab, replace(recipe, model=model, targets=("v_proj",)))


@pytest.mark.parametrize(
    "case",
    cases(
        [
            "ep3/tp2-pp2-ep2",
            "dp4-ep2-zero1/one",
            "one/ep2",
            "tp2-pp2-ep2/dp2-zero3",
            "cp2-ep2-zero3/ep3",
        ],
        "ep3/tp2-pp2-ep2/qlora",
        "dp4-ep2-zero1/one/full",
    ),
)
def test_a_resume_on_another_mesh_matches(lab, tmp_path, case):
    *meshes, method = case.split("/")
    source, target = (recipe_of("gpt-oss", it, method, max_steps=STEPS) for it in meshes)
    whole = lab.saved_run(source)
    folder = as_if_killed(whole, tmp_path / "run", steps=(4,))
    resumed = lab.job(target).run(folder, resume="auto").succeeded()
    assert resumed.resumed_step == 4
    assert_matches_since(consolidated(whole.checkpoint(4), tmp_path / "start"), resumed, whole)


@pytest.mark.parametrize("name", some("gpt-oss", "deepseek-v3", of=MIXTURES))
def test_tensor_parallelism_splits_the_experts_and_moves_none_of_their_rows(lab, name):
    graph = export(lab.model_dir(MIXTURES[name]))
    step = run_passes(graph, "--graft-raise", "--graft-autodiff", "--graft-partition=tp=2")
    weights = re.findall(r"graft\.parameter .*experts\.\w+_proj : (\S+ \S+)", step)
    assert weights
    assert all("#split" in it for it in weights)
    aliases = re.findall(r"^(#\w+) = #graft\.extent<routed", step, re.MULTILINE)
    for line in re.findall(r"graft\.reshard .*", step):
        assert "routed" not in line
        assert not set(aliases) & set(re.findall(r"#\w+", line))


def test_a_rank_holds_only_its_experts(lab, graft):
    model = lab.model_dir(MIXTURES["mixtral"].having(num_local_experts=64))

    def weights(*mesh):
        result = graft("plan", "--model", model, "--max-length", 64, "--dp", 4, *mesh, "--json")
        return result.json_lines()[0]["breakdown"]["weights"]

    experts = 2 * 64 * 3 * 40 * 64 * 4
    assert weights() - weights("--ep", 4) == pytest.approx(experts * 3 / 4, rel=0.01)


def test_devices_splits_experts_that_fit_no_single_one(graft, tmp_path):
    config = MIXTURES["mixtral"].having(
        hidden_size=1024, intermediate_size=4096, num_local_experts=32, dtype="bfloat16"
    )
    (tmp_path / "config.json").write_text(config.config)
    options = ("--devices", 4, "--tp", 1, "--pp", 1, "--max-length", 64, "--max-memory", "1GB")
    result = graft("plan", "--model", tmp_path, *options, "--json")
    assert result.json_lines()[0]["mesh"]["ep"] == 4


def test_meshes_that_cannot_split_experts_are_refused(lab, graft):
    plan = ("plan", "--max-length", 64, "--model")
    mixture = lab.model_dir(MIXTURES["mixtral"])
    assert graft(*plan, mixture, "--ep", 2).is_refusal("--ep 2", "must divide --dp 1")
    hybrid = ("--dp", 4, "--ep", 4, "--zero", 1, "--dp-shard-size", 2)
    assert graft(*plan, mixture, *hybrid).is_refusal("--ep 4 must divide --dp-shard-size 2")
    dense = lab.model_dir(MIXTURES["qwen3-moe"].having(mlp_only_layers=[0, 1]))
    assert graft(*plan, dense, "--dp", 2, "--ep", 2).is_refusal("the model has no experts")
