"""Each of Transformers' spellings of a rotary embedding becomes `rope`, and keeps its numbers."""

import re
from collections import Counter

import pytest
from cases import some
from families import OTHERS, rope
from graft import export, run_passes
from recipes import Model, Recipe
from wrappers import MORE

_PLANES = Model.of(
    "qwen3_5_text",
    head_dim=32,
    layer_types=["full_attention"] * 2,
    **rope("default", mrope_section=[3, 3, 2], partial_rotary_factor=0.5),
)
_LATENT = {
    **{"q_lora_rank": 24, "kv_lora_rank": 16, "num_key_value_heads": 4},
    **{"qk_nope_head_dim": 12, "qk_rope_head_dim": 8, "v_head_dim": 20},
}
_COMPLEX = Model.of(
    "llama4_text",
    head_dim=16,
    moe_layers=[],
    intermediate_size_mlp=272,
    layer_types=["full_attention"] * 2,
)

# Each with the slices and concatenations that it has for other reasons.
SPELLINGS = {
    "cohere": (OTHERS["cohere"], 0, 0),
    "glm": (OTHERS["glm"], 4, 0),
    # The two halves of its table, once for all layers.
    "gptj": (OTHERS["gptj"], 2, 0),
    "helium": (OTHERS["helium"], 0, 0),
    "ernie4.5": (OTHERS["ernie4.5"], 0, 0),
    "nanochat": (OTHERS["nanochat"], 0, 0),
    "phi": (OTHERS["phi"], 0, 0),
    "stablelm": (OTHERS["stablelm"].having(qk_layernorm=False), 0, 0),
    "qwen3.5": (_PLANES, 4, 0),
    "qwen2.5-vl": (MORE["qwen2.5-vl"], 0, 0),
    "qwen3-vl": (MORE["qwen3-vl"], 0, 0),
    "llama4": (_COMPLEX, 0, 0),
    # A key is made of two projections, and its second part is rotated before all heads share it.
    "minicpm3": (Model.of("minicpm3", **_LATENT), 8, 2),
    "deepseek-v2": (Model.of("deepseek_v2", **_LATENT, first_k_dense_replace=2), 8, 2),
    # It sorts the pairs into halves, which a query's part needs a slice for.
    "deepseek-v3": (Model.of("deepseek_v3", **_LATENT, first_k_dense_replace=2), 12, 4),
}
_NAMES = some("cohere", "gptj", "qwen3.5", "deepseek-v2", of=SPELLINGS)


def _recipe(name, **mesh):
    # PEFT would target the routers of these types, though they have none here.
    targets = None if name.startswith("deepseek") else "all-linear"
    return Recipe(SPELLINGS[name][0], targets=targets, max_steps=2, **mesh)


@pytest.mark.parametrize("name", _NAMES)
def test_it_is_raised(lab, name):
    model, slices, concatenations = SPELLINGS[name]
    raised = run_passes(export(lab.model_dir(model)), "--graft-raise")
    ops = Counter(re.findall(r"= graft\.(\w+)", raised))
    assert (ops["rope"], ops["slice"], ops["concat"]) == (4, slices, concatenations)
    assert ops["rotary_table"] == (name != "gptj")
    assert not re.search("graft.unary (cos|sin)", raised)


@pytest.mark.parametrize("name", _NAMES)
def test_it_keeps_its_numbers(lab, name):
    lab.assert_matches_oracle(_recipe(name))


@pytest.mark.parametrize("name", ["gptj", pytest.param("cohere", marks=pytest.mark.exhaustive)])
def test_in_bf16(lab, name):
    lab.assert_matches_oracle(Recipe(SPELLINGS[name][0], dtype="bfloat16"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", SPELLINGS)
def test_on_a_mesh(lab, name):
    lab.assert_matches_oracle(_recipe(name, tp=2, pp=2))


@pytest.mark.parametrize(
    "options",
    [
        {"tp": 2, "pp": 2},
        pytest.param({"quant": "nf4"}, marks=pytest.mark.exhaustive),
        pytest.param({"targets": None}, marks=pytest.mark.exhaustive),
        pytest.param({"dtype": "bfloat16"}, marks=pytest.mark.exhaustive),
    ],
    ids=["tp2-pp2", "nf4", "full", "bf16"],
)
def test_queries_that_are_scaled_by_their_position(lab, options):
    lab.assert_matches_oracle(Recipe(OTHERS["ministral3"], **options))
