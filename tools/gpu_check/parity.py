"""Trains a tiny model of the bundle, and compares the run with Transformers + PEFT's."""

import json
from pathlib import Path

import torch
from matching import Trace, errors, trace_of_run

from gpu_check.commands import Runner, read_metrics
from gpu_check.step import Result, Status
from gpu_check.tensor_files import read_tensors
from gpu_check.variants import Variant


def check_parity(runner: Runner, variant: Variant, folder: Path) -> Result:
    job = json.loads((folder / "job.json").read_text())
    outputs = {"output": "final.safetensors", "dump": "dump.safetensors"}
    runner.run_job(job | outputs, folder, **variant.variables)
    steps = read_metrics(folder)
    actual = trace_of_run(
        json.loads((folder / job["program"]).read_text())["parameters"],
        read_tensors(folder / (job.get("adapter") or f"{job['model']}/model.safetensors")),
        read_tensors(folder / "final.safetensors"),
        read_tensors(folder / "dump.safetensors"),
        steps,
    )
    expected = torch.load(folder / "expected.pt", weights_only=True)
    limits, measured = expected["limits"], errors(actual, Trace(**expected["reference"]))
    line = ", ".join(f"{key} {measured[key]:.1e} of {limits[key]:.1e}" for key in limits)
    is_close = all(measured[key] <= limit for key, limit in limits.items())
    figures = {"errors": measured, "limits": limits}
    return Result(line, Status.PASS if is_close else Status.FAIL, figures=figures)
