"""The largest rank's peak resident memory on two ranks, over that of a single device.

The model has about 1B random bf16 parameters, nearly all in its layers, and takes 2 GB of temporary
files. Each run is one step on short rows.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from graft.toolchain.runtime import best_dtype
from mesh_runs import HALVING_MESHES, QUANT_OF_METHOD, train, write_records
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, LlamaConfig

ROWS = 2
ROW_TOKENS = 32


def write_model(folder: Path, layers: int) -> int:
    """TinyLlama's layers, with a small vocabulary. Returns the number of parameters."""
    config = LlamaConfig(
        vocab_size=2048,
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=4,
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = AutoModelForCausalLM.from_config(config).state_dict()
    # Every tensor starts the same random sequence, which is much quicker than drawing them all.
    torch.manual_seed(0)
    values = (0.02 * torch.randn(max(t.numel() for t in shapes.values()))).bfloat16()
    tensors = {name: values[: t.numel()].view(t.shape).clone() for name, t in shapes.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return sum(tensor.numel() for tensor in tensors.values())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    methods = list(QUANT_OF_METHOD)
    add("--method", nargs="+", choices=[*methods, "full"], default=methods, help="full needs 17 GB")
    add("--layers", type=int, default=22, help="fewer make a quick trial")
    args = parser.parse_args()
    if args.layers < 1:
        parser.error("--layers must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        model, data, output = (Path(name) / part for part in ("model", "rows.jsonl", "output"))
        parameters = write_model(model, args.layers)
        write_records(data, [{"input_ids": list(range(ROW_TOKENS))}] * ROWS)
        print(
            f"{parameters:,} parameters, {ROWS} rows of {ROW_TOKENS} tokens, {best_dtype()}\n"
            f"{'method':<8}{'mesh':<20}{'peak MiB':>10}{'of one device':>16}{'loss':>10}"
        )
        for method in args.method:
            options = ["--model", model, "--data", data, "--micro-batch-tokens", ROW_TOKENS]
            if method == "full":
                options += ["--full-finetune"]
            else:
                options += ["--quant", QUANT_OF_METHOD[method]]
            peaks = []
            for mesh in ("", *HALVING_MESHES):
                (step,) = train([*options, *mesh.split()], output / method)
                peaks.append(step["peak_memory_bytes"])
                print(
                    f"{method:<8}{mesh or 'one device':<20}{peaks[-1] / 2**20:>10,.0f}"
                    f"{peaks[-1] / peaks[0]:>16.1%}{step['loss']:>10.4f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
