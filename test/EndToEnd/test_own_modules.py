"""A hand-built decoder trains as it does in PyTorch, by the tools and from a `.pt2` file."""

import json
import subprocess
from dataclasses import asdict

import oracle
import pytest
import torch
from graft import export
from graft.data import IGNORED
from graft.support.processes import find_tool
from graft_runs import read_metrics
from matching import assert_matches, trace_of_run
from own_modules import POSITIONS, LearnedPositions, Rotary, TorchLayers, example_inputs, randomized
from recipes import ROWS, Recipe
from safetensors.torch import load_file, save_file

RECIPE = Recipe(model=None, targets=None)
KINDS = (LearnedPositions, Rotary, TorchLayers)


def pytorch_run(kind):
    """Padding comes last and has no label, so a causal model needs no mask for it."""

    def loss_without_accuracy(module, rows, *_regularizers):
        ids = oracle.padded([row.input_ids for row in rows], 0)
        return module.mean_loss(ids, oracle.padded([row.labels for row in rows], IGNORED)), None

    return oracle.train(RECIPE, randomized(kind), loss_without_accuracy)


def tool(name, *arguments):
    result = subprocess.run([find_tool(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def write_rows(path):
    """As docs/guide/own-module.md does."""
    lengths = torch.tensor([0] + [len(row.input_ids) for row in ROWS])
    rows = {
        "input_ids": torch.tensor([i for row in ROWS for i in row.input_ids], dtype=torch.int32),
        "labels": torch.tensor([i for row in ROWS for i in row.labels], dtype=torch.int32),
        "row_offsets": lengths.cumsum(0),
    }
    save_file(rows, path, {"format": "graft-rows", "version": "1"})


@pytest.mark.parametrize("kind", KINDS)
def test_through_graft_opt_and_graft_run(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = randomized(kind)
    (tmp_path / "model.mlir").write_text(export(module, example_inputs(kind)))
    initial = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    save_file(initial, "model.safetensors")
    write_rows("rows.safetensors")

    pipeline = "--graft-train-pipeline=lora=false token-capacity=128"
    diagnostics = tool("graft-opt", "model.mlir", pipeline, "-o", "step.mlir")
    assert "warning" not in diagnostics
    assert kind is TorchLayers or "remark" not in diagnostics
    tool("graft-translate", "--graft-to-program", "step.mlir", "-o", "program.json")
    job = {"program": "program.json", "model": ".", "train_rows": "rows.safetensors"}
    job |= {"metrics": "metrics.jsonl", "output": "trained.safetensors", "dump": "dump.safetensors"}
    settings = ("global_batch_size", "max_steps", "learning_rate", "lr_scheduler_type", "shuffle")
    job |= {name: getattr(RECIPE, name) for name in settings}
    (tmp_path / "job.json").write_text(json.dumps(job))
    tool("graft-run", "job.json")

    parameters = json.loads((tmp_path / "program.json").read_text())["parameters"]
    files = map(load_file, ("trained.safetensors", "dump.safetensors"))
    assert_matches(
        trace_of_run(parameters, initial, *files, read_metrics(tmp_path)), pytorch_run(kind)
    )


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

    reference = pytorch_run(LearnedPositions)
    for key, tolerance in (("loss", 1e-4), ("grad_norm", 1e-3)):
        measured = [step[key] for step in read_metrics(output)]
        assert measured == pytest.approx(reference.column(key).tolist(), rel=tolerance)
