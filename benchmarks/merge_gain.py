"""How much of a short, gentle run's held-out gain a default merge keeps.

Fails below 95%. Small updates are the ones that rounding to the base's 16 bits can erase.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import graft

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
from demo_data import make_pairs

LEAST_KEPT = 0.95
STEPS, LEARNING_RATE, BATCH_SIZE, HELD_OUT_ROWS = 12, 2e-5, 4, 32


def write_chats(path: Path, pairs: list[tuple[str, str]]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for note, record in pairs:
            turns = [{"role": "user", "content": note}, {"role": "assistant", "content": record}]
            print(json.dumps({"messages": turns}), file=file)
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = write_chats(folder / "train.jsonl", make_pairs(STEPS * BATCH_SIZE, held_out=False))
        held_out = write_chats(folder / "test.jsonl", make_pairs(HELD_OUT_ROWS, held_out=True))
        run = graft.train(
            model=model,
            data=rows,
            max_steps=STEPS,
            learning_rate=LEARNING_RATE,
            global_batch_size=BATCH_SIZE,
            output_dir=folder / "run",
        ).output_dir
        merged = graft.merge(adapter=run, output_dir=folder / "merged").output_dir
        before, adapted, after = (
            graft.evaluate(model=base, adapter=adapter, data=held_out, dtype="float32").loss
            for base, adapter in ((model, None), (model, run), (merged, None))
        )
    kept = (before - after) / (before - adapted)
    print(f"Held-out loss: {before:.4f} before, {adapted:.4f} with the adapter, {after:.4f} merged")
    print(f"The merge keeps {kept:.1%} of the gain")
    return 0 if adapted < before and kept >= LEAST_KEPT else 1


if __name__ == "__main__":
    sys.exit(main())
