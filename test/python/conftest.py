import json
import subprocess
from pathlib import Path

import pytest
from graft.support.processes import find_tool
from tiny_tokenizer import VOCABULARY, write_tokenizer


@pytest.fixture
def config_only(tmp_path):
    """A model folder with neither weights nor tokenizer."""
    folder = tmp_path / "model"
    folder.mkdir()
    config = {"model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": 256}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny random model with a tokenizer. Tests that damage it must copy it first."""
    from transformers import LlamaConfig

    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=128,
        initializer_range=0.1,
    )
    return write_tokenizer(_save_model(config, tmp_path_factory.mktemp("llama")))


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """A tiny random model without a tokenizer."""
    from transformers import GPT2Config

    config = GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=64,
        n_layer=2,
        n_head=4,
        n_positions=128,
        bos_token_id=0,
        eos_token_id=1,
    )
    return _save_model(config, tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def frozen_program(tmp_path_factory):
    """Today's program of the first form of exported IR, as the frozen runs were made with."""
    graph = Path(__file__).parent / "frozen" / "export-v1" / "model.mlir"
    folder = tmp_path_factory.mktemp("frozen")
    step, program = folder / "step.mlir", folder / "program.json"
    pipeline = "--graft-train-pipeline=lora-r=6 lora-alpha=9 quant=nf4 token-capacity=32"
    for tool, *arguments in (
        ("graft-opt", graph, pipeline, "-o", step),
        ("graft-translate", "--graft-to-program", step, "-o", program),
    ):
        subprocess.run([find_tool(tool), *arguments], check=True)
    return program


def _save_model(config, folder):
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
