"""QLoRA against LoRA on query, key and value, the untuned model, and PEFT's own QLoRA.

The files hold `prompt` and `completion`. Both QLoRA runs start from one adapter and take the rows
in one order. Fails unless their held-out losses are within 2%, and their scores within a standard
error.
"""

import argparse
import json
import math
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import workload
from graft.data import IGNORED
from graft.toolchain.runtime import best_dtype
from held_out_loss import mean_loss, network_for_inference
from mesh_runs import GRAFT, output_of, train
from peer import add_adapters, load_base
from squad_scores import Estimate, answer, exact_match, f1
from transformers import AutoTokenizer, get_linear_schedule_with_warmup

ROWS_A_STEP = 8
LOSS_TOLERANCE = 0.02
OURS, THEIRS = "Graft, QLoRA on all linears", "PEFT, QLoRA on all linears"


@dataclass(frozen=True)
class Result:
    loss: float
    exact_match: Estimate
    f1: Estimate


def train_with_peft(network: Any, rows: list[str], dtype: str) -> None:
    """One epoch, with Graft's default optimizer and schedule."""
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, workload.LEARNING_RATE, weight_decay=0)
    schedule = get_linear_schedule_with_warmup(optimizer, 0, math.ceil(len(rows) / ROWS_A_STEP))
    for start in range(0, len(rows), ROWS_A_STEP):
        batch = [json.loads(row) for row in rows[start : start + ROWS_A_STEP]]
        supervised = sum(label != IGNORED for row in batch for label in row["labels"][1:])
        for row in batch:
            labels = torch.tensor(row["labels"][1:])
            places = (labels != IGNORED).nonzero().flatten()
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16"):
                inputs = torch.tensor([row["input_ids"]])
                logits = network(input_ids=inputs, logits_to_keep=places, use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(
                logits[0].float(), labels[places], reduction="sum"
            )
            (loss / supervised).backward()
        torch.nn.utils.clip_grad_norm_(trainable, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def tokenized(model: str, data: Path) -> list[str]:
    return output_of([*GRAFT, "data", "--model", model, "--data", data, "--json"]).splitlines()


def assess(network: Any, model: str, held_out: Path) -> Result:
    records = [json.loads(line) for line in held_out.read_text().splitlines()]
    answers = answer(
        network, AutoTokenizer.from_pretrained(model), [it["prompt"] for it in records]
    )
    pairs = [(given, it["completion"]) for given, it in zip(answers, records, strict=True)]
    scores = (Estimate.of([score(*pair) for pair in pairs]) for score in (exact_match, f1))
    return Result(mean_loss(network, tokenized(model, held_out)), *scores)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="rows to train on, for one epoch")
    add("--eval-data", type=Path, required=True, help="held-out rows")
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help="a folder or a hub name")
    add("--threads", type=int, default=torch.get_num_threads())
    return parser.parse_args()


def main() -> None:
    args, dtype = parse_arguments(), best_dtype()
    torch.set_num_threads(args.threads)
    rows = tokenized(args.model, args.data)
    random.Random(0).shuffle(rows)
    results: dict[str, Result] = {}

    def report(name: str, quant: str, adapter: Path | None, peak: str = "") -> None:
        network = network_for_inference(args.model, quant, adapter)
        result = results[name] = assess(network, args.model, args.eval_data)
        print(
            f"| {name} | {result.loss:.4f} | {result.exact_match} | {result.f1} | {peak} |",
            flush=True,
        )

    print(f"{args.model}, one epoch of {len(rows):,} rows in {dtype}")
    print("| | held-out loss | exact match | F1 | peak MiB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        data, start, output = (Path(name) / part for part in ("rows.jsonl", "start", "output"))
        data.write_text("\n".join(rows))
        torch.manual_seed(0)
        peer = add_adapters(load_base(args.model, "nf4", getattr(torch, dtype)))
        peer.save_pretrained(start)

        common = ["--model", args.model, "--data", data, "--no-shuffle", "--threads", args.threads]
        for title, quant, options in (
            (OURS, "nf4", ["--init-adapter", start]),
            (
                "Graft, LoRA on query, key and value",
                "none",
                ["--lora-target-modules", "q_proj,k_proj,v_proj"],
            ),
        ):
            steps = train([*common, "--quant", quant, *options], output)
            report(title, quant, output, f"{steps[-1]['peak_memory_bytes'] / 2**20:,.0f}")
        train_with_peft(peer, rows, dtype)
        peer.save_pretrained(output)
        report(THEIRS, "nf4", output)
        report("Untuned", "none", None)

    ours, theirs = results[OURS], results[THEIRS]
    if abs(ours.loss / theirs.loss - 1) > LOSS_TOLERANCE:
        sys.exit(f"The losses differ by more than {LOSS_TOLERANCE:.0%}.")
    for first, second in ((ours.exact_match, theirs.exact_match), (ours.f1, theirs.f1)):
        if abs(first.mean - second.mean) > second.error:
            sys.exit("The scores differ by more than a standard error.")


if __name__ == "__main__":
    main()
