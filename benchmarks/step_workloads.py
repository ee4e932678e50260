"""The steps that `train_step.py` times, and the arithmetic that each cannot do without."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapes
import workload
from mesh_runs import write_records

NAMES = ("small", "large", "hybrid", "experts", "real")
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_ROWS = 8
_IGNORED = -100
# Trying settings on all layers of these would take an hour. The hybrid repeats after four.
_TUNING_LAYERS = {"large": 2, "hybrid": 4, "experts": 1}
# Each model's shape, and the rows of a step with their length.
_RANDOM = {
    "small": (shapes.SMOLLM2_135M, workload.ROWS, workload.ROW_TOKENS),
    "large": (shapes.LLAMA_1B, 1, 2048),
    "hybrid": (shapes.QWEN3_5_800M, 1, 1024),
    # The peer holds each layer's experts several times over, and unquantized.
    "experts": ({**shapes.OLMOE_7B, "num_hidden_layers": 3}, 1, 2048),
}

# The inputs and the outputs of each linear.
_Linears = list[tuple[int, int]]


@dataclass(frozen=True)
class _Mixer:
    before: _Linears
    # The features that the output projection takes.
    width: int
    # In both passes: for each token, and for each key that it sees.
    flops_per_token: int = 0
    flops_per_pair: int = 0


def _mixer_of(config: dict[str, Any], layer_type: str) -> _Mixer:
    width = config["hidden_size"]
    if layer_type == "linear_attention":
        heads, key_size = config["linear_num_value_heads"], config["linear_key_head_dim"]
        keys = config["linear_num_key_heads"] * key_size
        values = heads * config["linear_value_head_dim"]
        outputs = (2 * keys + values, values, heads, heads)
        # Token by token, the state is read twice and written once. Chunks only add to that.
        return _Mixer([(width, it) for it in outputs], values, 18 * key_size * values)
    size = config.get("head_dim") or width // config["num_attention_heads"]
    queries, keys = (size * config[f"num_{it}_heads"] for it in ("attention", "key_value"))
    # Qwen3.5 projects a gate beside each query.
    gates = queries if "linear_num_key_heads" in config else 0
    return _Mixer([(width, it) for it in (queries + gates, keys, keys)], queries, 0, 12 * queries)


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
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.model / "config.json").read_text()))

    @property
    def has_experts(self) -> bool:
        return "num_experts" in self.config

    @property
    def tuning_layers(self) -> int:
        layers: int = self.config["num_hidden_layers"]
        return min(layers, _TUNING_LAYERS.get(self.name, layers))

    def necessary_flops(self) -> float:
        """Of the matmuls in a step. docs/guide/profiling.md explains it."""
        config, rank = self.config, workload.LORA_RANK
        width, inner = config["hidden_size"], config["intermediate_size"]
        layer_types = config.get("layer_types") or ["full_attention"] * config["num_hidden_layers"]
        mixers = [_mixer_of(config, layer_type) for layer_type in layer_types]

        def per_token(linears: _Linears) -> int:
            return sum(
                4 * rows * columns + 6 * rank * (rows + columns) for rows, columns in linears
            )

        feed_forward = per_token([(width, inner), (width, inner), (inner, width)])
        if self.has_experts:
            expert = per_token([(width, 2 * inner), (inner, width)])
            router = 4 * width * config["num_experts"]
            feed_forward = config["num_experts_per_tok"] * expert + router

        # The embedding is frozen, so the first layer's input needs no gradient.
        unneeded = sum(2 * rows * (columns + rank) for rows, columns in mixers[0].before)
        flops = 0
        for row in self.rows:
            length = len(row["input_ids"])
            labels = row.get("labels", row["input_ids"])[1:]
            supervised = [place for place, label in enumerate(labels) if label != _IGNORED]
            for layer, mixer in enumerate(mixers, 1):
                needed = supervised if layer == len(mixers) else range(length)
                flops += length * (per_token(mixer.before) + mixer.flops_per_token)
                flops += len(needed) * (per_token([(mixer.width, width)]) + feed_forward)
                flops += mixer.flops_per_pair * sum(place + 1 for place in needed)
            flops += 4 * width * config["vocab_size"] * len(supervised) - length * unneeded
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

    shape, rows, tokens = _RANDOM[name]
    config = dict(shape)
    config["num_hidden_layers"] = layers or config["num_hidden_layers"]
    model = folder / f"{name}-{config['num_hidden_layers']}-layers"
    if not model.exists():
        shapes.write_model(config, model)
    shapes.write_rows(data, rows, tokens)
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
