"""Models with convolutions and recurrences match Transformers, run there a sequence at a time."""

import json
import re
import shutil
from collections import Counter
from dataclasses import asdict, replace

import pytest
from cases import WAYS
from graft import export, run_passes
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.data import IGNORED, Row
from hybrids import HYBRIDS, OTHER_HYBRIDS, QWEN3_5
from matching import have_same_bits
from peft import PeftModel
from recipes import Model, Recipe, random_row
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

# A chunk has 64 tokens.
ROWS = tuple(
    random_row(length, prompt=length // 3 * (index % 2))
    for index, length in enumerate((150, 5, 64, 65, 2, 129, 33, 63, 200))
)
MORE_WAYS = {
    "full-tp2-pp2": {"targets": None, "tp": 2, "pp": 2},
    "nf4-tp3": {"quant": "nf4", "tp": 3},
    "recomputed-offloaded": {"gradient_checkpointing": True, "offload": "all"},
    "full-zero3": {"targets": None, "dp": 2, "zero": 3, "gradient_checkpointing": True},
    "bf16": {"dtype": "bfloat16"},
}


def recipe_of(model, **settings):
    # PEFT refuses `all-linear` where it has `out_proj` in its way.
    if json.loads(model.config)["model_type"] in ("nemotron_h", "mamba2", "falcon_h1"):
        settings = {"targets": r".*\.(?!out_)\w+_proj"} | settings
    return Recipe(model, ROWS, **{"max_steps": 3, "is_padded": False} | settings)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", HYBRIDS)
def test_hybrid(lab, name, way):
    lab.assert_matches_oracle(recipe_of(HYBRIDS[name], **WAYS[way]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", MORE_WAYS)
@pytest.mark.parametrize("name", HYBRIDS)
def test_hybrid_in_more_ways(lab, name, way):
    lab.assert_matches_oracle(recipe_of(HYBRIDS[name], **MORE_WAYS[way]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", OTHER_HYBRIDS)
def test_other_hybrid(lab, name, way):
    lab.assert_matches_oracle(recipe_of(OTHER_HYBRIDS[name], **WAYS[way]))


@pytest.mark.parametrize(
    "name", ["qwen3.5", pytest.param("granite4", marks=pytest.mark.exhaustive)]
)
def test_hybrid_on_an_emulated_gpu(lab, emulated_gpus, name):
    recipe = recipe_of(HYBRIDS[name], targets=None, device="cuda", max_steps=1)
    lab.assert_matches_oracle(replace(recipe, rows=(random_row(70), random_row(5))))


@pytest.mark.parametrize("name", HYBRIDS)
def test_the_tokens_of_one_row_change_no_bit_of_another(lab, graft, jsonl, name):
    """The neighbours come before and after, and their one label meets only their first token."""
    row = random_row(130)

    def loss_between(seed):
        rows = [row]
        for length in (141, 70):
            ids = (3, 4, *random_row(length, seed=seed).input_ids)
            rows.append(Row(ids, (IGNORED, 4, *(IGNORED,) * length)))
        data = jsonl(*map(asdict, (rows[1], rows[0], rows[2])))
        files = ("--model", lab.model_dir(HYBRIDS[name]), "--data", data)
        options = ("--micro-batch-tokens", 512, "--dtype", "float32", "--json")
        (result,) = graft("eval", *files, *options).json_lines()
        return result["loss"], rows

    (first, rows), (second, others) = loss_between(0), loss_between(1)
    assert rows != others
    assert first == second
    runs = (
        lab.graft(replace(recipe_of(HYBRIDS[name]), rows=tuple(it), micro_batch_tokens=512))
        for it in (rows, others)
    )
    assert have_same_bits(*runs)


def test_every_layer_of_qwen3_5_is_raised(lab):
    ops = Counter(
        re.findall(r"= graft\.(\w+)", run_passes(export(lab.model_dir(QWEN3_5)), "--graft-raise"))
    )
    assert (ops["causal_conv"], ops["linear_attention"], ops["attention"]) == (2, 2, 1)
    assert ops["gated"] == 3 + 3
    assert ops["mean"] == ops["transpose"] == ops["concat"] == 0


@pytest.mark.parametrize("name", ["qwen3.5", "lfm2", "nemotron-h"])
def test_tensor_parallelism_moves_nothing_inside_a_recurrent_layer(lab, name):
    """Only the residual stream is exchanged, which is as wide as the model."""
    graph = export(lab.model_dir(HYBRIDS[name]))
    passes = ("--graft-raise", "--graft-autodiff", "--graft-partition=tp=2")
    moved = re.findall(
        r"graft\.reshard \S+ : \(?tensor<\?x([\dx]+)xf32", run_passes(graph, *passes)
    )
    assert "64" in moved
    assert set(moved) <= {"64", "131"}


def test_the_default_adapter_of_nemotron_h_loads_in_peft(lab, graft, jsonl, tmp_path):
    folder = lab.model_dir(HYBRIDS["nemotron-h"])
    train = ("train", "--model", folder, "--data", jsonl(asdict(ROWS[1])), "--max-steps", 1)
    assert graft(*train, "--output-dir", tmp_path / "all").status == 0
    adapted = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(folder), tmp_path / "all"
    )
    assert "in_proj" in adapted.peft_config["default"].target_modules

    named = graft(*train, "--output-dir", tmp_path / "named", "--lora-target-modules", "out_proj")
    assert named.is_refusal("PEFT would not load", "mixer.out_proj")


def test_an_adapter_with_the_names_of_the_models_files(lab, graft, jsonl, tmp_path):
    recipe = recipe_of(HYBRIDS["nemotron-h"])
    adapter = lab.adapter_of(recipe)
    older = shutil.copytree(adapter, tmp_path / "older")
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    renamed = {
        key.replace(".model.layers.", ".backbone.layers."): it for key, it in tensors.items()
    }
    save_file(renamed, older / ADAPTER_WEIGHTS)
    files = ("--model", lab.model_dir(recipe.model), "--data", jsonl(asdict(ROWS[1])), "--json")
    first, second = (graft("eval", *files, "--adapter", it).json_lines() for it in (adapter, older))
    assert renamed.keys().isdisjoint(tensors)
    assert first[0]["loss"] == second[0]["loss"]


def test_a_decay_for_each_channel_is_refused(graft, tmp_path):
    (tmp_path / "config.json").write_text(Model.of("mamba").config)
    result = graft("export", "--model", tmp_path, "-o", tmp_path / "model.mlir")
    assert result.is_refusal("layers.0.mixer", "Mamba 1", "a decay for each channel")
