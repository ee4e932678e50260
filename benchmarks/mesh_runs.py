"""Runs `graft train` and `graft plan` for the benchmarks, and reads their results."""

import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graft.options.saved import SAVED_OPTIONS, read_saved_options
from graft.support.processes import find_tool
from graft.toolchain.mpirun import Launch

GRAFT = (sys.executable, "-m", "graft")
QUANT_OF_METHOD = {"lora": "none", "qlora": "nf4"}
# The three ways to put half of the weights on each of two ranks.
HALVING_MESHES = ("--tp 2", "--pp 2", "--dp 2 --zero 3")
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def train(
    options: Sequence[object], output_dir: Path, *, prefix: Sequence[object] = ()
) -> list[dict[str, Any]]:
    """The metrics of each step. `prefix` is a command that runs Graft."""
    output = ("--output-dir", output_dir, "--overwrite-output-dir")
    output_of([*prefix, *GRAFT, "train", *options, *output])
    return [json.loads(line) for line in (output_dir / "metrics.jsonl").read_text().splitlines()]


def plan(options: Sequence[object]) -> dict[str, Any]:
    return dict(json.loads(output_of([*GRAFT, "plan", *options, "--json"])))


def run_for_largest_rank(options: Sequence[object], folder: Path) -> int:
    """The most resident bytes that any rank had, up to its exit, by the kernel's count."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        job, output = Path(name) / "job", Path(name) / "output"
        output_of([*GRAFT, "compile", *options, "--job-dir", job, "--output-dir", output])
        saved = read_saved_options(output / SAVED_OPTIONS, ("tp", "cp", "pp", "dp"))
        launch = Launch(math.prod(saved.values()))
        command: list[str | Path] = [find_tool("graft-run"), job / "job.json"]
        command = launch.command(command) if launch.needs_mpirun else command
        # A child's count starts from its parent's size, so the parent has to be small.
        return int(output_of([sys.executable, "-S", "-c", _PRINT_PEAK, *command]))


def output_of(command: Sequence[object]) -> str:
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}\n{' '.join(words)} failed with status {result.returncode}")
    return result.stdout


def write_records(path: Path, records: Sequence[object]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
