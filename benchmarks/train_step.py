"""Times a training step of Graft beside Transformers + PEFT at its best, and beside the limit.

Each trainer runs in its own process, and they alternate, so that a machine's drift hits all alike.
docs/performance.md has the method.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from statistics import median

import speed_chart
import step_workloads
from graft.toolchain.runtime import best_dtype
from mesh_runs import GRAFT, output_of
from peer_settings import Settings
from step_trainers import Case, Trainer

METHODS = {"none": "LoRA", "nf4": "QLoRA"}
PARTS = ("limit", "peer", "memory", "threads")
LARGE = ("large", "hybrid", "experts")
DTYPES = ("float32", "bfloat16")
ONLY_AVX2 = {
    "GRAFT_SIMD": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def with_range(values: Sequence[float]) -> str:
    return f"{median(values):,.1f} ({min(values):,.1f}-{max(values):,.1f})"


def print_trainers(trainers: Sequence[Trainer]) -> None:
    print(f"  {'':<60}{'tokens/s (range)':>24}{'peak MiB':>10}{'first loss':>12}")
    for trainer in trainers:
        speed, peak = with_range(trainer.speeds), median(trainer.peaks) / 2**20
        print(f"  {trainer.name:<60}{speed:>24}{peak:>10,.0f}{trainer.first_loss:>12.3f}")


def compare_speed(case: Case, label: str, args: argparse.Namespace) -> speed_chart.Group:
    trainers = {"graft": case.graft()}
    if "peer" in args.parts:
        isa = "avx2" if args.avx2 else "best"
        size = f"{case.work.tuning_layers}x{case.work.tokens}"
        name = f"peer-{case.work.name}-{size}-{case.quant}-{case.threads}-{isa}.json"
        trainers["peer"] = case.peer(case.fastest_peer_settings(args.folder / name))
        # Its rows must have one length.
        if args.unsloth and case.work.name != "real":
            trainers["unsloth"] = case.unsloth(args.unsloth)
    if "threads" in args.parts and case.work.name == "small" and case.threads > 1:
        trainers["alone"] = replace(replace(case, threads=1).graft(), name="Graft, one thread")

    rates = []
    for _ in range(args.large_rounds if case.work.name in LARGE else args.rounds):
        rates.append(case.product_rate())
        for trainer in trainers.values():
            trainer.run(args.steps)
    rates.append(case.product_rate())

    speeds = {role: median(trainer.speeds) for role, trainer in trainers.items()}
    limit = case.work.tokens * max(rates) / case.work.necessary_flops()
    print_trainers(list(trainers.values()))
    print(
        f"  Limit:   {speeds['graft'] / limit:.1%} of {limit:,.1f} tokens/s; oneDNN reached "
        f"{with_range([rate / 1e9 for rate in rates])} GFLOP/s"
    )
    if speeds.get("unsloth", 0) > speeds.get("peer", 0):
        speeds["peer"], trainers["peer"] = speeds["unsloth"], trainers["unsloth"]
    if "peer" in speeds:
        print(f"  Speed:   {speeds['graft'] / speeds['peer']:.2f} x the fastest peer")
        peaks = {role: median(trainer.peaks) for role, trainer in trainers.items()}
        print(f"  Memory:  {peaks['graft'] / peaks['peer']:.2f} x that peer's")
    if "alone" in speeds:
        print(f"  Threads: {case.threads} give {speeds['graft'] / speeds['alone']:.2f} x one")
    return speed_chart.Group(label, limit, speeds["graft"], speeds.get("peer"))


def compare_memory(case: Case, dtypes: Sequence[str]) -> None:
    graft = case.graft("--gradient-checkpointing") if case.work.name == "large" else case.graft()
    peers = [case.peer(Settings.leanest(dtype), warm_up=0) for dtype in dtypes]
    for trainer in (graft, *peers):
        trainer.run(steps=1)
    print_trainers([graft, *peers])
    print(f"  Memory:  {graft.peaks[0] / min(peer.peaks[0] for peer in peers):.2f} x the leanest")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=step_workloads.NAMES, help="all that there is data for")
    add("--data", type=Path, help="JSON Lines of `prompt` and `completion`, for the real workload")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to compare Graft with")
    add("--quant", nargs="+", choices=METHODS, default=list(METHODS), help="LoRA, QLoRA or both")
    add("--rounds", type=int, default=2, help="processes for each trainer")
    add("--large-rounds", type=int, default=1, help="the same for the large, hybrid and experts")
    add("--steps", type=int, default=2, help="timed steps in each process")
    add("--dtype", choices=("auto", *DTYPES), default="auto", help="of Graft and the limit")
    add("--lean-dtypes", nargs="+", choices=DTYPES, default=DTYPES, help="of the leanest peer")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for all trainers")
    add("--avx2", action="store_true", help="hold everything to AVX2")
    add("--layers", type=int, help="of the random models; fewer make a quick trial")
    add("--folder", type=Path, help="keeps the models and the peer's settings for another run")
    add("--unsloth", type=Path, metavar="PYTHON", help="an environment's Python, as a second peer")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speeds")
    args = parser.parse_args()
    for name in ("rounds", "large_rounds", "steps", "threads", "layers"):
        if (count := getattr(args, name)) is not None and count < 1:
            parser.error(f"--{name.replace('_', '-')} must be at least 1")
    if args.workloads is None:
        args.workloads = [name for name in step_workloads.NAMES if name != "real" or args.data]
    if "real" in args.workloads and not (args.data and args.data.is_file()):
        parser.error("the real workload needs a file as --data")
    return args


def run(args: argparse.Namespace) -> None:
    dtype = best_dtype() if args.dtype == "auto" else args.dtype
    libraries = ("torch", "transformers", "peft", "bitsandbytes")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in libraries)
    print(f"{dtype}, {args.threads} threads{', held to AVX2' if args.avx2 else ''}; {versions}")
    groups = []
    for name in args.workloads:
        work = step_workloads.prepare(name, args.folder, args.data, args.layers)
        # Fills the export cache, as any earlier run on this model would have.
        output_of([*GRAFT, "export", "--model", work.model, "-o", os.devnull])
        for quant in args.quant:
            case, label = Case(work, quant, dtype, args.threads), f"{name}, {METHODS[quant]}"
            print(f"\n{label}: {work.tokens:,} tokens, {work.necessary_flops() / 1e9:,.0f} GFLOP")
            if set(args.parts) != {"memory"}:
                groups.append(compare_speed(case, label, args))
            if "memory" in args.parts and quant == "nf4" and name != "real":
                compare_memory(case, args.lean_dtypes)
            sys.stdout.flush()
    if args.chart:
        args.chart.write_text(speed_chart.draw(groups))


def main() -> None:
    args = parse_arguments()
    if args.avx2:
        os.environ.update(ONLY_AVX2)
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as temporary:
        args.folder = (args.folder or Path(temporary)).resolve()
        args.folder.mkdir(parents=True, exist_ok=True)
        run(args)


if __name__ == "__main__":
    main()
