"""The shapes of published models, as configs. Weights, where a benchmark needs them, are random."""

import json
import random
from collections.abc import Mapping
from pathlib import Path

from mesh_runs import write_records

Config = Mapping[str, object]


def _llama(width: int, inner: int, layers: int, heads: int, **others: object) -> Config:
    return {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
        "dtype": "bfloat16",
        **others,
    }


SMOLLM2_135M = _llama(
    576, 1536, 30, 9, num_key_value_heads=3, vocab_size=49152, tie_word_embeddings=True
)
LLAMA_1B = _llama(2048, 8192, 16, 32, tie_word_embeddings=True)
LLAMA_8B = _llama(4096, 14336, 32, 32)
LLAMA_70B = _llama(8192, 28672, 80, 64)
LLAMA_405B = _llama(16384, 53248, 126, 128)
QWEN3_600M = _llama(
    1024,
    3072,
    28,
    16,
    model_type="qwen3",
    head_dim=128,
    vocab_size=151936,
    tie_word_embeddings=True,
)
QWEN3_5_800M = _llama(
    1024,
    3584,
    24,
    8,
    model_type="qwen3_5_text",
    num_key_value_heads=2,
    head_dim=256,
    linear_num_key_heads=16,
    linear_num_value_heads=16,
    linear_key_head_dim=128,
    linear_value_head_dim=128,
    vocab_size=248320,
    tie_word_embeddings=True,
)
OLMOE_7B = _llama(
    2048,
    1024,
    16,
    16,
    model_type="olmoe",
    num_key_value_heads=16,
    num_experts=64,
    num_experts_per_tok=8,
    vocab_size=50304,
    max_position_embeddings=4096,
)
GPT_OSS_20B: Config = {
    "model_type": "gpt_oss",
    "num_hidden_layers": 24,
    "num_local_experts": 32,
    "dtype": "bfloat16",
}
DEEPSEEK_V3: Config = {"model_type": "deepseek_v3", "dtype": "bfloat16"}
GPT2: Config = {"model_type": "gpt2", "dtype": "float32"}
GPT3_2700M: Config = {**GPT2, "n_embd": 2560, "n_head": 32, "n_layer": 32, "n_positions": 2048}


def write_config(config: Config, folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_model(config: Config, folder: Path) -> Path:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, logging

    logging.disable_progress_bar()
    torch.manual_seed(0)
    loaded = AutoConfig.from_pretrained(write_config(config, folder))
    AutoModelForCausalLM.from_config(loaded, dtype=loaded.dtype).save_pretrained(folder)
    return folder


def write_rows(path: Path, rows: int, tokens: int) -> Path:
    """Their ids suit every shape here."""
    generator = random.Random(0)
    write_records(
        path, [{"input_ids": generator.choices(range(49152), k=tokens)} for _ in range(rows)]
    )
    return path
