"""Every technique, alone and with the others, gives the result of Transformers and PEFT."""

from dataclasses import replace

import pytest
from matching import TOLERANCES, errors
from recipes import FAMILIES, GPT2, LLAMA, QWEN3, Recipe

NF4 = {"quant": "nf4"}
UNFUSED = {"fuse_loss": False}
RECOMPUTED = {"gradient_checkpointing": True}
BF16 = {"dtype": "bfloat16"}
MICRO_BATCHES = {"micro_batch_tokens": 90}

TECHNIQUES = {
    "plain": {},
    "nf4": NF4,
    "nf4-single": NF4 | {"double_quant": False},
    "unfused": UNFUSED,
    "recomputed": RECOMPUTED,
    "bf16": BF16,
    "nf4-recomputed-unfused-micro": NF4 | RECOMPUTED | UNFUSED | MICRO_BATCHES,
    "bf16-unfused": BF16 | UNFUSED,
    "bf16-unrounded-attention": BF16 | {"round_attention": False},
    "bf16-nf4": BF16 | NF4,
    "bf16-nf4-recomputed-micro": BF16 | NF4 | RECOMPUTED | MICRO_BATCHES,
}

each_family = pytest.mark.parametrize("model", FAMILIES.values(), ids=FAMILIES)


@pytest.mark.parametrize("options", TECHNIQUES.values(), ids=TECHNIQUES)
@each_family
def test_lora(lab, model, options):
    lab.assert_matches_oracle(Recipe(model, **options))


@pytest.mark.parametrize("technique", ["plain", "unfused", "recomputed"])
@each_family
def test_every_weight_of_the_model(lab, model, technique):
    lab.assert_matches_oracle(Recipe(model, targets=None, **TECHNIQUES[technique]))


def test_the_padding_row_of_an_embedding_gets_no_gradient(lab):
    recipe = Recipe(LLAMA, targets=None)
    padding = recipe.rows[0].input_ids[0]
    recipe = replace(recipe, model=LLAMA.having(pad_token_id=padding))
    lab.assert_matches_oracle(recipe)
    assert not lab.graft(recipe).first_gradients["model.embed_tokens.weight"][padding].any()


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (LLAMA, ("k_proj",)),
        (LLAMA, ("v_proj", "up_proj")),
        (QWEN3, r".*\.1\.mlp\.down_proj"),
        (GPT2, ("attn.c_proj",)),
        (GPT2, ("c_attn",)),
    ],
    ids=["key", "value-and-up", "last-layer", "square-conv1d", "wide-conv1d"],
)
def test_few_targets(lab, model, targets):
    lab.assert_matches_oracle(Recipe(model, targets=targets))


@pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|fan_in_fan_out)")
@pytest.mark.parametrize("technique", ["plain", "nf4"])
@each_family
def test_the_fused_loss_keeps_an_adapter_on_the_head(lab, model, technique):
    targets = ("lm_head", "c_fc" if model is GPT2 else "up_proj")
    recipe = Recipe(model, targets=targets, **TECHNIQUES[technique])
    lab.assert_matches_oracle(recipe)
    assert "lm_head.lora_A.weight" in lab.graft(recipe).first_gradients


@pytest.mark.parametrize("technique", ["nf4", "bf16"])
def test_the_tolerances_can_tell_a_technique_from_its_absence(lab, technique):
    measured = errors(lab.graft(Recipe(LLAMA, **TECHNIQUES[technique])), lab.oracle(Recipe(LLAMA)))
    assert measured["gradient"] > TOLERANCES["gradient"]
