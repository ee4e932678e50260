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
from graft import api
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


def import_into(folder, model, more=""):
    """Writes model.mlir and model.safetensors."""
    weights, options = folder / "model.safetensors", ""
    if model is models.TORCH_MLP:
        options = f"weights={weights}"
    else:
        save_file(model.weights(), weights)
    if model is models.TORCH_DECODER:
        options = f"names={','.join(model.shapes)}"
    graph = folder / "model.mlir"
    assert not graft_opt(model.path, f"--graft-import-linalg={options} {more}", "-o", graph).stderr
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
    run = graft_runs.train(recipe, graph, adapter, folder)
    # A module's weight is named after the module, whatever its key.
    for key in model.shapes:
        own = f"{key.removesuffix('.kernel')}.weight"
        for tensors in (run.first_gradients, run.weight_changes):
            if own in tensors:
                tensors[key] = tensors.pop(own)
    assert_matches(run, reference(name, kind))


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


@pytest.fixture
def data(jsonl):
    return jsonl({"input_ids": list(range(3, 90, 7))})


@pytest.mark.parametrize("name", ["torch-decoder", "torch-mlp", "jax-decoder", "jax-mlp"])
def test_a_merge_updates_the_weights_under_their_own_keys(name, data, tmp_path):
    model, merged = _BY_NAME[name], tmp_path / "merged"
    graph, adapter = import_into(tmp_path, model), write_adapter(tmp_path / "adapter", model)
    api.merge(model=graph, adapter=adapter, output_dir=merged)

    expected, factors = model.weights(), model.adapter()
    for path, key in model.linears.items():
        update = factors[f"{path}.lora_B.weight"] @ factors[f"{path}.lora_A.weight"]
        expected[key] += models.ALPHA / models.RANK * (update.T if model.is_transposed else update)
    torch.testing.assert_close(load_file(merged / "model.safetensors"), expected)
    adapted = api.evaluate(model=graph, adapter=adapter, data=data, dtype="float32").loss
    plain = api.evaluate(model=merged, data=data, dtype="float32").loss
    assert plain == pytest.approx(adapted, rel=1e-5)


def test_a_merge_cannot_untie_a_graph(graft, data, tmp_path):
    graph, run = import_into(tmp_path, models.JAX_MLP), tmp_path / "run"
    api.train(model=graph, data=data, lora_target_modules="table_tied", output_dir=run)
    result = graft("merge", "--model", graph, "--adapter", run, "--output-dir", tmp_path / "merged")
    assert result.is_refusal("only a model of Transformers can be untied")


def test_a_full_fine_tune_keeps_frozen_weights_and_loads_again(data, tmp_path):
    graph, run = import_into(tmp_path, models.JAX_MLP, "frozen=params.up"), tmp_path / "run"
    api.train(model=graph, data=data, full_finetune=True, max_steps=3, output_dir=run)
    before, after = models.JAX_MLP.weights(), load_file(run / "model.safetensors")
    assert [key for key in before if torch.equal(before[key], after[key])] == ["params.up"]
    assert api.evaluate(model=run, data=data).loss < api.evaluate(model=graph, data=data).loss
