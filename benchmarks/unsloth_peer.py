"""The benchmark's step in Unsloth, run in its own environment. Writes metrics as Graft does."""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import workload


def load(model: Path, quant: str, dtype: str, length: int, folder: Path) -> Any:
    # Unsloth patches Transformers, so it has to be imported first.
    from unsloth import FastLanguageModel  # noqa: I001
    import torch
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    # It needs a tokenizer beside the weights, which the random models lack.
    for file in model.glob("*"):
        if file.name == "config.json" or "safetensors" in file.name:
            (folder / file.name).symlink_to(file.resolve())
    words = Tokenizer(models.WordLevel({"<unk>": 0, "<pad>": 1, "<eos>": 2}, unk_token="<unk>"))
    PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<eos>"
    ).save_pretrained(folder)

    base, _ = FastLanguageModel.from_pretrained(
        str(folder),
        max_seq_length=length,
        dtype=getattr(torch, dtype),
        load_in_4bit=quant == "nf4",
        use_gradient_checkpointing=False,
    )
    targets = {
        "target_modules": list(workload.ATTENTION),
        "target_parameters": list(workload.EXPERTS),
    }
    return FastLanguageModel.get_peft_model(
        base,
        r=workload.LORA_RANK,
        lora_alpha=workload.LORA_ALPHA,
        use_gradient_checkpointing=False,
        **targets if hasattr(base.config, "num_experts") else {},
    ).train()


def train(network: Any, rows: list[dict[str, list[int]]], steps: int) -> list[dict[str, float]]:
    import torch

    adapter = [it for it in network.parameters() if it.requires_grad]
    optimizer = torch.optim.AdamW(adapter, workload.LEARNING_RATE, weight_decay=0, fused=True)
    ids = torch.tensor([row["input_ids"] for row in rows])
    metrics = []
    for _ in range(steps):
        start = time.perf_counter()
        loss = network(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds = time.perf_counter() - start
        metrics.append({"loss": loss.item(), "tokens": ids.numel(), "step_seconds": seconds})
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--data", "--output-dir"):
        parser.add_argument(name, type=Path, required=True)
    for name in ("--threads", "--max-steps"):
        parser.add_argument(name, type=int, required=True)
    for name in ("--quant", "--dtype"):
        parser.add_argument(name, required=True)
    args = parser.parse_args()

    rows = [json.loads(line) for line in args.data.read_text().splitlines()]
    # It writes its compiled modules into the working directory.
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as folder, contextlib.chdir(folder):
        network = load(args.model, args.quant, args.dtype, len(rows[0]["input_ids"]), Path(folder))
        import torch

        torch.set_num_threads(args.threads)
        metrics = train(network, rows, args.max_steps)
    args.output_dir.mkdir(parents=True, exist_ok=True)
    (args.output_dir / "metrics.jsonl").write_text("".join(json.dumps(m) + "\n" for m in metrics))


if __name__ == "__main__":
    main()
