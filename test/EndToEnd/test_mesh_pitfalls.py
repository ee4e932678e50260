"""Faults that other trainers have had on meshes."""

import json
import shutil
import warnings
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.data import Row
from graft.model.weights import MODEL_WEIGHTS
from graft_runs import read_metrics
from matching import TOLERANCES, assert_matches, have_same_bits
from recipes import LLAMA, ROWS, VOCABULARY, Recipe, random_row
from safetensors.torch import load_file, save_file


@pytest.fixture
def files(lab, jsonl):
    data = jsonl(*map(asdict, ROWS))
    return ("--model", lab.model_dir(LLAMA), "--data", data, "--dtype", "float32")


@pytest.fixture
def train(graft, files, tmp_path):
    def run(*options, name="output"):
        steps = ("--max-steps", 3, "--learning-rate", 1e-2)
        result = graft("train", *files, *steps, *options, "--output-dir", tmp_path / name)
        assert result.status == 0, result.err
        return tmp_path / name

    return run


def test_ranks_weigh_tokens_and_not_rows(lab):
    lab.assert_matches_oracle(Recipe(LLAMA, rows=(random_row(3), random_row(31)), dp=2))


def test_fewer_rows_than_ranks_and_fewer_tokens_than_ranks(lab):
    # The longer row comes first: in a row of two, queries and keys have no gradient to compare.
    recipe = Recipe(LLAMA, rows=(random_row(3), random_row(2)), global_batch_size=1)
    lab.assert_matches_oracle(replace(recipe, tp=4, dp=2, zero=3))


@pytest.mark.parametrize("fuse_loss", [True, False])
def test_labels_on_the_edge_of_a_vocabulary_shard(lab, fuse_loss):
    ids = (0, *range(46, 66), 100, 99, 0, 100)
    model = LLAMA.having(vocab_size=101)
    recipe = Recipe(model, rows=(Row(ids, ids),), targets=None, fuse_loss=fuse_loss, tp=2)
    lab.assert_matches_oracle(recipe)


def test_a_cut_inside_a_quantized_block_changes_no_weight(lab):
    """Scales of a shard's own would move the loss by far more than rounding does."""
    model = LLAMA.having(
        hidden_size=15, intermediate_size=13, num_attention_heads=3, num_key_value_heads=1
    )
    recipe = Recipe(model.having(head_dim=10), quant="nf4")
    whole, cut = lab.graft(recipe), lab.graft(replace(recipe, tp=3, dp=2, zero=3))
    assert_matches(cut, whole)
    assert cut.steps[0]["loss"] == pytest.approx(whole.steps[0]["loss"], rel=1e-6)


def test_replicated_adapter_factors_do_not_drift(graft, files, train):
    """They start with B at zero. The run evaluates each rank's own copy, and saves only one."""
    options = ("--lora-target-modules", "q_proj,down_proj", "--eval-data", files[3])
    whole, split = train(*options, name="whole"), train(*options, "--tp", 2, name="split")
    (saved,) = graft("eval", *files, "--adapter", split, "--tp", 2, "--json").json_lines()
    assert read_metrics(split)[-1]["eval_loss"] == saved["loss"]

    for expected, actual in zip(read_metrics(whole), read_metrics(split), strict=True):
        assert actual["grad_norm"] == pytest.approx(expected["grad_norm"], TOLERANCES["grad_norm"])
    expected = read_metrics(whole)[-1]["eval_loss"]
    assert saved["loss"] == pytest.approx(expected, rel=TOLERANCES["loss"])


def test_peft_loads_an_adapter_that_zero_3_had_sharded(lab, graft, files, train):
    mesh = ("--dp", 2, "--zero", 3)
    output = train(*mesh)
    tensors = load_file(output / ADAPTER_WEIGHTS)
    assert len(tensors) == 28
    assert all(tensor.any(dim=1).all() for tensor in tensors.values())

    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", ".*missing adapter keys")
        network = oracle.load(Recipe(LLAMA), lab.model_dir(LLAMA), output, {})
        expected = oracle.mean_loss(network, ROWS).item()
    command = ("eval", *files, "--adapter", output, *mesh, "--pp", 2, "--json")
    (result,) = graft(*command).json_lines()
    assert result["loss"] == pytest.approx(expected, rel=TOLERANCES["loss"])
    assert result["supervised_tokens"] == sum(row.supervised_tokens for row in ROWS)


def test_all_ranks_skip_a_step_that_is_not_finite_on_one(lab, tmp_path):
    model_dir = shutil.copytree(lab.model_dir(LLAMA), tmp_path / "model")
    tensors = load_file(lab.model_dir(LLAMA) / MODEL_WEIGHTS)
    tensors["model.embed_tokens.weight"][VOCABULARY - 1] = torch.inf
    save_file(tensors, model_dir / MODEL_WEIGHTS)
    poisoned_row = Row((5, VOCABULARY - 1, 7, 8), (5, 6, 7, 8))

    clean = Recipe(LLAMA, rows=ROWS[:4], global_batch_size=2, max_steps=2, dtype="bfloat16")
    clean = replace(clean, pp=2, dp=2, zero=2, micro_batch_tokens=70)
    recipe = replace(clean, rows=(*ROWS[:2], ROWS[4], poisoned_row, *ROWS[2:4]), max_steps=3)
    run = lab.graft_again(recipe, model_dir=model_dir)
    assert [step.get("skipped", False) for step in run.steps] == [False, True, False]
    torch.testing.assert_close(run.weight_changes, lab.graft(clean).weight_changes, rtol=0, atol=0)


def test_the_same_mesh_gives_the_same_bits(lab):
    recipe = Recipe(LLAMA, tp=2, dp=3, zero=2, disable_dropout=False, lora_dropout=0.1)
    assert have_same_bits(lab.graft_again(recipe), lab.graft_again(recipe))


def test_each_rank_keeps_only_its_part(graft, files):
    def state_bytes(*mesh):
        result = graft("compile", *files, "--full-finetune", *mesh)
        assert result.status == 0, result.err
        program = json.loads(result.out)
        return max(rank["state_bytes"] for rank in program.get("ranks", [program]))

    whole = state_bytes()
    for mesh in (("--tp", 2), ("--pp", 2), ("--dp", 2, "--zero", 3)):
        assert state_bytes(*mesh) < 0.6 * whole
