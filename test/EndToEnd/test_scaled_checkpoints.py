"""Checkpoints in MXFP4 and block-scaled FP8 train as they are stored."""

import json
import shutil
from dataclasses import asdict, replace
from functools import cache

import oracle
import pytest
import torch
from cases import some, some_values
from experts import MIXTURES, with_adapted_experts
from graft import api
from matching import assert_matches
from peft import PeftModel
from quantized_files import load_tensors
from recipes import LLAMA, ODD_SIZES, QWEN3, ROWS, Recipe
from safetensors.torch import save_file
from scaled_files import decoded_tensors, write_copy, write_fp8, write_fused_fp8, write_mxfp4
from tiny_models import load_model

UP = "model.layers.0.mlp.up_proj.weight"
SCALES = f"{UP}_scale_inv"
WHOLE_TILES = QWEN3.having(hidden_size=256, intermediate_size=384, head_dim=64)
GPT_OSS = MIXTURES["gpt-oss"].having(intermediate_size=96)
CHECKPOINTS = {
    "whole-tiles": (WHOLE_TILES, write_fp8, {}),
    "cut-tiles": (LLAMA, write_fp8, {"scale_type": "bfloat16", "kept": r"1\.mlp|k_proj"}),
    "odd-sizes": (ODD_SIZES, write_fp8, {"tile": (4, 8), "scale_type": "e8m0"}),
    "mxfp8": (LLAMA, write_fp8, {"tile": (1, 32), "scale_type": "bytes"}),
    "one-scale": (LLAMA, write_fp8, {"tile": None}),
    "gpt-oss": (GPT_OSS, write_mxfp4, {}),
    "gpt-oss-in-part": (GPT_OSS, write_mxfp4, {"kept": r"layers\.1\."}),
    # Its experts' 40 rows end inside a tile, where those of the next projection start.
    "deepseek-v3": (MIXTURES["deepseek-v3"], write_fp8, {"tile": (16, 32)}),
    "experts-in-whole-tiles": (MIXTURES["qwen3-moe"], write_fp8, {"tile": (8, 8)}),
    "renamed-experts": (MIXTURES["mixtral"], write_fp8, {"tile": (16, 16), "kept": r"1\.block"}),
    "fused-experts": (MIXTURES["qwen3-moe"], write_fused_fp8, {"tile": (32, 16)}),
}


@pytest.fixture(scope="module")
def stored(lab, tmp_path_factory):
    """A case's folder, and its recipe."""

    @cache
    def write(case):
        model, writer, settings = CHECKPOINTS[case]
        folder = writer(lab.model_dir(model), tmp_path_factory.mktemp("scaled"), **settings)
        make_recipe = with_adapted_experts if "experts" in model.config else Recipe
        return folder, make_recipe(model, max_steps=3)

    return write


@pytest.fixture
def evaluate(graft, jsonl):
    data = jsonl(*map(asdict, ROWS))
    return lambda model, *options: graft(
        "eval", "--model", model, "--data", data, "--dtype", "float32", "--json", *options
    )


def load(folder, adapter=None):
    """Without a GPU, Transformers decodes a checkpoint as it loads it."""
    network = load_model(folder, dtype=torch.float32, attn_implementation="eager", device_map="cpu")
    if adapter:
        network = PeftModel.from_pretrained(network, adapter, is_trainable=True)
    return oracle.without_dropout(network)


def test_training_matches_transformers_and_keeps_the_codes(lab, stored):
    folder, recipe = stored("whole-tiles")
    run = lab.graft_again(recipe, model_dir=folder)
    assert_matches(run, oracle.train(recipe, load(folder, lab.adapter_of(recipe))))
    tensors = load_tensors(folder)
    assert run.packed_weights.keys() == {key for key in tensors if f"{key}_scale_inv" in tensors}
    for name, buffer in run.packed_weights.items():
        codes = tensors[name].view(torch.uint8).flatten()
        scales = tensors[f"{name}_scale_inv"].repeat_interleave(128, dim=0).flatten()
        assert torch.equal(buffer, torch.cat([codes, scales.view(torch.uint8)]))


def test_gpt_oss_matches_transformers_and_keeps_the_codes(lab, stored):
    folder, recipe = stored("gpt-oss")
    run = lab.graft_again(recipe, model_dir=folder)
    assert_matches(run, oracle.train(recipe, load(folder, lab.adapter_of(recipe))))
    tensors = load_tensors(folder)
    assert {f"{name}_blocks" for name in run.packed_weights} == {
        k for k in tensors if "_blocks" in k
    }
    for name, buffer in run.packed_weights.items():
        parts = [tensors[f"{name}_{part}"].flatten() for part in ("blocks", "scales")]
        assert torch.equal(buffer, torch.cat(parts))


def test_the_rest_of_gpt_oss_takes_another_format(lab, stored, tmp_path):
    folder, recipe = stored("gpt-oss")
    recipe = replace(recipe, quant="nf4")
    run = lab.graft_again(recipe, model_dir=folder)
    plain = write_copy(folder, tmp_path, decoded_tensors(folder))
    without_experts = replace(recipe, quant_pattern="experts=none")
    reference = lab.graft_again(without_experts, model_dir=plain)
    assert_matches(run, reference)
    assert len(reference.packed_weights) == 8 and len(run.packed_weights) == 12
    for name, buffer in reference.packed_weights.items():
        assert torch.equal(run.packed_weights[name], buffer)


def test_experts_stored_apart_match_transformers(lab, stored):
    folder, recipe = stored("experts-in-whole-tiles")
    run = lab.graft_again(recipe, model_dir=folder)
    assert_matches(run, oracle.train(recipe, load(folder, lab.adapter_of(recipe))))
    assert sum("experts" in name for name in run.packed_weights) == 4


@pytest.mark.parametrize("case", some("cut-tiles", "odd-sizes", "deepseek-v3", of=CHECKPOINTS))
def test_training_matches_peft_on_the_decoded_values(lab, stored, tmp_path, case):
    folder, recipe = stored(case)
    network = load(write_copy(folder, tmp_path, decoded_tensors(folder)), lab.adapter_of(recipe))
    assert_matches(lab.graft_again(recipe, model_dir=folder), oracle.train(recipe, network))


@pytest.mark.parametrize("case", CHECKPOINTS)
def test_a_merge_has_exactly_the_decoded_values(lab, stored, tmp_path, case):
    folder, recipe = stored(case)
    adapter = lab.adapter_dir(recipe.model, ("o_proj",))
    api.merge(model=folder, adapter=adapter, output_dir=tmp_path / "merged")
    ours, theirs = load_tensors(tmp_path / "merged"), decoded_tensors(folder)
    assert ours.keys() == theirs.keys()
    for key in ours:
        assert torch.equal(ours[key], theirs[key]) != ("o_proj.weight" in key), key
    expected = oracle.mean_loss(load(write_copy(folder, tmp_path, theirs), adapter), ROWS).item()
    loss = oracle.mean_loss(load(tmp_path / "merged"), ROWS).item()
    assert loss == pytest.approx(expected, rel=1e-5)


MESHES = {
    "fp8-tp3-zero3": ("cut-tiles", {"tp": 3, "dp": 2, "zero": 3}),
    "fp8-tp2-pp2": ("whole-tiles", {"tp": 2, "pp": 2}),
    "fp8-cuda": ("odd-sizes", {"tp": 2, "device": "cuda", "max_steps": 2}),
    "fp8-experts-tp2-ep3": ("deepseek-v3", {"tp": 2, "dp": 3, "ep": 3}),
    "mxfp4-tp2-zero3": ("gpt-oss", {"tp": 2, "dp": 2, "zero": 3}),
    "mxfp4-ep2": ("gpt-oss", {"dp": 2, "ep": 2}),
    "mxfp4-cuda": ("gpt-oss", {"device": "cuda", "max_steps": 2}),
}


@pytest.mark.parametrize("way", some_values("fp8-tp3-zero3", "mxfp4-tp2-zero3", of=MESHES))
def test_meshes_and_gpus_give_the_result_of_one_cpu(lab, stored, request, way):
    case, mesh = way
    if "device" in mesh:
        request.getfixturevalue("emulated_gpus")
    folder, recipe = stored(case)
    recipe = replace(recipe, **mesh)
    reference = lab.graft_again(recipe.simplest_equivalent(), model_dir=folder)
    assert_matches(lab.graft_again(recipe, model_dir=folder), reference)


@pytest.mark.parametrize("case", ["whole-tiles", "gpt-oss", "experts-in-whole-tiles"])
def test_a_plan_needs_only_the_config(graft, stored, tmp_path, case):
    folder, _ = stored(case)
    shutil.copy(folder / "config.json", tmp_path)

    def weight_bytes(model):
        plan = graft("plan", "--model", model, "--max-length", 32, "--json").json_lines()[0]
        return plan["breakdown"]["weights"]

    plain = write_copy(folder, tmp_path / "plain", decoded_tensors(folder))
    assert weight_bytes(tmp_path) == weight_bytes(folder) < weight_bytes(plain)


def test_a_run_resumes_and_its_adapter_evaluates(graft, jsonl, stored, evaluate, tmp_path):
    folder, _ = stored("whole-tiles")
    train = ("train", "--model", folder, "--data", jsonl(*map(asdict, ROWS)), "--max-steps", 3)
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    first = graft(*train, "--output-dir", whole, "--save-steps", 2)
    assert first.status == 0
    resume = ("--resume-from-checkpoint", whole / "checkpoint-2")
    assert graft(*train, "--output-dir", resumed, *resume).status == 0
    weights = "adapter_model.safetensors"
    assert (resumed / weights).read_bytes() == (whole / weights).read_bytes()
    loss = evaluate(folder, "--adapter", whole).json_lines()[0]["loss"]
    assert loss == pytest.approx(oracle.mean_loss(load(folder, whole), ROWS).item(), rel=1e-5)


def test_a_checkpoint_is_used_as_it_is(graft, stored, evaluate, tmp_path):
    folder, _ = stored("cut-tiles")
    assert evaluate(folder, "--quant", "nf4").is_refusal("saved quantized, to fp8", "--quant")
    assert graft("compile", "--model", folder, "--full-finetune").is_refusal("quantized")
    again = ("--model", folder, "--quant", "nf4", "--output-dir", tmp_path / "out")
    assert graft("quantize", *again).is_refusal("already quantized")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weight_block_size": [128, 96]}, "two powers of two"),
        ({"weight_block_size": "128"}, "two powers of two"),
        ({"weight_block_size": [64, 128]}, "must have the shape"),
        ({"expert_dtype": "fp4"}, "expert_dtype fp4"),
        ({"quant_method": "fbgemm_fp8"}, "fbgemm_fp8"),
    ],
)
def test_other_configs_are_refused(stored, evaluate, tmp_path, settings, cause):
    folder, _ = stored("cut-tiles")
    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    write_copy(folder, tmp_path, load_tensors(folder), config | settings)
    assert evaluate(tmp_path).is_refusal(cause)


@pytest.mark.parametrize("case", ["gpt-oss", "deepseek-v3"])
def test_a_merge_takes_in_the_adapters_of_experts(lab, stored, tmp_path, case):
    folder, recipe = stored(case)
    adapter = lab.adapter_of(recipe)
    api.merge(model=folder, adapter=adapter, output_dir=tmp_path / "merged")
    reference = load(write_copy(folder, tmp_path, decoded_tensors(folder)), adapter)
    loss = oracle.mean_loss(load(tmp_path / "merged"), ROWS).item()
    assert loss == pytest.approx(oracle.mean_loss(reference, ROWS).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("part", "damage", "cause"),
    [
        ("scales", lambda it: it.fill_(255), "not finite"),
        ("scales", lambda it: it[:, 1:].clone(), "cannot be the scales"),
        ("blocks", lambda it: it.flatten(2), "rows of MXFP4's blocks"),
    ],
)
def test_damaged_mxfp4_is_refused(stored, evaluate, tmp_path, part, damage, cause):
    folder, _ = stored("gpt-oss")
    shutil.copy(folder / "config.json", tmp_path)
    tensors, key = load_tensors(folder), f"model.layers.1.mlp.experts.down_proj_{part}"
    save_file(tensors | {key: damage(tensors[key])}, tmp_path / "model.safetensors")
    assert evaluate(tmp_path).is_refusal(key, cause)


DAMAGE = {
    "lack the scales": lambda tensors: tensors.pop(SCALES),
    "not finite": lambda tensors: tensors[SCALES][-1].fill_(torch.inf),
    "cannot be the scales": lambda tensors: tensors.update({SCALES: tensors[SCALES].int()}),
    "only a matrix of F8_E4M3": lambda tensors: tensors.update({UP: tensors[UP].view(torch.int8)}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damaged_files_are_refused(stored, evaluate, tmp_path, cause):
    folder, _ = stored("cut-tiles")
    shutil.copy(folder / "config.json", tmp_path)
    tensors = load_tensors(folder)
    DAMAGE[cause](tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    assert evaluate(tmp_path).is_refusal(UP, cause)
