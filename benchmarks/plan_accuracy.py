"""Planned against measured peak memory, over varied runs that load, train, evaluate and save.

Fails if a run exceeds its plan, or a plan exceeds its run by more than 3% and 32 MiB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import shapes
from mesh_runs import plan, run_for_largest_rank

MIB = 2**20
MODELS = {
    "smollm2": shapes.SMOLLM2_135M,
    "qwen3-4-layers": {**shapes.QWEN3_600M, "num_hidden_layers": 4},
    "gpt2-6-layers": {**shapes.GPT2, "n_layer": 6},
    # Its program outweighs its tensors.
    "deep-and-thin": {**shapes.SMOLLM2_135M, "hidden_size": 72, "intermediate_size": 96},
    "llama-1b-2-layers": {**shapes.LLAMA_1B, "num_hidden_layers": 2},
}
# A model, the length of its two rows, and options.
RUNS = (
    ("smollm2", 64, "--dtype float32"),
    ("smollm2", 512, "--micro-batch-tokens 512"),
    ("smollm2", 512, "--quant nf4 --save-steps 1"),
    ("smollm2", 1024, "--quant nf4 --gradient-checkpointing"),
    ("smollm2", 256, "--quant fp6 --quant-embeddings --recompute-share 0.5 --use-dora"),
    (
        "smollm2",
        512,
        "--feed-forward-tile 128 --loss-chunk 32 --offload all --micro-batch-tokens 512",
    ),
    ("smollm2", 128, "--full-finetune --save-steps 1"),
    ("smollm2", 256, "--quant nf4 --tp 2"),
    ("smollm2", 256, "--pp 2 --dtype float32"),
    ("smollm2", 128, "--quant fp8 --dp 2 --zero 3"),
    ("smollm2", 64, "--quant nf4 --tp 2 --pp 2 --dp 2 --zero 1"),
    ("qwen3-4-layers", 256, "--quant nf4 --dtype float32"),
    ("qwen3-4-layers", 256, "--no-fuse-loss"),
    ("qwen3-4-layers", 128, "--quant fp12 --tp 2 --gradient-checkpointing"),
    ("qwen3-4-layers", 64, "--full-finetune --dp 2 --zero 2"),
    ("gpt2-6-layers", 512, "--dtype float32 --threads 1 --micro-batch-tokens 512"),
    ("gpt2-6-layers", 1024, "--quant nf4 --rebuild-all-inputs"),
    ("gpt2-6-layers", 128, "--full-finetune"),
    ("gpt2-6-layers", 128, "--full-finetune --pp 2 --pp-chunks 2 --save-steps 1"),
    ("llama-1b-2-layers", 256, "--quant nf4"),
    ("llama-1b-2-layers", 128, "--quant nf4 --quant-embeddings --offload weights"),
    ("llama-1b-2-layers", 128, "--dp 2 --zero 3 --lora-r 64"),
    ("deep-and-thin", 32, "--tp 4 --lora-r 2 --use-dora --gradient-checkpointing"),
    ("smollm2", 128, "--quant nf4 --dp 4 --zero 3 --dp-shard-size 2"),
    ("smollm2", 256, "--tp 2 --dual-batch"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these runs, from 0")
    runs = [RUNS[number] for number in parser.parse_args().numbers] or RUNS

    misses = 0
    print("| model | row | options | planned MiB | measured MiB | margin MiB |")
    print("|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        for model, tokens, settings in runs:
            if not (folder / model).exists():
                shapes.write_model(MODELS[model], folder / model)
            rows = shapes.write_rows(folder / "rows.jsonl", 2, tokens)
            options = ["--model", folder / model, "--data", rows, "--eval-data", rows]
            options += ["--max-steps", 2, *settings.split()]
            planned = plan(options)["peak_memory_bytes"]
            measured = run_for_largest_rank(options, folder)
            is_accurate = measured <= planned <= 1.03 * measured + 32 * MIB
            misses += not is_accurate
            print(
                f"| {model} | {tokens} | {settings} | {planned / MIB:,.0f} "
                f"| {measured / MIB:,.0f} | {(planned - measured) / MIB:.0f}"
                f"{'' if is_accurate else ', a miss'} |",
                flush=True,
            )
    if misses:
        sys.exit(f"{misses} of {len(runs)} plans missed.")


if __name__ == "__main__":
    main()
