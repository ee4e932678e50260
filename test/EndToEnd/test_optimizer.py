"""Schedules, weight decay, clipping, and steps that must be skipped."""

import shutil
from dataclasses import asdict, replace

import pytest
import torch
from graft.data import Row
from graft_runs import read_metrics
from matching import TOLERANCES, errors
from recipes import GPT2, LLAMA, ROWS, VOCABULARY, Recipe
from safetensors.torch import load_file, save_file

SETTINGS = {
    "linear": {"lr_scheduler_type": "linear"},
    "linear-warm-up": {"lr_scheduler_type": "linear", "warmup_steps": 2},
    "cosine-warm-up": {"lr_scheduler_type": "cosine", "warmup_steps": 1},
    "constant-warm-up": {"warmup_steps": 3},
    "weight-decay": {"weight_decay": 2.0},
    "no-clipping": {"max_grad_norm": 0.0},
    # Adam undoes a common factor, until the gradients are as small as its epsilon.
    "hard-clipping": {"max_grad_norm": 1e-6},
}


@pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)
def test_setting(lab, options):
    recipe = Recipe(LLAMA, **options)
    lab.assert_matches_oracle(recipe)
    effect = errors(lab.oracle(recipe), lab.oracle(Recipe(LLAMA)))
    assert effect["weight_change"] > 2 * TOLERANCES["weight_change"]


@pytest.mark.parametrize("model", [LLAMA, GPT2], ids=["rms-norms", "layer-norms-and-biases"])
def test_norms_and_biases_do_not_decay(lab, model):
    lab.assert_matches_oracle(Recipe(model, targets=None, **SETTINGS["weight-decay"]))


def test_an_epoch_ends_with_a_short_step(lab):
    lab.assert_matches_oracle(Recipe(LLAMA, rows=ROWS[:7]))


POISONED_ROW = Row((5, VOCABULARY - 1, 7, 8), (5, 6, 7, 8))


@pytest.fixture
def poisoned_model(lab, tmp_path):
    """Only the token in `POISONED_ROW` has an infinite embedding."""
    folder = shutil.copytree(lab.model_dir(LLAMA), tmp_path / "model")
    tensors = load_file(lab.model_dir(LLAMA) / "model.safetensors")
    tensors["model.embed_tokens.weight"][VOCABULARY - 1] = torch.inf
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_non_finite_step_is_logged_and_leaves_no_trace(lab, poisoned_model, dtype):
    clean = Recipe(LLAMA, rows=ROWS[:3], global_batch_size=1, max_steps=3, dtype=dtype)
    recipe = replace(clean, rows=(ROWS[0], POISONED_ROW, *ROWS[1:3]), max_steps=4)
    run = lab.graft_again(recipe, model_dir=poisoned_model)
    assert [step.get("skipped", False) for step in run.steps] == [False, True, False, False]
    assert run.steps[1]["grad_norm"] is None
    torch.testing.assert_close(run.weight_changes, lab.graft(clean).weight_changes, rtol=0, atol=0)


def test_three_non_finite_steps_in_a_row_fail_the_run(graft, jsonl, poisoned_model, tmp_path):
    output = tmp_path / "output"
    files = ("--model", poisoned_model, "--data", jsonl(asdict(POISONED_ROW)))
    result = graft("train", *files, "--output-dir", output, "--max-steps", 10)
    assert result.is_refusal("model.embed_tokens.weight", "not finite")
    assert [step["skipped"] for step in read_metrics(output)] == [True] * 3
    assert not (output / "adapter_model.safetensors").exists()
