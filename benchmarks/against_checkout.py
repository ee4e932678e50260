"""Compares a step's speed and memory, and the passes' time, with those of another checkout.

The two alternate, so that a machine's drift hits both alike.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import shapes
import step_workloads
from graft.model.export_cache import graph_of
from graft.support.console import format_table
from graft.support.processes import find_tool
from graft.toolchain.runtime import best_dtype
from mesh_runs import GRAFT, output_of
from step_trainers import Case

MOST_LOSS = 0.02
# Each has a workload, its layers and a format.
STEPS = {
    "small, LoRA": ("small", None, "none"),
    "small, QLoRA": ("small", None, "nf4"),
    "two large layers, QLoRA": ("large", 2, "nf4"),
}
_COMMON = "dtype=bfloat16 recompute token-capacity=4096"
PIPELINES = {
    "QLoRA": f"{_COMMON} quant=nf4",
    "QLoRA on 64 ranks": f"{_COMMON} quant=nf4 tp=8 pp=4 dp=2 zero=1",
    "every weight on 64 ranks": f"{_COMMON} lora=false tp=8 pp=4 dp=2 zero=1",
}


def in_turns(rounds: int) -> list[int]:
    """Neither always goes first."""
    return [side for round_ in range(rounds) for side in ((0, 1), (1, 0))[round_ % 2]]


def compare_step(name: str, tools: Path, folder: Path, rounds: int) -> tuple[float, float]:
    """This checkout's time and memory, over the other's."""
    workload, layers, quant = STEPS[name]
    work = step_workloads.prepare(workload, folder, None, layers)
    own = Case(work, quant, best_dtype(), len(os.sched_getaffinity(0))).graft()
    command = [tools / "graft", *own.command[len(GRAFT) :]]
    trainers = [own, replace(own, command=command, speeds=[], peaks=[])]
    for graft in (GRAFT, [tools / "graft"]):
        output_of([*graft, "export", "--model", work.model, "-o", os.devnull])
    for side in in_turns(rounds):
        trainers[side].run(steps=2)
    speeds = [median(it.speeds) for it in trainers]
    peaks = [median(it.peaks) for it in trainers]
    return speeds[1] / speeds[0], peaks[0] / peaks[1]


def compare_passes(pipeline: str, graph: Path, tools: Path, rounds: int) -> float:
    programs = (find_tool("graft-opt"), tools / "graft-opt")
    flags = (f"--graft-train-pipeline={pipeline}", "--verify-each=false", "--emit-bytecode")
    seconds: tuple[list[float], ...] = ([], [])
    for side in in_turns(rounds):
        start = time.perf_counter()
        subprocess.run([programs[side], graph, *flags, "-o", os.devnull], check=True)
        seconds[side].append(time.perf_counter() - start)
    return median(seconds[0]) / median(seconds[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="one where `tools/dev setup` has run")
    parser.add_argument("--rounds", type=int, default=4, help="processes of each (default: 4)")
    args = parser.parse_args()
    tools = args.checkout / ".venv" / "bin"
    if not (tools / "graft").exists() or args.rounds < 1:
        parser.error(f"it needs {tools / 'graft'}, and at least one round")

    rows = [["this checkout over the other", "time", "peak memory"]]
    is_worse = False
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        for step in STEPS:
            ratios = compare_step(step, tools, folder, args.rounds)
            rows.append([f"step: {step}", *(f"{ratio:.3f}" for ratio in ratios)])
            is_worse |= max(ratios) > 1 + MOST_LOSS
        graph = graph_of(shapes.write_config(shapes.LLAMA_70B, folder / "70B")).path
        for method, pipeline in PIPELINES.items():
            ratio = compare_passes(pipeline, graph, tools, args.rounds)
            rows.append([f"passes for Llama-3-70B: {method}", f"{ratio:.3f}", ""])
            is_worse |= ratio > 1 + MOST_LOSS
    print(format_table(rows))
    if is_worse:
        sys.exit("This checkout is slower or larger.")


if __name__ == "__main__":
    main()
