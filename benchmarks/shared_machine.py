"""What a run loses when another shares its cores, and what guarding against that costs when idle.

The model has ten layers of SmolLM2-135M's shape, with random weights. A step is 512 tokens.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import graft
import shapes
from graft.support.processes import find_tool
from workload import ROW_TOKENS

MOST_WHEN_SHARED = 2.5
MOST_WHEN_IDLE = 1.02
# libgomp's own default, which is the fastest on an idle machine.
LONG_SPINS = {"GOMP_SPINCOUNT": "300000"}
THREAD_VARIABLES = ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY", "OMP_NUM_THREADS")
STEPS = 6
MODEL = {**shapes.SMOLLM2_135M, "num_hidden_layers": 10}


def write_job(folder: Path) -> Path:
    """One that writes nothing, so that several can run at once."""
    path = graft.compile_job(
        model=shapes.write_model(MODEL, folder / "model"),
        data=shapes.write_rows(folder / "rows.jsonl", STEPS, ROW_TOKENS),
        global_batch_size=1,
        device="cpu",
        output_dir=folder / "output",
        job_dir=folder / "job",
    )
    job = json.loads(path.read_text())
    written = ("checkpoints", "metrics", "output")
    path.write_text(json.dumps({key: job[key] for key in job if key not in written}))
    return path


def time_steps(job: Path, runs: int, settings: Mapping[str, str]) -> list[float]:
    """Of `runs` at once. A first step warms up, and a last one may have the cores to itself."""
    environment = {key: it for key, it in os.environ.items() if key not in THREAD_VARIABLES}
    command = [find_tool("graft-run"), str(job)]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env={**environment, **settings})
        for _ in range(runs)
    ]
    seconds = []
    for process in processes:
        # All the events of so short a run fit into a pipe.
        events = [json.loads(line) for line in process.communicate()[0].splitlines()]
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed with status {process.returncode}")
        steps = [event["step_seconds"] for event in events if event["event"] == "step"]
        seconds += steps[1:-1] if runs > 1 else steps[1:]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=85, help="for the rounds, or one of them")
    seconds = parser.parse_args().seconds
    alone: list[float] = []
    spinning: list[float] = []
    shared: list[float] = []
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        job = write_job(Path(name))
        end, round_seconds = time.monotonic() + seconds, 0.0
        # In turns, and in both orders, so that a machine's drift falls on all alike.
        while not shared or time.monotonic() + round_seconds < end:
            start = time.monotonic()
            alone += time_steps(job, 1, {})
            spinning += time_steps(job, 1, LONG_SPINS) + time_steps(job, 1, LONG_SPINS)
            alone += time_steps(job, 1, {})
            shared += time_steps(job, 2, {})
            round_seconds = time.monotonic() - start

    step = statistics.median(alone)
    when_shared, when_idle = statistics.median(shared) / step, step / statistics.median(spinning)
    print(f"One run: {step:.3f} s a step ({min(alone):.3f} to {max(alone):.3f}, of {len(alone)})")
    print(f"Two at once: {when_shared:.2f} times that; the target is {MOST_WHEN_SHARED}")
    print(f"One run: {when_idle:.3f} times one with long spins; the target is {MOST_WHEN_IDLE}")
    if when_shared > MOST_WHEN_SHARED or when_idle > MOST_WHEN_IDLE:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
