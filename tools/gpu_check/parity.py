"""Trains a tiny model of the bundle, and compares the run with the one that it holds."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from matching import Trace, errors, trace_of_run

from gpu_check.commands import Runner, read_metrics
from gpu_check.step import CheckError, NotApplicableError, Result, Status
from gpu_check.tensor_files import read_tensors
from gpu_check.variants import Variant

# Most of a tiny run is the start of its process.
_PROCESSES = 4


def check_randomized_runs(runner: Runner, variant: Variant, folder: Path) -> Result:
    def check(run: Path) -> Result:
        try:
            return check_parity(runner, variant, run)
        except CheckError as error:
            return Result(str(error), Status.FAIL)

    runs = sorted(folder.glob("*"))
    if not runs:
        raise NotApplicableError("the bundle has no randomized runs")
    with ThreadPoolExecutor(_PROCESSES) as pool:
        results = dict(zip((run.name for run in runs), pool.map(check, runs), strict=True))
    failures = [f"seed {seed}: {it.line}" for seed, it in results.items() if not it.is_good]
    return Result(
        f"{len(runs) - len(failures)} of {len(runs)} runs match the CPU's",
        Status.FAIL if failures else Status.PASS,
        "\n".join(failures),
        {seed: result.figures for seed, result in results.items()},
    )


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
