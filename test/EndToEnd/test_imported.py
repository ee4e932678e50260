"""Models that torch-mlir and JAX exported train as they do in their own framework."""

import json
import random
import re
import subprocess
from collections import Counter
from dataclasses import replace
from functools import cache

import graft_runs
import imported_models as models
import imported_torch
import pytest
import torch
from graft.adapter.config import ADAPTER_CONFIG
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.support.processes import find_tool
from matching import assert_matches
from safetensors.torch import load_file, save_file

_BY_NAME = {model.name: model for model in models.MODELS}
_IN_PYTORCH = {
    "torch-decoder": imported_torch.decoder_logits,
    "torch-mlp": imported_torch.mlp_logits,
}


@cache
def reference(name, kind):
    if name in _IN_PYTORCH:
        return models.train_in_framework(_BY_NAME[name], models.RECIPES[kind], _IN_PYTORCH[name])
    return models.recorded(_BY_NAME[name], kind)


def graft_opt(*arguments):
    result = subprocess.run([find_tool("graft-opt"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def import_into(folder, model):
    """Writes model.mlir and model.safetensors."""
    weights, options = folder / "model.safetensors", ""
    if model is models.TORCH_MLP:
        options = f"=weights={weights}"
    else:
        save_file(model.weights(), weights)
    if model is models.TORCH_DECODER:
        options = f"=names={','.join(model.shapes)}"
    graph = folder / "model.mlir"
    assert not graft_opt(model.path, f"--graft-import-linalg{options}", "-o", graph).stderr
    return graph


def write_adapter(folder, model):
    folder.mkdir()
    tensors = {f"base_model.model.{name}": value for name, value in model.adapter().items()}
    save_file(tensors, folder / ADAPTER_WEIGHTS)
    config = {"peft_type": "LORA", "r": models.RANK, "lora_alpha": models.ALPHA}
    config["target_modules"] = list(model.linears)
    (folder / ADAPTER_CONFIG).write_text(json.dumps(config))
    return folder


def assert_trains_alike(folder, name, kind, **settings):
    model, recipe = _BY_NAME[name], replace(models.RECIPES[kind], **settings)
    graph = import_into(folder, model)
    adapter = write_adapter(folder / "adapter", model) if recipe.targets else None
    assert_matches(graft_runs.train(recipe, graph, adapter, folder), reference(name, kind))


@pytest.mark.parametrize("name", _BY_NAME)
def test_qlora_with_the_fused_loss_on_two_ranks(name, tmp_path):
    assert_trains_alike(tmp_path, name, "qlora", tp=2)
    pipeline = "--graft-train-pipeline=quant=nf4 tp=2"
    step = graft_opt(tmp_path / "model.mlir", pipeline).stdout
    assert "graft.linear_cross_entropy" in step
    assert "graft.cross_entropy" not in step


@pytest.mark.parametrize("name", _BY_NAME)
def test_a_full_fine_tune(name, tmp_path):
    assert_trains_alike(tmp_path, name, "full")


@pytest.mark.parametrize("seed", range(4))
def test_drawn_combinations(seed, tmp_path):
    draw = random.Random(seed).choice
    mesh = draw([{"pp": 2}, {"dp": 2, "zero": 3}, {"tp": 3}, {"tp": 2, "pp": 2}])
    recomputed = {"gradient_checkpointing": True}
    assert_trains_alike(
        tmp_path,
        ("torch-decoder", "jax-decoder")[seed % 2],
        draw(list(models.RECIPES)),
        fuse_loss=draw([True, False]),
        **draw([{}, recomputed, recomputed | {"feed_forward_tile": 32}]),
        **mesh,
    )


@pytest.mark.parametrize("name", ["torch-decoder", "jax-decoder"])
def test_a_decoder_is_raised_whole(name, tmp_path):
    graph = import_into(tmp_path, _BY_NAME[name])
    raised = graft_opt(graph, "--graft-raise", "--cse", "--graft-report-primitives")
    assert not raised.stderr
    counts = Counter(re.findall(r"= graft\.(\w+)", raised.stdout))
    wanted = {"attention": 2, "layer_norm": 2, "rms_norm": 2, "rope": 2, "gated": 1, "unary": 1}
    assert {op: counts[op] for op in wanted} == wanted
    assert re.search(r"tensor<\?x4x8xf32>, tensor<\?x2x8xf32>, tensor<\?x2x8xf32>", raised.stdout)
    assert f"window = {models.WINDOW}" in raised.stdout
    assert f"graft.max_positions = {models.POSITIONS}" in raised.stdout


def test_resources_are_saved_exactly(tmp_path):
    import_into(tmp_path, models.TORCH_MLP)
    saved = load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(saved, models.TORCH_MLP.weights(), rtol=0, atol=0)


def test_a_run_does_not_replace_the_weights_beside_its_graph(graft, jsonl, tmp_path):
    graph = import_into(tmp_path, models.JAX_MLP)
    before = (tmp_path / "model.safetensors").read_bytes()
    data = jsonl({"input_ids": [1, 2, 3]})
    options = (
        "--data",
        data,
        "--full-finetune",
        "--output-dir",
        tmp_path,
        "--overwrite-output-dir",
    )
    assert graft("train", "--model", graph, *options).is_refusal("would be lost")
    assert (tmp_path / "model.safetensors").read_bytes() == before
