"""Whether a base model learns to end its answers, with a new chat template and default options.

Fails unless 7 of 8 held-out answers end by themselves in Transformers, through PEFT and merged.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from held_out_loss import graft

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from demo_data import make_pairs

QUESTIONS, NEEDED = 8, 7
MAX_NEW_TOKENS = 48


def count_endings(network: Any, folder: Path, questions: list[str]) -> int:
    """Greedy, and with the stop tokens that the network was loaded with."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    endings = 0
    for question in questions:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        )
        output = network.generate(**prompt, do_sample=False, max_new_tokens=MAX_NEW_TOKENS)
        answer = output[0, prompt["input_ids"].shape[1] :]
        endings += len(answer) < MAX_NEW_TOKENS
        print(f"  {tokenizer.decode(answer)!r}", file=sys.stderr)
    return endings


def measure(model: str, steps: int, options: list[str], folder: Path) -> dict[str, int]:
    data, adapter, merged = folder / "rows.jsonl", folder / "adapter", folder / "merged"
    with data.open("w") as file:
        for note, record in make_pairs(8 * steps, held_out=False):
            turns = [{"role": "user", "content": note}, {"role": "assistant", "content": record}]
            print(json.dumps({"messages": turns}), file=file)
    files = ("--model", model, "--data", data, "--output-dir", adapter)
    graft("train", *files, "--chat-template", "chatml", "--max-steps", steps, *options)
    graft("merge", "--model", model, "--adapter", adapter, "--output-dir", merged)

    # Imported only now, so that PyTorch holds no memory while Graft trains.
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoModelForCausalLM, GenerationConfig

    questions = [note for note, _ in make_pairs(QUESTIONS, held_out=True)]
    adapted = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype="float32")
    # PEFT reads the base's stop tokens, and not those that were saved with the adapter.
    adapted.generation_config = GenerationConfig.from_pretrained(adapter)
    whole = AutoModelForCausalLM.from_pretrained(merged, dtype="float32")
    return {
        "through PEFT": count_endings(adapted, adapter, questions),
        "merged": count_endings(whole, merged, questions),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to graft train.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--max-steps", type=int, default=60)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        endings = measure(arguments.model, arguments.max_steps, options, Path(folder))
    for way, count in endings.items():
        print(f"{way}: {count} of {QUESTIONS} answers end")
    return 0 if min(endings.values()) >= NEEDED else 1


if __name__ == "__main__":
    sys.exit(main())
