"""How long the passes and the translation take for Llama-3-70B's layers on 8 x 4 x 2 ranks."""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import shapes
from graft.model.export_cache import graph_of
from graft.options import Options
from graft.support.console import format_table
from graft.toolchain.compiler import run_pipeline, translate

LAYERS = (20, 40, 80, 160)
TARGET_LAYERS, MOST_SECONDS = 80, 5
# The CPU time for a layer of the deepest model, over that of the shallowest.
MOST_GROWTH = 1.25
ON_THE_MESH = Options(
    tp=8,
    pp=4,
    dp=2,
    zero=1,
    dtype="bfloat16",
    gradient_checkpointing=True,
    micro_batch_tokens=4096,
)
METHODS = {
    "every weight": replace(ON_THE_MESH, full_finetune=True),
    "QLoRA": replace(ON_THE_MESH, quant="nf4"),
}


@dataclass(frozen=True)
class Seconds:
    wall: float
    cpu: float


def time_tool(run: Callable[[], object], runs: int) -> Seconds:
    """Medians. The CPU time is that of the processes that `run` starts."""

    def cpu_so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    walls, cpus = [], []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), cpu_so_far()
        run()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_so_far() - cpu)
    return Seconds(statistics.median(walls), statistics.median(cpus))


def time_phases(graph: Path, options: Options, folder: Path, runs: int) -> tuple[Seconds, Seconds]:
    step, program = folder / "step.mlirbc", folder / "program.json"
    passes = time_tool(
        lambda: run_pipeline(graph, options, step, train=True, stored_dtype="bfloat16"), runs
    )
    return passes, time_tool(lambda: translate(step, program), runs)


def report_method(name: str, graphs: dict[int, Path], folder: Path, runs: int) -> bool:
    rows = [["layers", "passes: wall", "CPU", "translation: wall", "CPU"]]
    passes = {}
    for layers, graph in graphs.items():
        passes[layers], translation = time_phases(graph, METHODS[name], folder, runs)
        figures = (passes[layers].wall, passes[layers].cpu, translation.wall, translation.cpu)
        rows.append([str(layers), *(f"{seconds:.2f}" for seconds in figures)])
    fewest, most = min(graphs), max(graphs)
    growth = (passes[most].cpu / most) / (passes[fewest].cpu / fewest)
    print(f"{name}, in seconds\n{format_table(rows)}")
    print(f"A layer of {most} costs the passes {growth:.2f} times a layer of {fewest}\n")
    return passes[TARGET_LAYERS].wall <= MOST_SECONDS and growth <= MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how many each median is taken of")
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs must be at least 1")
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        graphs = {}
        for layers in LAYERS:
            config = {**shapes.LLAMA_70B, "num_hidden_layers": layers}
            graphs[layers] = graph_of(shapes.write_config(config, folder / str(layers))).path
        results = [report_method(method, graphs, folder, runs) for method in METHODS]
    if not all(results):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
