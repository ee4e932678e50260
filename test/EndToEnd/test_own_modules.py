"""A hand-built decoder trains as it does in PyTorch, by the tools and from a `.pt2` file."""

import json
from dataclasses import asdict, replace

import graft_runs
import pytest
import torch
from graft_runs import read_metrics
from matching import assert_matches
from own_modules import (
    POSITIONS,
    LearnedPositions,
    MaskedByBuffer,
    Rotary,
    TorchLayers,
    example_inputs,
    randomized,
)
from own_runs import pytorch_run, tools_run
from peft import LoraConfig, get_peft_model
from recipes import ROWS, Recipe
from torch.export import Dim

RECIPE = Recipe(model=None, targets=None)
KINDS = (LearnedPositions, Rotary, TorchLayers, MaskedByBuffer)


@pytest.mark.parametrize("kind", KINDS)
def test_through_graft_opt_and_graft_run(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, diagnostics = tools_run(RECIPE, randomized(kind), example_inputs(kind, tokens=POSITIONS))
    assert "warning" not in diagnostics
    assert kind is TorchLayers or "remark" not in diagnostics
    assert_matches(run, pytorch_run(RECIPE, randomized(kind)))


@pytest.fixture(scope="module")
def masked_by_buffer(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "decoder.pt2"
    inputs, shapes = example_inputs(MaskedByBuffer), [{1: Dim.AUTO}] * 2
    program = torch.export.export(randomized(MaskedByBuffer), inputs, dynamic_shapes=shapes)
    torch.export.save(program, path)
    return path


@pytest.mark.parametrize(
    ("targets", "tp"),
    [(None, 2), (("qkv", "out"), 2), pytest.param(("qkv", "out"), 1, marks=pytest.mark.exhaustive)],
    ids=["full-tp2", "lora-tp2", "lora"],
)
def test_attention_that_is_written_out_trains(masked_by_buffer, tmp_path, targets, tp):
    recipe = replace(RECIPE, targets=targets, tp=tp)
    module, adapter, initial = randomized(MaskedByBuffer), None, None
    if targets:
        config = LoraConfig(r=6, lora_alpha=9, target_modules=targets, init_lora_weights=False)
        module, adapter = get_peft_model(module, config), tmp_path / "adapter"
        module.save_pretrained(adapter)
    else:
        initial = module.state_dict()
    run = graft_runs.train(recipe, masked_by_buffer, adapter, tmp_path, initial=initial)
    assert_matches(run, pytorch_run(recipe, module))


def test_a_pt2_file_trains_on_a_mesh(graft, jsonl, tmp_path):
    """It is saved as most are: for one size of batch and row."""
    path, output = tmp_path / "decoder.pt2", tmp_path / "output"
    inputs = example_inputs(LearnedPositions, tokens=POSITIONS)
    torch.export.save(torch.export.export(randomized(LearnedPositions), inputs), path)
    run_file = tmp_path / "run.json"
    run_file.write_text(json.dumps(RECIPE.options() | {"tp": 2, "pp": 2}))
    data = jsonl(*map(asdict, ROWS))
    result = graft("train", run_file, "--model", path, "--data", data, "--output-dir", output)
    assert result.status == 0, result.err

    reference = pytorch_run(RECIPE, randomized(LearnedPositions))
    for key, tolerance in (("loss", 1e-4), ("grad_norm", 1e-3)):
        measured = [step[key] for step in read_metrics(output)]
        assert measured == pytest.approx(reference.column(key).tolist(), rel=tolerance)
