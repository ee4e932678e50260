"""How finely the CPU kernels divide their work, found without having the cores.

A step that is planned for many threads runs on one, and task-timer.cpp deals its timed tasks out to
the many. The result counts serial work, uneven tasks and work that the division repeats. It leaves
out barriers and memory bandwidth, so it bounds the speed-up from above.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import step_workloads
from graft.support.processes import find_tool
from mesh_runs import GRAFT, output_of

TIMER = Path(__file__).parents[1] / "build/release/lib/libgraft-task-timer.so"


def simulate_step(options: list[object], folder: Path) -> tuple[float, float]:
    """The seconds that the second step takes on one core, and would take on one for each thread."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        job, log = Path(name) / "job", Path(name) / "loops"
        places = ("--job-dir", job, "--output-dir", Path(name) / "output")
        output_of([*GRAFT, "compile", *options, "--max-steps", 2, *places])
        environment = os.environ | {"LD_PRELOAD": str(TIMER), "TASK_TIMER_LOG": str(log)}
        command = [find_tool("graft-run"), str(job / "job.json")]
        ends = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            for event in map(json.loads, process.stdout or ()):
                if event["event"] == "step":
                    ends.append(time.monotonic())
        if process.returncode != 0 or not log.exists():
            sys.exit("graft-run failed, or was not built with GCC's OpenMP")
        loops = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    first, last = ends
    saved = sum(total - longest for start, total, longest in loops if first <= start < last)
    return last - first, last - first - saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=("small", "large"), default="small")
    parser.add_argument("--layers", type=int, help="fewer make a quick trial")
    parser.add_argument("--threads", type=int, nargs="+", default=[8, 64])
    args, graft_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        work = step_workloads.prepare(args.workload, Path(name), None, args.layers)
        options: list[object] = ["--model", work.model, "--data", work.data, "--dtype", "float32"]
        options += ["--global-batch-size", len(work.rows), "--max-length", work.tokens]
        options += graft_options
        alone, _ = simulate_step([*options, "--threads", 1], Path(name))
        for threads in args.threads:
            work_seconds, seconds = simulate_step([*options, "--threads", threads], Path(name))
            print(
                f"{threads} threads: {work_seconds / seconds:.1f} are busy on average, "
                f"and give at most {alone / seconds:.1f} x one"
            )


if __name__ == "__main__":
    main()
