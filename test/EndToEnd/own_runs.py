"""Trains a module of one's own, with PyTorch and with the tools alone."""

import json
import subprocess
from pathlib import Path

import oracle
import torch
from graft import export
from graft.data import IGNORED
from graft.support.processes import find_tool
from graft_runs import read_metrics
from matching import trace_of_run
from safetensors.torch import load_file, save_file


def pytorch_run(recipe, module):
    """Padding comes last and has no label, so a causal model needs no mask for it."""

    def loss_without_accuracy(module, rows, *_regularizers):
        ids = oracle.padded([row.input_ids for row in rows], 0)
        return module.mean_loss(ids, oracle.padded([row.labels for row in rows], IGNORED)), None

    return oracle.train(recipe, module, loss_without_accuracy)


def _tool(name, *arguments):
    result = subprocess.run([find_tool(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def _write_rows(rows, path):
    """As docs/guide/own-module.md does."""
    lengths = torch.tensor([0] + [len(row.input_ids) for row in rows])
    tensors = {
        "input_ids": torch.tensor([i for row in rows for i in row.input_ids], dtype=torch.int32),
        "labels": torch.tensor([i for row in rows for i in row.labels], dtype=torch.int32),
        "row_offsets": lengths.cumsum(0),
    }
    save_file(tensors, path, {"format": "graft-rows", "version": "1"})


def tools_run(recipe, module, inputs):
    """The trace of a run in the current folder, and what graft-opt had to say."""
    Path("model.mlir").write_text(export(module, inputs))
    initial = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    save_file(initial, "model.safetensors")
    _write_rows(recipe.rows, "rows.safetensors")

    pipeline = "--graft-train-pipeline=lora=false token-capacity=128"
    diagnostics = _tool("graft-opt", "model.mlir", pipeline, "-o", "step.mlir")
    _tool("graft-translate", "--graft-to-program", "step.mlir", "-o", "program.json")
    job = {"program": "program.json", "model": ".", "train_rows": "rows.safetensors"}
    job |= {"metrics": "metrics.jsonl", "output": "trained.safetensors", "dump": "dump.safetensors"}
    settings = ("global_batch_size", "max_steps", "learning_rate", "lr_scheduler_type", "shuffle")
    job |= {name: getattr(recipe, name) for name in settings}
    Path("job.json").write_text(json.dumps(job))
    _tool("graft-run", "job.json")

    parameters = json.loads(Path("program.json").read_text())["parameters"]
    files = map(load_file, ("trained.safetensors", "dump.safetensors"))
    return trace_of_run(parameters, initial, *files, read_metrics(Path())), diagnostics
