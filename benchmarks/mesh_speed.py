"""Tokens a second of meshes with one thread a rank, over those of one such rank.

The meshes alternate, so that a machine's drift hits all alike. The first step of each run is
discarded as warm-up.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import shapes
import workload
from graft.toolchain.runtime import best_dtype
from mesh_runs import QUANT_OF_METHOD, train

ONE_RANK = "--tp 1"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("meshes", nargs="*", default=["--dp 2", "--tp 2", "--pp 2"], help="quoted options")
    add("--rounds", type=int, default=2, help="runs of each mesh")
    add("--steps", type=int, default=1, help="timed steps in each run")
    add("--method", choices=QUANT_OF_METHOD, default="lora", help="how to train")
    layers = shapes.SMOLLM2_135M["num_hidden_layers"]
    add("--layers", type=int, default=layers, help="fewer make a quick trial")
    args = parser.parse_args()
    if min(args.rounds, args.steps, args.layers) < 1:
        parser.error("--rounds, --steps and --layers must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    speeds: dict[str, list[float]] = {mesh: [] for mesh in (ONE_RANK, *args.meshes)}
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        model, data, output = (Path(name) / part for part in ("model", "rows.jsonl", "output"))
        shapes.write_model({**shapes.SMOLLM2_135M, "num_hidden_layers": args.layers}, model)
        shapes.write_rows(data, workload.ROWS, workload.ROW_TOKENS)
        options = ["--model", model, "--data", data, "--quant", QUANT_OF_METHOD[args.method]]
        options += ["--global-batch-size", workload.ROWS, "--max-steps", args.steps + 1]
        for _ in range(args.rounds):
            for mesh in speeds:
                _warm_up, *steps = train([*options, "--threads", 1, *mesh.split()], output)
                speeds[mesh] += [step["tokens"] / step["step_seconds"] for step in steps]

    print(
        f"SmolLM2-135M shape ({args.layers} layers), {workload.ROWS} rows of "
        f"{workload.ROW_TOKENS} tokens, {args.method}, {best_dtype()}, one thread a rank\n"
        f"{'mesh':<28}{'tokens/s (range)':>20}{'over one rank':>16}"
    )
    for mesh, values in speeds.items():
        speed = f"{median(values):,.0f} ({min(values):,.0f}-{max(values):,.0f})"
        print(f"{mesh:<28}{speed:>20}{median(values) / median(speeds[ONE_RANK]):>16.2f}")


if __name__ == "__main__":
    main()
