"""Times bf16 LoRA on random weights, beside Transformers + PEFT."""

import importlib.util
import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

import torch
import workload
from devtool.shell import ROOT, parallel_jobs

from gpu_check.commands import CheckError, Runner, read_metrics
from gpu_check.tensor_files import write_random_weights

# The first is a warm-up.
_STEPS = 6
_PROFILED_STEPS = 2
# New adapters change nothing, so both first losses are the base model's, each with bf16's noise.
_FIRST_LOSS_TOLERANCE = 1e-2
_PEER_PACKAGES = ("transformers", "peft")


def missing_peer_packages() -> list[str]:
    return [name for name in _PEER_PACKAGES if importlib.util.find_spec(name) is None]


class Benchmark:
    """Call the methods in order. Each returns a line of the summary."""

    def __init__(self, runner: Runner, folder: Path) -> None:
        self._runner, self._folder = runner, folder
        # Of Graft's latest run, which is the one to be profiled and compared.
        self._steps: list[dict[str, Any]] = []
        self._variables: dict[str, str] = {}

    def write_weights(self) -> str:
        program = json.loads((self._folder / "program.json").read_text())
        shapes = {
            parameter["keys"][0]: program["buffers"][parameter["buffer"]]["shape"]
            for parameter in program["parameters"]
            if not parameter["trainable"]
        }
        path = self._folder / "model" / "model.safetensors"
        write_random_weights(path, shapes)
        return (
            f"{(self._folder / 'shape.txt').read_text()}, {path.stat().st_size / 1e9:.2f} GB; "
            f"{workload.ROWS} rows of {program['token_capacity']:,} tokens a step"
        )

    def time_graft(self, **variables: str) -> str:
        self._train(_STEPS, **variables)
        steps = read_metrics(self._folder)
        if any(step["loss"] is None or step.get("skipped") for step in steps):
            raise CheckError("a loss or a gradient is not finite")
        self._steps, self._variables = steps, variables
        return _describe(steps)

    def time_peer(self, *flags: str) -> str:
        # On the host harness PyTorch has no GPU, and only the losses can be compared.
        device = "cuda" if torch.cuda.is_available() else "cpu"
        options = {
            "--model": "model",
            "--data": "rows.jsonl",
            "--output-dir": "peer",
            "--device": device,
            "--threads": parallel_jobs(),
            "--max-steps": _STEPS,
            "--micro-batch-rows": 1,
            "--quant": "none",
            "--dtype": "bfloat16",
        }
        words = [*(f"{flag}={value}" for flag, value in options.items()), *flags]
        script = ROOT / "benchmarks" / "peer.py"
        self._runner.output_of(sys.executable, script, *words, cwd=self._folder, HF_HUB_OFFLINE="1")
        steps = read_metrics(self._folder / "peer")
        report = f"on {device}, {_describe(steps)}"
        if not self._steps:
            return report
        if not abs(self._steps[0]["loss"] / steps[0]["loss"] - 1) <= _FIRST_LOSS_TOLERANCE:
            raise CheckError(f"Graft's first loss differs: {report}")
        if device == self._runner.device:
            ratio = median(_speeds(self._steps)) / median(_speeds(steps))
            report += f"; Graft is {ratio:.2f} times as fast"
        return report

    def profile(self) -> str:
        """A run of its own, since profiling waits for every kernel."""
        print(self._train(_PROFILED_STEPS, GRAFT_PROFILE="1", **self._variables), flush=True)
        return f"printed above, for {_PROFILED_STEPS} steps"

    def _train(self, steps: int, **variables: str) -> str:
        job = {
            "program": "program.json",
            "model": "model",
            "train_rows": "rows.safetensors",
            "global_batch_size": workload.ROWS,
            "learning_rate": workload.LEARNING_RATE,
            "lr_scheduler_type": "constant",
            "max_steps": steps,
        }
        return self._runner.run_job(job, self._folder, **variables)


def _speeds(steps: list[dict[str, Any]]) -> list[float]:
    return [step["tokens"] / step["step_seconds"] for step in steps[1:]]


def _describe(steps: list[dict[str, Any]]) -> str:
    speeds = _speeds(steps)
    report = f"{median(speeds):,.0f} tokens/s ({min(speeds):,.0f}-{max(speeds):,.0f})"
    if peak := steps[-1].get("peak_memory_bytes"):
        report += f", peak {peak / 2**30:.1f} GiB"
    return f"{report}, first loss {steps[0]['loss']:.4f}"
