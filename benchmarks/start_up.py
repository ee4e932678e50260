"""The time from launching `graft train` to its first step, with the export cached.

The model has SmolLM2-135M's shape and random bf16 weights, and a step four rows of 512 tokens.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import shapes
from graft.model.export_cache import graph_of
from mesh_runs import GRAFT, QUANT_OF_METHOD
from workload import ROW_TOKENS, ROWS

MOST_SECONDS = 3
# `graft train` says so when the weights are loaded, and the runtime turns to the first step.
START_OF_TRAINING = "Training for "


def cpu_seconds_of(process: psutil.Process) -> float:
    """With those of its children that have ended."""
    times = process.cpu_times()
    return float(times.user + times.system + times.children_user + times.children_system)


def time_start(options: Sequence[object]) -> tuple[float, float]:
    """Wall and CPU seconds. The run is killed as its first step begins."""
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as folder:
        command = [*GRAFT, "train", *map(str, options), "--output-dir", f"{folder}/output"]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            assert run.stderr is not None
            messages = []
            for line in run.stderr:
                if line.startswith(START_OF_TRAINING):
                    break
                messages.append(line)
            else:
                sys.exit(f"{''.join(messages)}\n{' '.join(command)} did not start training")
            wall = time.perf_counter() - start
            children = psutil.Process(run.pid).children(recursive=True)
            cpu = sum(map(cpu_seconds_of, [psutil.Process(run.pid), *children]))
            # Without its runtime, the command cleans up and ends.
            for child in children:
                child.kill()
            run.communicate()
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how many each median is taken of")
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs must be at least 1")
    medians = []
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        model = shapes.write_model(shapes.SMOLLM2_135M, Path(name) / "model")
        rows = shapes.write_rows(Path(name) / "rows.jsonl", ROWS, ROW_TOKENS)
        graph_of(model)
        options = ["--model", model, "--data", rows, "--global-batch-size", ROWS, "--lora-r", 16]
        for quant in QUANT_OF_METHOD.values():
            times = [time_start([*options, "--quant", quant]) for _ in range(runs)]
            walls, cpus = zip(*times, strict=True)
            medians.append(statistics.median(walls))
            print(
                f"--quant {quant}: the first step begins after {medians[-1]:.2f} s "
                f"({min(walls):.2f} to {max(walls):.2f}); CPU: {statistics.median(cpus):.2f} s"
            )
    if max(medians) > MOST_SECONDS:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
