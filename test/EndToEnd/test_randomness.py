"""Dropout and repeatability. PyTorch draws other masks, so Graft is held against itself."""

import shutil
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft_runs import read_metrics
from matching import TOLERANCES, assert_matches, errors
from recipes import GPT2, LLAMA, ROWS, Recipe
from safetensors.torch import load_file, save_file

DROPOUT = {
    "adapters": Recipe(LLAMA, disable_dropout=False, lora_dropout=0.5),
    "attention": Recipe(LLAMA.having(attention_dropout=0.5), disable_dropout=False),
    "everywhere": Recipe(GPT2, disable_dropout=False, lora_dropout=0.2),
}

each_dropout = pytest.mark.parametrize("recipe", DROPOUT.values(), ids=DROPOUT)


@each_dropout
@pytest.mark.parametrize(
    "options",
    [{"gradient_checkpointing": True}, {"micro_batch_tokens": 90}, {"threads": 1}],
    ids=["recomputed", "repacked", "one-thread"],
)
def test_masks_do_not_depend_on_how_a_step_is_computed(lab, recipe, options):
    assert_matches(lab.graft(replace(recipe, **options)), lab.graft(recipe))


@each_dropout
def test_masks_depend_on_the_seed_and_the_step(lab, recipe):
    reseeded = errors(lab.graft(replace(recipe, seed=1)), lab.graft(recipe))
    assert reseeded["gradient"] > 100 * TOLERANCES["gradient"]
    standing_still = replace(recipe, rows=ROWS[:3], learning_rate=1e-30)
    assert len(lab.graft(standing_still).column("loss").unique()) == recipe.max_steps


@each_dropout
def test_gradients_under_dropout_agree_with_finite_differences(lab, recipe, tmp_path):
    recipe = replace(recipe, max_steps=1)
    run = lab.graft(recipe)
    norm = run.steps[0]["grad_norm"]
    original = lab.adapter_dir(recipe.model, recipe.targets)

    def loss_along_gradient(distance):
        folder = shutil.copytree(original, tmp_path / str(distance))
        tensors = load_file(original / ADAPTER_WEIGHTS)
        for name, gradient in run.first_gradients.items():
            tensors[f"base_model.model.{name}"] += distance / norm * gradient
        save_file(tensors, folder / ADAPTER_WEIGHTS)
        return lab.graft_again(recipe, adapter_dir=folder).steps[0]["loss"]

    distance = 2e-3
    slope = (loss_along_gradient(distance) - loss_along_gradient(-distance)) / (2 * distance)
    assert slope == pytest.approx(norm, rel=TOLERANCES["grad_norm"])


def test_evaluation_has_no_dropout(lab, graft, jsonl, tmp_path):
    model, output = lab.model_dir(GPT2), tmp_path / "output"
    data = jsonl(*map(asdict, ROWS))
    common = ("--model", model, "--data", data, "--dtype", "float32")
    adapter = ("--init-adapter", lab.adapter_dir(GPT2, "all-linear"), "--lora-dropout", 0.5)
    result = graft("train", *common, *adapter, "--eval-data", data, "--output-dir", output)
    assert result.status == 0, result.err

    with torch.no_grad():
        loss = oracle.mean_loss(oracle.load(Recipe(GPT2), model, output, {}), ROWS).item()
    expected = pytest.approx(loss, rel=TOLERANCES["loss"])
    assert read_metrics(output)[-1]["eval_loss"] == expected
    assert graft("eval", *common, "--adapter", output, "--json").json_lines()[0]["loss"] == expected


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_same_command_gives_the_same_bits(lab, graft, jsonl, tmp_path, dtype):
    def adapter(name, seed):
        files = ("--model", lab.model_dir(GPT2), "--data", jsonl(*map(asdict, ROWS)))
        options = ("--quant", "nf4", "--lora-dropout", 0.1, "--dtype", dtype, "--seed", seed)
        result = graft("train", *files, *options, "--max-steps", 4, "--output-dir", tmp_path / name)
        assert result.status == 0, result.err
        return (tmp_path / name / ADAPTER_WEIGHTS).read_bytes()

    assert adapter("first", seed=7) == adapter("second", seed=7) != adapter("third", seed=8)
