"""Trainable tokens have PEFT's gradients and logits, with every other technique."""

import json
from dataclasses import replace

import pytest
from graft import api
from matching import assert_matches
from mesh_recipes import DROPOUT, FAMILIES, MESHES
from quantized_files import write_dequantized
from recipes import GPT2, LLAMA, QWEN3, ROWS, random_row
from test_adapters import BIASED, GEMMA2, PHI, adapted
from test_merging import assert_same_logits

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tie_word_embeddings|fan_in_fan_out|save_embedding_layers)"
)

# The first is the padding token of BIASED, and the last is in no row.
IDS = [ROWS[0].input_ids[0], ROWS[0].input_ids[9], ROWS[2].input_ids[5], 130]
BOTH_ENDS = {"embed_tokens": IDS, "lm_head": IDS[1:]}
CASES = {
    "tied": adapted(QWEN3, trainable_token_indices=IDS),
    "tied-conv1d": adapted(GPT2, trainable_token_indices=IDS),
    "tied-apart": adapted(QWEN3, trainable_token_indices=BOTH_ENDS),
    "tied-head-alone": adapted(
        QWEN3, ("embed_tokens", "q_proj"), trainable_token_indices={"lm_head": IDS}
    ),
    "untied-list": adapted(LLAMA, trainable_token_indices=IDS),
    "untied-padded": adapted(BIASED, trainable_token_indices=BOTH_ENDS),
    "scaled-capped": adapted(GEMMA2, use_dora=True, trainable_token_indices=[0, *IDS]),
    "biased-head": adapted(PHI, ("q_proj",), bias="all", trainable_token_indices=BOTH_ENDS),
}


@pytest.mark.parametrize("case", CASES)
def test_gradients_and_the_merged_logits_are_pefts(lab, capsys, tmp_path, case):
    recipe = CASES[case]
    lab.assert_matches_oracle(recipe)
    assert "not fused" not in capsys.readouterr().err
    base, adapter = lab.model_dir(recipe.model), lab.adapter_of(recipe)
    api.merge(model=base, adapter=adapter, output_dir=tmp_path)
    assert_same_logits(tmp_path, base, adapter)


@pytest.mark.parametrize(
    "options",
    [{"quant": "nf4", "fuse_loss": False, "gradient_checkpointing": True}, {"dtype": "bfloat16"}],
    ids=["nf4-unfused-recomputed", "bf16"],
)
def test_with_other_techniques(lab, options):
    lab.assert_matches_oracle(replace(CASES["tied"], **options))


def test_the_rows_replace_those_of_a_quantized_table(lab, tmp_path):
    recipe = replace(CASES["tied"], quant="nf4", quant_embeddings=True)
    base, adapter = lab.model_dir(recipe.model), lab.adapter_of(recipe)
    api.quantize(model=base, output_dir=tmp_path / "packed", quant="nf4", quant_embeddings=True)
    values = write_dequantized(tmp_path / "packed", tmp_path)
    reference = lab.graft_again(CASES["tied"], model_dir=values)
    assert_matches(lab.graft(recipe), reference)
    api.merge(model=tmp_path / "packed", adapter=adapter, output_dir=tmp_path / "merged")
    assert_same_logits(tmp_path / "merged", values, adapter)


_ALWAYS = {("llama", "tp3-dual-batch"), ("qwen3", "2x2x2-zero3-interleaved")}
MESH_CASES = [
    pytest.param(family, mesh, marks=() if (family, mesh) in _ALWAYS else pytest.mark.exhaustive)
    for family in FAMILIES
    for mesh in MESHES
    if mesh != "pp4-interleaved"
]


@pytest.mark.parametrize(("family", "mesh"), MESH_CASES)
def test_on_a_mesh(lab, family, mesh):
    sizes = {"num_hidden_layers": 3, "intermediate_size": 75, "n_inner": 75}
    model = FAMILIES[family].having(**sizes, pad_token_id=IDS[0])
    options = {"global_batch_size": 7, "micro_batch_tokens": 91, "quant": "nf4"}
    recipe = adapted(
        model,
        options=options | MESHES[mesh] | DROPOUT["dropout"],
        trainable_token_indices=BOTH_ENDS if family == "llama" else IDS,
    )
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


def test_on_gpus(lab, emulated_gpus):
    rows = tuple(random_row(length, prompt=length // 4) for length in (19, 5, 12, 2))
    ids = list(dict.fromkeys(rows[0].input_ids))[:3]
    model = QWEN3.having(num_hidden_layers=1, intermediate_size=75, pad_token_id=ids[0])
    fields = json.dumps({"trainable_token_indices": ids})
    recipe = replace(adapted(model), rows=rows, adapter_fields=fields, device="cuda", tp=2)
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))
