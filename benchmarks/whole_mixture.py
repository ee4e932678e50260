"""A QLoRA step of OLMoE-1B-7B's shape at full depth, on 2,048 tokens. Fails if it takes over 7 GiB.

Its checkpoint needs 14 GB of disk.
"""

import json
import sys
import tempfile
from pathlib import Path

import shapes
import workload
from measure import run_for_peak_memory
from mesh_runs import GRAFT, plan

MOST_BYTES = 7 * 2**30
TOKENS, RANK = 2048, 8


def write_model(folder: Path) -> Path:
    """All layers have the same random weights, so that only one is ever in memory."""
    from safetensors.torch import load_file, save_file

    shapes.write_model({**shapes.OLMOE_7B, "num_hidden_layers": 1}, folder / "layer")
    tensors = load_file(folder / "layer" / "model.safetensors")
    model = shapes.write_config(shapes.OLMOE_7B, folder / "model")
    files: dict[str, str] = {}
    for layer in range(json.loads((model / "config.json").read_text())["num_hidden_layers"]):
        shard = {
            key.replace("layers.0.", f"layers.{layer}."): tensor
            for key, tensor in tensors.items()
            if layer == 0 or "layers.0." in key
        }
        name = f"model-{layer}.safetensors"
        save_file(shard, model / name)
        files |= dict.fromkeys(shard, name)
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return model


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        data = shapes.write_rows(folder / "rows.jsonl", 1, TOKENS)
        options = ["--model", write_model(folder), "--data", data, "--global-batch-size", 1]
        options += ["--quant", "nf4", "--lora-r", RANK, *workload.EXPERT_OPTIONS]
        options += ["--max-memory", MOST_BYTES, "--max-steps", 1]
        planned = plan(options)
        peak = run_for_peak_memory([*GRAFT, "train", *options, "--output-dir", folder / "run"])
        step = json.loads((folder / "run" / "metrics.jsonl").read_text())
    print(
        f"{peak / 2**30:.2f} GiB measured and {planned['peak_memory_bytes'] / 2**30:.2f} planned; "
        f"{step['tokens'] / step['step_seconds']:.1f} tokens/s\n  {planned['settings']}"
    )
    sys.exit(peak > MOST_BYTES)


if __name__ == "__main__":
    main()
