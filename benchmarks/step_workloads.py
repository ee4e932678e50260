"""The three steps that `train_step.py` times, and the arithmetic that each cannot do without."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import shapes
import workload
from mesh_runs import write_records

NAMES = ("small", "large", "real")
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_ROWS = 8
_IGNORED = -100
# Trying settings on all of the large model's layers would take an hour.
_LARGE_TUNING_LAYERS = 2


@dataclass(frozen=True)
class Workload:
    """Every step takes the same rows."""

    name: str
    model: Path
    data: Path

    @property
    def rows(self) -> list[dict[str, list[int]]]:
        return [json.loads(line) for line in self.data.read_text().splitlines()]

    @property
    def tokens(self) -> int:
        return sum(len(row["input_ids"]) for row in self.rows)

    @property
    def config(self) -> dict[str, int]:
        return dict(json.loads((self.model / "config.json").read_text()))

    @property
    def tuning_layers(self) -> int:
        layers = self.config["num_hidden_layers"]
        return min(layers, _LARGE_TUNING_LAYERS) if self.name == "large" else layers

    def necessary_flops(self) -> float:
        """Of the matmuls in a step of a Llama. docs/guide/profiling.md explains it."""
        config, rank = self.config, workload.LORA_RANK
        width, inner = config["hidden_size"], config["intermediate_size"]
        layers = config["num_hidden_layers"]
        key_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
        before_attention = [(width, width), (width, key_width), (width, key_width)]
        after_attention = [(width, width), (width, inner), (width, inner), (inner, width)]

        def per_token(linears: list[tuple[int, int]]) -> int:
            return sum(
                4 * rows * columns + 6 * rank * (rows + columns) for rows, columns in linears
            )

        # The embedding is frozen, so the first layer's input needs no gradient.
        unneeded = sum(2 * rows * (columns + rank) for rows, columns in before_attention)
        flops = 0
        for row in self.rows:
            length = len(row["input_ids"])
            labels = row.get("labels", row["input_ids"])[1:]
            supervised = [place for place, label in enumerate(labels) if label != _IGNORED]
            flops += length * (layers * per_token(before_attention) - unneeded)
            flops += (length * (layers - 1) + len(supervised)) * per_token(after_attention)
            pairs = (layers - 1) * length * (length + 1) // 2 + sum(p + 1 for p in supervised)
            flops += 12 * width * pairs + 4 * width * config["vocab_size"] * len(supervised)
        return flops


def prepare(name: str, folder: Path, real_data: Path | None, layers: int | None) -> Workload:
    """Writes what `folder` lacks."""
    data = folder / f"{name}.jsonl"
    if name == "real":
        from huggingface_hub import snapshot_download

        assert real_data is not None
        model = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "*.safetensors"]))
        write_records(data, _draw_real_rows(real_data, model))
        return Workload(name, model, data)

    is_small = name == "small"
    config = dict(shapes.SMOLLM2_135M if is_small else shapes.LLAMA_1B)
    config["num_hidden_layers"] = layers or config["num_hidden_layers"]
    model = folder / f"{name}-{config['num_hidden_layers']}-layers"
    if not model.exists():
        shapes.write_model(config, model)
    shapes.write_rows(data, *((workload.ROWS, workload.ROW_TOKENS) if is_small else (1, 2048)))
    return Workload(name, model, data)


def _draw_real_rows(path: Path, model: Path) -> list[dict[str, list[int]]]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    rows = []
    for line in random.Random(0).sample(path.read_text().splitlines(), REAL_ROWS):
        record = json.loads(line)
        prompt = tokenizer.encode(record["prompt"])
        answer = [*tokenizer.encode(record["completion"]), tokenizer.eos_token_id]
        rows.append({"input_ids": prompt + answer, "labels": [_IGNORED] * len(prompt) + answer})
    return rows
