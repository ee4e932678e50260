"""The fused loss against the unfused one: peak memory on Domino's shape, and long loss curves.

Fails unless fusing saves 80% of the logits' size and the curves agree. It needs 12 GB of memory.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import shapes
from graft.reports.metrics import Step
from graft.reports.plot import draw_losses
from graft.toolchain.runtime import best_dtype
from mesh_runs import train, write_records

VARIANTS = {"fused": "--fuse-loss", "unfused": "--no-fuse-loss"}
ROWS, ROW_TOKENS, VOCABULARY = 8, 512, 50257
LEAST_SAVED_SHARE = 0.8

STEPS, SMALL_VOCABULARY = 1000, 4096
SMALL = {
    **shapes.GPT2,
    "n_embd": 128,
    "n_head": 4,
    "n_layer": 2,
    "vocab_size": SMALL_VOCABULARY,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
LOSS_TOLERANCE = 1e-3


def compare_memory(folder: Path, dtype: str) -> bool:
    model = shapes.write_model({**shapes.GPT3_2700M, "n_layer": 4}, folder / "large")
    options = [
        "--model",
        model,
        "--data",
        shapes.write_rows(folder / "rows.jsonl", ROWS, ROW_TOKENS),
    ]
    options += ["--full-finetune", "--dtype", dtype, "--micro-batch-tokens", ROWS * ROW_TOKENS]
    options += ["--max-steps", 1, "--max-memory", "1TB"]
    fused, unfused = (
        train([*options, flag], folder / "output")[0]["peak_memory_bytes"]
        for flag in VARIANTS.values()
    )
    logits = ROWS * ROW_TOKENS * VOCABULARY * {"float32": 4, "bfloat16": 2}[dtype]
    print(
        f"GPT-3 2.7B cut to 4 layers, every weight, {dtype}, {ROWS} rows of {ROW_TOKENS} tokens at "
        f"once: {unfused / 1e9:.3f} GB unfused, {fused / 1e9:.3f} GB fused. That saves "
        f"{(unfused - fused) / logits:.0%} of the logits' {logits / 1e9:.3f} GB."
    )
    return bool(unfused - fused >= LEAST_SAVED_SHARE * logits)


def write_learnable_rows(path: Path) -> None:
    """Each token has four that may follow it. No row comes twice."""
    generator = random.Random(0)
    followers = [generator.choices(range(SMALL_VOCABULARY), k=4) for _ in range(SMALL_VOCABULARY)]
    rows = [[generator.randrange(SMALL_VOCABULARY)] for _ in range(STEPS * ROWS)]
    for row in rows:
        while len(row) < 64:
            row.append(generator.choice(followers[row[-1]]))
    write_records(path, [{"input_ids": row} for row in rows])


def compare_curves(folder: Path, picture: Path | None) -> bool:
    write_learnable_rows(folder / "rows.jsonl")
    options = [
        "--model",
        shapes.write_model(SMALL, folder / "small"),
        "--data",
        folder / "rows.jsonl",
    ]
    options += [
        "--full-finetune",
        "--dtype",
        "float32",
        "--learning-rate",
        1e-3,
        "--loss-chunk",
        128,
    ]
    curves = {name: train([*options, flag], folder / "output") for name, flag in VARIANTS.items()}
    if picture:
        picture.write_text(
            draw_losses({name: list(map(Step.of, it)) for name, it in curves.items()})
        )
    fused, unfused = ([step["loss"] for step in curve] for curve in curves.values())
    difference = max(abs(ours / theirs - 1) for ours, theirs in zip(fused, unfused, strict=True))
    print(
        f"Over {len(fused):,} steps the loss falls from {fused[0]:.3f} to {fused[-1]:.3f}. "
        f"No step's differs by more than {difference:.1e} of it."
    )
    return bool(difference <= LOSS_TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw both curves")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), help="of the large model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        saves = compare_memory(Path(name), args.dtype or best_dtype())
        agrees = compare_curves(Path(name), args.plot)
    if not (saves and agrees):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
