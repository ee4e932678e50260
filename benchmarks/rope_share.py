"""Profiles a LoRA step of Cohere's layers, whose rotary pairs are neighbours, at SmolLM2's sizes.

It prints the share of the ops that a rotary embedding needs, or would need if it were not raised.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

from mesh_runs import GRAFT
from shapes import SMOLLM2_135M, write_model, write_rows

_OPS = ("rope", "rotary_table", "slice", "pad", "concat")
_STEPS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=SMOLLM2_135M["num_hidden_layers"])
    parser.add_argument("--tokens", type=int, default=1024, help="in a step")
    args = parser.parse_args()
    config = {**SMOLLM2_135M, "model_type": "cohere", "num_hidden_layers": args.layers}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = {
            "--model": write_model(config | {"eos_token_id": 1}, folder / "model"),
            "--data": write_rows(folder / "rows.jsonl", _STEPS, args.tokens),
            "--output-dir": folder / "output",
            "--global-batch-size": 1,
            "--max-steps": _STEPS,
        }
        words = [str(word) for option in options.items() for word in option]
        run = subprocess.run(
            [*GRAFT, "train", *words, "--profile"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    print(run.stdout)
    run.check_returncode()
    for op in _OPS:
        row = re.search(rf"^ *[\d.]+ +([\d.]+%) .* {op}$", run.stdout, re.MULTILINE)
        print(f"{op:<14}{row[1] if row else 'absent':>8}")


if __name__ == "__main__":
    main()
