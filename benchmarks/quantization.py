"""Each format's speed of dequantization, and with --data its size, error and loss on a model.

`GRAFT_SIMD` chooses the instruction set.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path

import graft

SPEED_TOOL = Path(__file__).parents[1] / "build/release/bin/graft-dequantize-speed"
# By the options that they stand for.
VARIANTS: dict[str, dict[str, str | bool]] = {
    **{name: {"quant": name} for name in ("fp12", "fp8", "fp8_e5m2", "fp6", "nf4", "fp4", "mxfp4")},
    "fp8 --quant-embeddings": {"quant": "fp8", "quant_embeddings": True},
}


def show_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_header(*titles: str) -> None:
    print()
    show_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def show_speeds() -> None:
    output = subprocess.run([SPEED_TOOL], stdout=subprocess.PIPE, text=True, check=True).stdout
    cells = defaultdict(list)
    for line in output.splitlines():
        simd, name, _, size, seconds, copy_seconds = line.split()
        speed, share = int(size) / float(seconds) / 1e9, float(copy_seconds) / float(seconds)
        cells[name].append(f"{speed:.1f} GB/s, {share:.0%} of a copy's")
    show_header(f"one thread, {simd}", "to fp32", "to bf16")
    for name, row in cells.items():
        show_row(name, *row)


def show_quality(args: argparse.Namespace, folder: Path) -> None:
    rows = graft.tokenize(
        model=args.model,
        data=args.data,
        prompt_column=args.prompt_column,
        completion_column=args.completion_column,
    )
    data = folder / "rows.jsonl"
    records = ({"input_ids": row.input_ids, "labels": row.labels} for row in rows)
    data.write_text("".join(json.dumps(record) + "\n" for record in islice(records, args.rows)))

    original = graft.evaluate(model=args.model, data=data, dtype="float32")
    table = []
    for label, options in VARIANTS.items():
        result = graft.quantize(
            model=args.model, output_dir=folder / "model", overwrite_output_dir=True, **options
        )
        loss = graft.evaluate(model=result.output_dir, data=data, dtype="float32").loss
        bits, error = f"{result.bits_per_weight:.2f}", f"{result.weight_error:.2%}"
        table.append((label, f"{result.bytes:,}", bits, error, f"{loss:.4f}"))

    print(f"\n{args.model}, on {original.supervised_tokens:,} supervised tokens")
    show_header("--quant", "bytes", "bits a weight", "weight error", "loss")
    show_row("none", f"{result.original_bytes:,}", "", "", f"{original.loss:.4f}")
    for row in table:
        show_row(*row)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name")
    add("--data", type=Path, help="rows to evaluate on")
    add("--prompt-column", help="as in `graft eval`")
    add("--completion-column", help="as in `graft eval`")
    add("--rows", type=int, default=100, help="take the first so many")
    args = parser.parse_args()
    if args.rows < 1:
        parser.error("--rows must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    show_speeds()
    if args.data:
        with tempfile.TemporaryDirectory(prefix="graft-bench-") as folder:
            show_quality(args, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except graft.GraftError as error:
        raise SystemExit(f"error: {error}") from None
