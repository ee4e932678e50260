"""Latent attention, shared keys and values, sinks, chunks, ALiBi and sparse attention."""

import shutil
from dataclasses import asdict

import pytest
import torch
from attention_models import ALIBI, CHUNKS, DEEPSEEK, GEMMA4, INDEX_TOPK, INDEXED, MINICPM3, SINKS
from cases import WAYS, some_values
from graft.adapter.tensors import ADAPTER_WEIGHTS
from recipes import LLAMA, Recipe, random_row
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

MESH = {"tp": 2, "pp": 2}


def recipe_for(model, **settings):
    """With all-linear, PEFT would adapt an indexer, which gets no gradient."""
    if model in INDEXED.values():
        settings["targets"] = r".*(self_attn|mlp)\.\w+_proj\w*"
    return Recipe(model, **settings)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("model", [MINICPM3, GEMMA4], ids=["minicpm3", "gemma4"])
def test_model(lab, model, way):
    lab.assert_matches_oracle(Recipe(model, is_padded=False, **way))


SHARING = {
    "virtual-stages": MESH | {"pp_chunks": 3, "gradient_checkpointing": True, "targets": None},
    "stage-for-each-block": {"pp": 3, "pp_chunks": 2},
    "recomputed": {"gradient_checkpointing": True, "feed_forward_tile": 32, "offload": "all"},
    "zero3": {"pp": 2, "dp": 2, "zero": 3, "targets": None},
    "rebuilt": {"pp": 4, "quant": "nf4", "rebuild_all_inputs": True},
    "dual-batch": MESH | {"dual_batch": True, "micro_batch_tokens": 181},
    "tp3": {"tp": 3, "pp": 2, "pp_chunks": 2},
    "unfused": {"pp": 2, "fuse_loss": False, "offload": "activations"},
    "only-shared-keys": MESH | {"pp_chunks": 2, "targets": r".*\.2\.self_attn\.k_proj"},
    "only-last-block": {"pp": 3, "targets": r".*\.5\.self_attn\.q_proj"},
    "bfloat16": MESH | {"pp_chunks": 2, "dtype": "bfloat16"},
}


@pytest.mark.parametrize(
    "settings", some_values("virtual-stages", "recomputed", "zero3", of=SHARING)
)
def test_shared_keys_and_values(lab, settings):
    lab.assert_matches_oracle(Recipe(GEMMA4, **settings))


def test_sinks_are_trained(lab):
    lab.assert_matches_oracle(Recipe(SINKS, targets=None, tp=3))


OTHERS = {"sinks": SINKS, "chunks": CHUNKS, **ALIBI, **DEEPSEEK}


@pytest.mark.parametrize("model", some_values("chunks", "v3", "mpt", "falcon", "bloom", of=OTHERS))
def test_other_model(lab, model):
    lab.assert_matches_oracle(recipe_for(model))


@pytest.mark.parametrize("model", some_values("falcon", of=OTHERS))
def test_other_model_on_a_mesh(lab, model):
    lab.assert_matches_oracle(recipe_for(model, gradient_checkpointing=True, **MESH))


@pytest.mark.parametrize("model", some_values(of=OTHERS | {"minicpm3": MINICPM3}))
def test_bfloat16(lab, model):
    lab.assert_matches_oracle(recipe_for(model, dtype="bfloat16"))


@pytest.mark.usefixtures("emulated_gpus")
@pytest.mark.parametrize(
    "model",
    some_values(
        of={"gemma4": GEMMA4, "512": LLAMA.having(head_dim=512), "minicpm3": MINICPM3} | OTHERS
    ),
)
def test_on_emulated_gpus(lab, model):
    rows = tuple(random_row(length) for length in (19, 5, 12, 2))
    lab.assert_matches_oracle(recipe_for(model, rows=rows, device="cuda", max_steps=2, pp=2))


@pytest.mark.parametrize("model", some_values("deepseek_v32", "qwen4", of=INDEXED))
def test_sparse_attention_that_keeps_every_key(lab, model):
    lab.assert_matches_oracle(recipe_for(model))


@pytest.mark.parametrize(
    ("name", "field"), [("deepseek_v32", "index_topk"), ("qwen4", "indexer_budget")]
)
def test_a_row_of_which_an_indexer_would_drop_keys_is_refused(lab, graft, jsonl, name, field):
    folder, row = lab.model_dir(INDEXED[name]), random_row(INDEX_TOPK + 1)
    result = graft("eval", "--model", folder, "--data", jsonl(asdict(row)))
    assert result.is_refusal(field, f"--max-length {INDEX_TOPK}")


def test_an_indexer_is_carried_through_an_adapter_and_a_quantized_model(
    lab, graft, jsonl, tmp_path
):
    model, row = INDEXED["qwen4"], random_row(20)
    folder, adapter = lab.model_dir(model), lab.adapter_dir(model, "all-linear")
    start = ("--model", folder, "--init-adapter", adapter, "--data", jsonl(asdict(row)))
    assert graft("train", *start, "--max-steps", 1, "--output-dir", tmp_path / "run").status == 0
    before, after = (load_file(it / ADAPTER_WEIGHTS) for it in (adapter, tmp_path / "run"))
    assert before.keys() == after.keys()
    unchanged = {key for key in before if torch.equal(before[key], after[key])}
    assert unchanged == {key for key in before if ".indexer." in key} != set()

    packing = ("--model", folder, "--quant", "nf4", "--output-dir", tmp_path / "packed")
    assert graft("quantize", *packing).status == 0
    plain, packed = (
        AutoModelForCausalLM.from_pretrained(it).model.layers[1].self_attn.indexer.index_qk_proj
        for it in (folder, tmp_path / "packed")
    )
    assert torch.equal(plain.weight, packed.weight)


def test_an_adapter_for_keys_that_a_layer_shares_loses_them_as_in_peft(lab, graft, jsonl, tmp_path):
    adapter = lab.adapter_dir(GEMMA4, "all-linear")
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    own = {key: it for key, it in tensors.items() if ".1.self_attn.k_proj." in key}
    tensors |= {key.replace(".1.", ".4."): it.clone() for key, it in own.items()}
    older = shutil.copytree(adapter, tmp_path / "older")
    save_file(tensors, older / ADAPTER_WEIGHTS)
    files = ("--model", lab.model_dir(GEMMA4), "--data", jsonl(asdict(random_row(20))), "--json")
    first, second = (graft("eval", *files, "--adapter", it).json_lines() for it in (adapter, older))
    assert len(own) == 2
    assert first[0]["loss"] == second[0]["loss"]
