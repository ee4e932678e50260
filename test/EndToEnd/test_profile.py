"""`graft train --profile` counts the necessary work, and changes no result."""

import json
import re
from dataclasses import asdict

import pytest
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.output.ownership import TRACE
from recipes import LLAMA, VOCABULARY, random_row

LENGTHS, PROMPTS = (37, 5, 70), (12, 1, 30)
ROWS = [random_row(length, prompt=prompt) for length, prompt in zip(LENGTHS, PROMPTS, strict=True)]
RANK = 4


@pytest.fixture
def train(graft, lab, jsonl, tmp_path):
    def run(*options):
        files = ("--model", lab.model_dir(LLAMA), "--data", jsonl(*map(asdict, ROWS)))
        settings = ("--dtype", "float32", "--lora-r", RANK, "--max-steps", 2, "--threads", 1)
        output = ("--output-dir", tmp_path / "out", "--overwrite-output-dir")
        result = graft("train", *files, *settings, *output, *options)
        assert result.status == 0, result.err
        return result

    return run


@pytest.fixture
def events(tmp_path):
    return lambda: json.loads((tmp_path / "out" / TRACE).read_text())["traceEvents"]


def flops_a_step(events):
    return sum(event["args"].get("flops", 0) for event in events) / 2


def necessary_flops():
    """From the model's sizes alone, with every token in every layer."""
    width, keys, wide, layers = 64, 32, 272, 2
    tokens = sum(LENGTHS)
    first = [(width, width), (width, keys), (width, keys)]
    linears = [*first, (width, width), (width, wide), (width, wide), (wide, width)]
    # A frozen weight is in two products and an adapter in three, but the embedding has no gradient.
    elements = layers * sum(2 * n * m + 3 * RANK * (n + m) for n, m in linears)
    elements -= sum(n * m + RANK * n for n, m in first)
    attention = layers * 6 * width * sum(length * (length + 1) // 2 for length in LENGTHS)
    loss = 2 * VOCABULARY * width * (tokens - sum(PROMPTS))
    return 2 * (elements * tokens + attention + loss)


@pytest.mark.parametrize(
    "options",
    [
        ("--no-fuse-products", "--micro-batch-tokens", 70),
        ("--quant", "nf4"),
        ("--gradient-checkpointing", "--feed-forward-tile", 32, "--offload", "all"),
    ],
    ids=["unfused", "rebuilt", "recomputed"],
)
def test_only_necessary_flops_count(train, events, options):
    result = train("--profile", "--no-prune-tokens", *options)
    assert flops_a_step(events()) == necessary_flops()

    rate = float(re.search(r"The limit is ([\d.]+) GFLOP/s", result.err)[1])
    line = re.search(r"([\d.]+) +100.0% +([\d.]+) +([\d.]+)%  whole step", result.err)
    milliseconds, gigaflops, percent = map(float, line.groups())
    assert gigaflops == round(necessary_flops() / 1e9, 3)
    # As closely as the printed digits allow.
    share = necessary_flops() / (rate * 1e9) / (milliseconds / 1e3)
    assert percent == pytest.approx(100 * share, rel=0.02, abs=0.06)


def test_profiling_changes_no_bit_and_leaves_no_stale_trace(train, events, tmp_path):
    result = train("--profile", "--lora-dropout", 0.2)
    profiled = (tmp_path / "out" / ADAPTER_WEIGHTS).read_bytes()
    assert " model.layers.*.mlp\n" in result.err
    # The last layer skips the tokens without a label.
    assert 0 < flops_a_step(events()) < necessary_flops()

    assert "whole step" not in train("--lora-dropout", 0.2).err
    assert (tmp_path / "out" / ADAPTER_WEIGHTS).read_bytes() == profiled
    assert not (tmp_path / "out" / TRACE).exists()


def test_a_mesh_has_a_process_for_each_rank(train, events):
    result = train("--profile", "--no-prune-tokens", "--pp", 2, "--dp", 2)
    names = {event["pid"]: event["args"]["name"] for event in events() if event["ph"] == "M"}
    assert [names[pid].partition(" (")[0] for pid in range(1, 5)] == [f"rank {n}" for n in range(4)]
    assert {event["pid"] for event in events() if event.get("cat") == "instruction"} == set(names)
    assert flops_a_step(events()) == necessary_flops()
    assert result.err.count("whole step") == 2
