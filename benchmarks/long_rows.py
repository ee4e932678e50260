"""One recurrent layer, on a row and on one that is ten times as long.

Fails if the longer one takes more than eleven times the time, or eleven times the memory.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import shapes
from graft.output.ownership import TRACE
from mesh_runs import plan, train, write_records

FACTOR, MOST = 10, 11
# With next to no vocabulary and feed-forward layer, the mixer is all that counts.
_ALONE = {"num_hidden_layers": 1, "vocab_size": 16, "intermediate_size": 16}
LAYERS = {
    "gated delta rule": {**shapes.QWEN3_5_800M, **_ALONE, "layer_types": ["linear_attention"]},
    "Mamba 2": {
        "model_type": "mamba2",
        "hidden_size": 1024,
        "num_heads": 32,
        "head_dim": 64,
        "n_groups": 1,
        **_ALONE,
    },
}


def measure(model: Path, length: int, steps: int, folder: Path) -> dict[str, float]:
    write_records(folder / "row.jsonl", [{"input_ids": [index % 16 for index in range(length)]}])
    options = ["--model", model, "--data", folder / "row.jsonl", "--global-batch-size", 1]
    options += ["--micro-batch-tokens", length, "--max-memory", "1TB", "--max-steps", steps]
    metrics = train([*options, "--profile"], folder / "output")
    events = json.loads((folder / "output" / TRACE).read_text())["traceEvents"]

    def milliseconds_in(op: str) -> float:
        return float(median(event["dur"] for event in events if event["name"] == op)) / 1e3

    memory = plan(options)["ranks"][0]["breakdown"]
    return {
        "step, ms": 1e3 * median(step["step_seconds"] for step in metrics),
        "of that the scan": sum(
            map(milliseconds_in, ("linear_attention", "linear_attention_grad"))
        ),
        "activations and scratch, MiB": (memory["activations"] + memory["scratch"]) / 2**20,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--length", type=int, default=1024, help="of the shorter row")
    parser.add_argument("--steps", type=int, default=3, help="of which the median counts")
    args = parser.parse_args()

    ratios = []
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as temporary:
        for name, config in LAYERS.items():
            folder = Path(temporary) / name
            model = shapes.write_model(config, folder / "model")
            lengths = (args.length, FACTOR * args.length)
            short, long = (measure(model, length, args.steps, folder) for length in lengths)
            print(f"{name:<32}{lengths[0]:>10,}{lengths[1]:>10,}{'ratio':>8}")
            for figure in short:
                ratios.append(long[figure] / short[figure])
                print(
                    f"  {figure:<30}{short[figure]:>10,.1f}{long[figure]:>10,.1f}{ratios[-1]:>8.2f}"
                )
    sys.exit(max(ratios) > MOST)


if __name__ == "__main__":
    main()
