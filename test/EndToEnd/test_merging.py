"""A merged model has the logits of its base with the adapter."""

import json
import shutil
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from families import ELEVEN
from graft import api
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.options.saved import SAVED_OPTIONS
from peft import PeftModel
from quantized_files import load_tensors, write_dequantized
from recipes import GPT2, LLAMA, QWEN3, ROWS
from safetensors.torch import load_file, save_file
from test_adapters import CASES, adapted, with_everything
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tie_word_embeddings|fan_in_fan_out|save_embedding_layers)"
)

TOKENS = torch.tensor([ROWS[0].input_ids])
ADAPTERS = {
    "plain": adapted(LLAMA),
    "tied": adapted(QWEN3),
    "conv1d": adapted(GPT2),
    "conv1d-everything": with_everything(GPT2),
} | {name: recipe for name, recipe in CASES.items() if recipe.adapter_fields != "{}"}
QUANTIZED = {
    "plain": {"quant": "nf4"},
    "conv1d": {"quant": "fp6", "stochastic_rounding": True},
    "tied": {"quant": "fp8", "quant_embeddings": True},
    "capped-dora-ends": {"quant": "fp4", "quant_embeddings": True},
    "embedding-and-head": {"quant": "fp12", "quant_embeddings": True, "quant_head": True},
    "saved-tied-head": {"quant": "nf4", "quant_pattern": "mlp=fp8"},
}


def load(folder):
    network, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values())
    return network


@torch.no_grad()
def assert_same_logits(merged, base, adapter):
    expected = PeftModel.from_pretrained(load(base), adapter).eval()(TOKENS).logits
    assert (load(base)(TOKENS).logits - expected).abs().max() > 0.01
    actual = load(merged)(TOKENS).logits
    print(f"logits differ by {(actual - expected).abs().max():.1e}")
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("case", ADAPTERS)
def test_the_logits_are_pefts(lab, tmp_path, case):
    base, adapter = lab.model_dir(ADAPTERS[case].model), lab.adapter_of(ADAPTERS[case])
    api.merge(model=base, adapter=adapter, output_dir=tmp_path)
    assert_same_logits(tmp_path, base, adapter)


def without_base_weights(adapter, destination):
    """PEFT saves an adapted embedding's own weight too, and would load it over a quantized one."""
    shutil.copytree(adapter, destination)
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    kept = {key: it for key, it in tensors.items() if not key.endswith(".base_layer.weight")}
    save_file(kept, destination / ADAPTER_WEIGHTS)
    return destination


@pytest.mark.parametrize("case", QUANTIZED)
def test_a_quantized_base_is_merged_as_it_was_trained(lab, tmp_path, case):
    base, adapter = lab.model_dir(ADAPTERS[case].model), lab.adapter_of(ADAPTERS[case])
    packed, merged, again = tmp_path / "packed", tmp_path / "merged", tmp_path / "again"
    api.quantize(model=base, output_dir=packed, **QUANTIZED[case])
    api.merge(model=base, adapter=adapter, output_dir=merged, **QUANTIZED[case])
    if case in ("capped-dora-ends", "embedding-and-head"):
        adapter = without_base_weights(adapter, tmp_path / "adapter")
    assert_same_logits(merged, write_dequantized(packed, tmp_path), adapter)
    api.merge(model=packed, adapter=adapter, output_dir=again)
    torch.testing.assert_close(load_tensors(again), load_tensors(merged), rtol=0, atol=0)


@pytest.mark.parametrize("family", ELEVEN)
def test_each_family_is_quantized_and_merged(lab, tmp_path, family):
    base, adapter = lab.model_dir(ELEVEN[family]), lab.adapter_dir(ELEVEN[family], "all-linear")
    packed, merged = tmp_path / "packed", tmp_path / "merged"
    api.quantize(model=base, quant="fp8", output_dir=packed)
    api.merge(model=packed, adapter=adapter, output_dir=merged)
    assert_same_logits(merged, write_dequantized(packed, tmp_path), adapter)


def test_a_run_merges_with_its_own_quantization(graft, lab, jsonl, tmp_path):
    model, data = lab.model_dir(QWEN3), jsonl(*map(asdict, ROWS))
    run = api.train(
        **{"model": model, "data": data, "eval_data": data, "output_dir": tmp_path / "run"},
        **{"quant": "nf4", "quant_embeddings": True, "dtype": "float32", "learning_rate": 1e-2},
        **{"lora_target_modules": "all-linear,embed_tokens", "use_dora": True, "bias": "all"},
        modules_to_save="lm_head,layers.1.mlp",
    )
    result = graft(
        "merge", "--model", model, "--adapter", run.output_dir, "--output-dir", tmp_path / "merged"
    )
    assert "dequantized base (nf4)" in result.out
    loss = oracle.mean_loss(load(tmp_path / "merged"), ROWS).item()
    assert loss == pytest.approx(run.last_step.eval_loss, rel=1e-5)

    other = api.quantize(model=model, quant="fp8", output_dir=tmp_path / "fp8").output_dir
    result = graft(
        "merge", "--model", other, "--adapter", run.output_dir, "--output-dir", tmp_path / "other"
    )
    assert "dequantized base (fp8)" in result.out
    assert "the adapter was trained on a base in nf4" in result.err


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_the_models_own_type_in_shards_with_an_index(lab, tmp_path, dtype):
    model = replace(QWEN3, stored_dtype=dtype, is_sharded=True)
    files = {"model": lab.model_dir(model), "adapter": lab.adapter_dir(model, "all-linear")}
    own, exact = tmp_path / "own", tmp_path / "exact"
    result = api.merge(**files, output_dir=own, max_shard_size="40kB")
    api.merge(**files, output_dir=exact, dtype="float32")
    assert_same_logits(exact, *files.values())
    assert json.loads((exact / "config.json").read_text())["dtype"] == "float32"

    narrow, wide = load_tensors(own), load_tensors(exact)
    assert narrow.keys() == wide.keys() == load_tensors(files["model"]).keys()
    for name, tensor in narrow.items():
        assert tensor.dtype == getattr(torch, dtype)
        # No value of the type lies between the exact one and its rounding.
        towards = torch.where(wide[name] > tensor, torch.inf, -torch.inf).to(tensor.dtype)
        step = (torch.nextafter(tensor, towards).float() - tensor.float()).abs()
        assert ((wide[name] - tensor.float()).abs() < step).all()
    index = json.loads((own / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == result.bytes
    for name in set(index["weight_map"].values()):
        assert sum(tensor.nbytes for tensor in load_file(own / name).values()) <= 40_000
    load(own)


def test_nothing_is_lost(graft, lab, tmp_path):
    model, output = lab.model_dir(LLAMA), tmp_path / "out"
    adapter = shutil.copytree(lab.adapter_dir(LLAMA, "all-linear"), tmp_path / "adapter")
    (adapter / "chat_template.jinja").write_text("{{ messages }}")
    merge = ("merge", "--model", model, "--adapter", adapter, "--output-dir")
    assert graft(*merge, model, "--overwrite-output-dir").is_refusal("the model itself")
    assert graft(*merge, adapter, "--overwrite-output-dir").is_refusal("holds an adapter")
    (tmp_path / SAVED_OPTIONS).write_text("{}")
    assert graft(*merge, tmp_path, "--overwrite-output-dir").is_refusal("holds a training run")
    assert graft(*merge, output, "--max-shard-size", "100kB").status == 0
    assert graft(*merge, output).is_refusal("already holds a model")
    assert graft(*merge, output, "--overwrite-output-dir").status == 0
    contents = {path.name: path.read_bytes() for path in output.iterdir()}
    assert contents.keys() == {
        *("config.json", "generation_config.json", "chat_template.jinja"),
        *("model.safetensors", "model.safetensors.index.json", "graft_files.json"),
    }

    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    tensors["base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"][0, 0] = torch.inf
    save_file(tensors, adapter / ADAPTER_WEIGHTS)
    assert graft(*merge, output, "--overwrite-output-dir").is_refusal("up_proj", "not finite")
    assert {path.name: path.read_bytes() for path in output.iterdir()} == contents
