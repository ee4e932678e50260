"""The bundle's folder for one model: its program and sequences, and what the steps add."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import workload

from gpu_check.shapes import Shape


@dataclass(frozen=True)
class Benchmark:
    folder: Path

    @property
    def shape(self) -> Shape:
        return Shape(**json.loads((self.folder / "shape.json").read_text()))

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def weights(self) -> Path:
        return self.model / "model.safetensors"

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter.safetensors"

    def program(self, quant: str = "none") -> Path:
        return self.folder / ("program.json" if quant == "none" else f"program-{quant}.json")

    def first_step(self, trainer: str) -> Path:
        """Where a trainer leaves its first loss and gradients."""
        return self.folder / f"first-step-{trainer}.pt"

    def trusted_first_step(self, trainer: str) -> Path:
        """Where they go once they have passed, so that no later run overwrites them unchecked."""
        return self.folder / f"trusted-first-step-{trainer}.pt"

    def read_parameters(self) -> list[dict[str, Any]]:
        """The program's, each with the `shape` that it has in files."""
        program = json.loads(self.program().read_text())
        parameters = []
        for parameter in program["parameters"]:
            shape = program["buffers"][parameter["buffer"]]["shape"]
            is_transposed = parameter.get("transposed")
            parameters.append(parameter | {"shape": shape[::-1] if is_transposed else shape})
        return parameters

    def read_sequences(self) -> list[list[int]]:
        lines = (self.folder / "rows.jsonl").read_text().splitlines()
        return [json.loads(line)["input_ids"] for line in lines]

    def job(self, quant: str = "none") -> dict[str, object]:
        """For graft-run, in `folder`."""
        return {
            "program": self.program(quant).name,
            "model": self.model.name,
            "adapter": self.adapter.name,
            "train_rows": "rows.safetensors",
            "global_batch_size": self.shape.sequences,
            "learning_rate": workload.LEARNING_RATE,
            "lr_scheduler_type": "constant",
            "max_steps": self.shape.steps,
        }


def describe_speed(steps: Sequence[dict[str, Any]]) -> tuple[str, dict[str, Any]]:
    """A line and its figures, from a trainer's metrics. The first step is a warm-up."""
    speeds = [step["tokens"] / step["step_seconds"] for step in steps[1:]]
    line = f"{median(speeds):,.0f} tokens/s ({min(speeds):,.0f}-{max(speeds):,.0f})"
    if peak := steps[-1].get("peak_memory_bytes"):
        line += f", peak {peak / 2**30:.1f} GiB"
    return line, {"tokens_per_second": median(speeds), "steps": list(steps)}
