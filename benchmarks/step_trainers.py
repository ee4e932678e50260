"""Graft and its peer as commands, which gather their figures run by run."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import workload
from graft.support.processes import find_tool
from measure import run_for_peak_memory
from mesh_runs import GRAFT, output_of
from peer_settings import Settings
from step_workloads import Workload

_HERE = Path(__file__).parent


@dataclass
class Trainer:
    name: str
    command: list[object]
    # Steps that are left out of the speed.
    warm_up: int
    speeds: list[float] = field(default_factory=list)
    peaks: list[int] = field(default_factory=list)
    first_loss: float = 0

    def run(self, steps: int) -> None:
        with tempfile.TemporaryDirectory(prefix="graft-bench-") as output:
            length = ("--max-steps", self.warm_up + steps, "--output-dir", output)
            self.peaks.append(run_for_peak_memory([*self.command, *length]))
            lines = (Path(output) / "metrics.jsonl").read_text().splitlines()
        metrics = [json.loads(line) for line in lines]
        self.first_loss = metrics[0]["loss"]
        self.speeds += [step["tokens"] / step["step_seconds"] for step in metrics[self.warm_up :]]


@dataclass(frozen=True)
class Case:
    work: Workload
    quant: str
    dtype: str
    threads: int

    def graft(self, *options: object) -> Trainer:
        """All memory is touched and all kernels are planned at load, so it needs no warm-up."""
        command: list[object] = [
            *(*GRAFT, "train", *self._shared_options(), "--dtype", self.dtype),
            *("--global-batch-size", len(self.work.rows), "--lr-scheduler-type", "constant"),
            *("--lora-r", workload.LORA_RANK, "--lora-alpha", workload.LORA_ALPHA),
            *("--learning-rate", workload.LEARNING_RATE, "--max-length", self.work.tokens),
            *(workload.EXPERT_OPTIONS if self.work.has_experts else ()),
        ]
        return Trainer(" ".join(["Graft", *map(str, options)]), [*command, *options], warm_up=0)

    def peer(self, settings: Settings, warm_up: int = 1) -> Trainer:
        command = [sys.executable, _HERE / "peer.py", *self._shared_options(), *settings.flags()]
        return Trainer(f"PEFT: {settings}", command, warm_up)

    def unsloth(self, python: Path) -> Trainer:
        command = [python, _HERE / "unsloth_peer.py", *self._shared_options()]
        return Trainer("Unsloth", [*command, "--dtype", self.dtype], warm_up=1)

    def fastest_peer_settings(self, record: Path) -> Settings:
        """Searches for them, unless `record` has them from an earlier run."""
        if not record.exists():
            command = [sys.executable, _HERE / "peer_tuning.py", *self._shared_options()]
            command += ["--dtype", self.dtype, "--layers", self.work.tuning_layers]
            record.write_bytes(subprocess.check_output(list(map(str, command))))
        return Settings(**json.loads(record.read_text()))

    def product_rate(self) -> float:
        """oneDNN's best, in FLOP a second."""
        options = ("--product-rate", "--dtype", self.dtype, "--threads", self.threads)
        return float(json.loads(output_of([find_tool("graft-run"), *options]))["flops_per_second"])

    def _shared_options(self) -> list[object]:
        files = ["--model", self.work.model, "--data", self.work.data]
        return [*files, "--quant", self.quant, "--threads", self.threads]
