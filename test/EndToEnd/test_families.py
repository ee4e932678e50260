"""The families that the manual names match Transformers and PEFT, and so does any other model."""

import re
from collections import Counter
from dataclasses import asdict

import pytest
from cases import some
from families import ELEVEN, OTHERS
from graft import export, run_passes
from recipes import Model, Recipe, random_row
from transformers import AutoModelForCausalLM

# Each has something that no other model of the default set has.
_ALWAYS = ("cohere", "falcon", "gpt-neo", "olmo-clipped", "opt", "phi3-longrope")


@pytest.mark.parametrize("mesh", [{}, {"tp": 2, "pp": 2}], ids=["one-device", "tp2-pp2"])
@pytest.mark.parametrize("name", ELEVEN)
def test_family(lab, name, mesh):
    lab.assert_matches_oracle(Recipe(ELEVEN[name], **mesh))


@pytest.mark.parametrize("name", ELEVEN)
def test_every_layer_is_raised_and_the_loss_is_fused(lab, name, capsys):
    folder = lab.model_dir(ELEVEN[name])
    flags = ("--graft-raise", "--graft-report-primitives", "--graft-fuse-linear-cross-entropy")
    ops = Counter(re.findall(r"= graft\.(\w+)", run_passes(export(folder), *flags)))
    assert not re.search("remark|warning", capsys.readouterr().err)

    modules = dict(AutoModelForCausalLM.from_pretrained(folder).named_modules())
    norms = sum(type(module).__name__.endswith("Norm") for module in modules.values())
    has_rope = any(path.endswith("rotary_emb") for path in modules)
    gates = sum(bool(re.search(r"gate(_up)?_proj$", path)) for path in modules)
    assert ops["rms_norm"] + ops["layer_norm"] == norms
    assert ops["rope"] == 2 * ops["attention"] * has_rope
    assert ops["gated"] == gates
    assert ops["unary"] == 2 - gates
    assert (ops["linear_cross_entropy"], ops["cross_entropy"]) == (1, 0)


@pytest.mark.parametrize("name", some(*_ALWAYS, of=OTHERS))
def test_other_model(lab, name):
    lab.assert_matches_oracle(Recipe(OTHERS[name]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", OTHERS)
def test_other_model_on_a_mesh(lab, name):
    lab.assert_matches_oracle(Recipe(OTHERS[name], tp=2, pp=2))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    # Without rope, the gradient of a key's bias is zero, and what is computed is only noise.
    "model",
    [OTHERS["cohere"], OTHERS["opt"].having(enable_bias=False)],
    ids=["cohere", "opt"],
)
def test_weights_that_only_primitives_read_are_trained(lab, model):
    lab.assert_matches_oracle(Recipe(model, targets=None, tp=2))


@pytest.mark.parametrize("tp", [2, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_attention_that_is_written_out_is_trained_in_full(lab, tp):
    lab.assert_matches_oracle(Recipe(OTHERS["gpt-neo"], targets=None, tp=tp))


def test_a_row_long_enough_to_change_the_frequencies_is_refused(lab, graft, jsonl):
    folder = lab.model_dir(OTHERS["phi3-longrope"])
    result = graft("eval", "--model", folder, "--data", jsonl(asdict(random_row(91))))
    assert result.is_refusal("original_max_position_embeddings", "'longrope'", "--max-length 90")


def test_padding_is_refused_where_it_would_move_the_positions(lab, graft, jsonl):
    folder = lab.model_dir(Model.of("roberta", is_decoder=True, pad_token_id=1))
    result = graft("eval", "--model", folder, "--data", jsonl({"input_ids": [5, 1, 6]}))
    assert result.is_refusal("token 1", "pad_token_id", "counts positions")


def test_a_head_that_its_files_call_otherwise_is_trained_in_full(lab):
    lab.assert_matches_oracle(Recipe(ELEVEN["gpt-neox"], targets=None, max_steps=2))
