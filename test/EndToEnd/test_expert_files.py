"""Experts in a model's files, fused or with a tensor for each, and what is written from them."""

import json
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from bitsandbytes.functional import quantize_4bit
from cases import some, some_values
from checkpoint_jobs import as_if_killed, assert_matches_since, assert_same_tensors, consolidated
from experts import MIXTURES, WRAPPED, with_adapted_experts
from graft import api
from graft.model.weights import stored_dtype, stored_tensors
from peft import PeftModel
from quantized_files import dequantized, load_tensors, write_dequantized
from recipes import ROWS, Recipe
from test_merging import assert_same_logits, load
from tiny_models import load_model
from transformers import BitsAndBytesConfig
from wrappers import MORE

MIXTRAL, GPT_OSS = MIXTURES["mixtral"], MIXTURES["gpt-oss"]
QWEN3_VL = MORE["qwen3-vl"].having(
    model_type="qwen3_vl_moe",
    text_config=json.loads(MORE["qwen3-vl"].config)["text_config"]
    | json.loads(MIXTURES["qwen3-moe"].config)
    | {"model_type": "qwen3_vl_moe_text"},
)
EXPERTS = "model.layers.1.block_sparse_moe.experts"


def shapes_in(folder):
    return {key: it.shape for key, it in load_tensors(folder).items()}


@pytest.fixture
def data(jsonl):
    return jsonl(*map(asdict, ROWS))


@pytest.fixture
def evaluate(graft, data):
    return lambda model, *options: graft(
        "eval", "--model", model, "--data", data, "--dtype", "float32", "--json", *options
    )


@pytest.fixture
def loss_of(evaluate):
    return lambda *arguments: evaluate(*arguments).json_lines()[-1]["loss"]


def expected_loss(network):
    with torch.no_grad():
        return pytest.approx(oracle.mean_loss(network.eval(), ROWS).item(), rel=1e-5)


@pytest.fixture
def stored_as(lab, edited):
    """A folder of the model with its experts in a layout."""

    def folder(layout):
        if layout in ("apart", "transposed"):
            return lab.model_dir(MIXTRAL if layout == "apart" else GPT_OSS)
        fused = load(lab.model_dir(MIXTRAL)).state_dict()
        if layout == "swapped":  # As Qwen3-VL has them.
            fused = {key: it.mT.contiguous() if it.dim() == 3 else it for key, it in fused.items()}
        return edited(MIXTRAL, lambda _: fused)

    return folder


@pytest.mark.parametrize("layout", some("fused", of=("fused", "swapped")))
def test_each_layout_is_the_same_model(stored_as, loss_of, layout):
    apart, other = stored_as("apart"), stored_as(layout)
    assert f"{EXPERTS}.3.w3.weight" in shapes_in(apart)
    assert loss_of(other) == loss_of(apart) == expected_loss(load(apart))
    assert loss_of(other, "--quant", "nf4") == loss_of(apart, "--quant", "nf4")


@pytest.mark.parametrize(
    "layout", some("apart", "swapped", of=("apart", "fused", "transposed", "swapped"))
)
def test_a_full_finetune_keeps_the_layout(graft, stored_as, data, loss_of, tmp_path, layout):
    base, run = stored_as(layout), tmp_path / "run"
    result = graft(
        *("train", "--model", base, "--data", data, "--output-dir", run, "--full-finetune"),
        *("--max-steps", 2, "--save-steps", 2, "--learning-rate", 1e-2, "--dtype", "float32"),
    )
    assert result.status == 0, result.err
    assert "unused" not in result.err
    assert shapes_in(run) == shapes_in(base)
    assert_same_tensors(consolidated(run / "checkpoint-2", tmp_path / "whole"), load_tensors(run))
    assert loss_of(run) < loss_of(base) - 0.01
    if layout != "swapped":
        assert loss_of(run) == expected_loss(load(run))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"2.w3.weight": None},
            f"has no tensor {EXPERTS}.2.w3.weight, but the model has 4 experts",
        ),
        ({"1.w2.weight": torch.ones(40, 64)}, "[40, 64], but the program needs [64, 40]"),
        ({"4.w2.weight": torch.ones(64, 40)}, "4.w2.weight is one too many"),
    ],
)
def test_a_wrong_expert_is_named(edited, evaluate, change, cause):
    def edit(tensors):
        tensors |= {f"{EXPERTS}.{key}": it for key, it in change.items()}
        return {key: it for key, it in tensors.items() if it is not None}

    assert evaluate(edited(MIXTRAL, edit)).is_refusal(cause)


def test_fused_experts_in_a_wider_type_than_the_rest_are_not_rounded(edited, loss_of):
    folder = edited(
        GPT_OSS, lambda it: {k: v if v.dim() == 3 else v.bfloat16() for k, v in it.items()}
    )
    assert stored_dtype(stored_tensors(folder)) == "float32"
    assert loss_of(folder) == expected_loss(load(folder))


def test_experts_that_an_adapter_trains_in_full(lab, tmp_path):
    fields = json.dumps({"modules_to_save": ["layers.1.mlp.experts"]})
    recipe = Recipe(MIXTRAL, targets=("q_proj",), adapter_fields=fields)
    base, adapter = lab.model_dir(MIXTRAL), lab.adapter_of(recipe)
    api.merge(model=base, adapter=adapter, output_dir=tmp_path)
    assert shapes_in(tmp_path) == shapes_in(base)
    assert_same_logits(tmp_path, base, adapter)
    lab.assert_matches_oracle(recipe)


@pytest.mark.exhaustive
@pytest.mark.parametrize("model", [WRAPPED, QWEN3_VL], ids=["qwen3.5", "qwen3-vl"])
def test_experts_in_a_wrapper(lab, loss_of, tmp_path, model):
    base, adapter = (
        lab.model_dir(model),
        lab.adapter_of(with_adapted_experts(model, targets=("q_proj",))),
    )
    assert loss_of(base) == expected_loss(load_model(base))
    api.merge(model=base, adapter=adapter, output_dir=tmp_path)
    assert shapes_in(tmp_path) == shapes_in(base)
    assert loss_of(tmp_path) == expected_loss(PeftModel.from_pretrained(load_model(base), adapter))


@pytest.mark.parametrize("model", some_values("mixtral", "gpt-oss", of=MIXTURES))
def test_a_merge_has_pefts_logits_and_the_layout_of_its_base(lab, tmp_path, model):
    base, adapter = lab.model_dir(model), lab.adapter_of(with_adapted_experts(model))
    api.merge(model=base, adapter=adapter, output_dir=tmp_path, max_shard_size="30kB")
    assert shapes_in(tmp_path) == shapes_in(base)
    assert_same_logits(tmp_path, base, adapter)


QUANTIZED = {
    "apart-nf4": (MIXTRAL, {"quant": "nf4"}),
    "apart-fp4": (MIXTRAL, {"quant": "fp4", "double_quant": False, "quant_group_size": 1024}),
    "apart-fp12": (MIXTRAL, {"quant": "fp12", "stochastic_rounding": True}),
    "apart-mxfp4": (MIXTRAL, {"quant": "mxfp4"}),
    "fused-fp6": (GPT_OSS, {"quant": "fp6"}),
    "fused-nf4": (GPT_OSS, {"quant": "nf4"}),
    "fused-fp8": (GPT_OSS, {"quant": "fp8", "quant_pattern": "experts.down_proj=none"}),
}


@pytest.mark.parametrize("case", some("apart-nf4", "fused-fp6", of=QUANTIZED))
def test_quantized_experts_are_saved_and_merged_as_they_train(lab, tmp_path, case):
    model, options = QUANTIZED[case]
    base, adapter = lab.model_dir(model), lab.adapter_of(with_adapted_experts(model))
    packed, merged, again = tmp_path / "packed", tmp_path / "merged", tmp_path / "again"
    result = api.quantize(model=base, output_dir=packed, **options)
    assert 0 < result.weights["model.layers.1.mlp.experts.gate_up_proj"].error < 0.2
    assert dequantized(packed).keys() == shapes_in(base).keys()

    api.merge(model=base, adapter=adapter, output_dir=merged, **options)
    assert_same_logits(merged, write_dequantized(packed, tmp_path), adapter)
    api.merge(model=packed, adapter=adapter, output_dir=again)
    assert_same_tensors(load_tensors(again), load_tensors(merged))

    assert not result.loads_in_transformers
    with pytest.raises(RuntimeError):
        load_model(packed)


def test_experts_that_bitsandbytes_left_alone_stay_so(lab, loss_of, tmp_path):
    base, theirs, ours = lab.model_dir(MIXTRAL), tmp_path / "theirs", tmp_path / "ours"
    settings = {"dtype": torch.float32, "device_map": "cpu"}
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    load_model(base, quantization_config=config, **settings).save_pretrained(theirs)
    assert loss_of(theirs) == expected_loss(load(write_dequantized(theirs, tmp_path)))

    options = {"quant": "nf4", "double_quant": False, "quant_pattern": "experts=none"}
    assert api.quantize(model=base, output_dir=ours, **options).loads_in_transformers
    assert loss_of(ours) == loss_of(theirs) == expected_loss(load_model(ours, **settings))


@pytest.mark.parametrize("is_nested", some_values("nested", of={"plain": False, "nested": True}))
def test_experts_that_bitsandbytes_quantized_one_by_one(lab, edited, loss_of, tmp_path, is_nested):
    """As Transformers 4 saved them, when each was a module of linears."""

    def quantize(tensors):
        for key in [key for key in tensors if ".experts." in key or "_proj" in key]:
            tensors[key], state = quantize_4bit(
                tensors[key], quant_type="nf4", compress_statistics=is_nested
            )
            tensors |= {f"{key}.{part}": it.clone() for part, it in state.as_dict(True).items()}
        return tensors

    folder = edited(MIXTRAL, quantize)
    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=is_nested
    )
    fields = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(fields | {"quantization_config": config.to_dict()})
    )
    assert loss_of(folder) == expected_loss(load(write_dequantized(folder, tmp_path)))

    recipe = with_adapted_experts(MIXTRAL, quant="nf4", double_quant=is_nested, max_steps=1)
    run = lab.graft_again(recipe, model_dir=folder)
    assert "model.layers.1.mlp.experts.down_proj" in run.packed_weights


METHODS = {
    "qlora": with_adapted_experts(GPT_OSS, quant="nf4"),
    "full": Recipe(MIXTRAL, targets=None),
}
MOVES = {
    "zero-to-tp": ("qlora", {"dp": 2, "zero": 3, "offload": "weights"}, {"tp": 2}),
    "tp-to-zero": ("full", {"tp": 2}, {"dp": 3, "zero": 3}),
    # With four experts over three ranks, the last holds none.
    "ep-to-tp": ("full", {"dp": 3, "ep": 3, "zero": 1}, {"tp": 2}),
    "tp-to-ep": ("qlora", {"tp": 2}, {"dp": 4, "ep": 2, "zero": 3}),
    "ep-to-ep": ("full", {"tp": 2, "dp": 2, "ep": 2}, {"dp": 4, "ep": 2, "zero": 2}),
}


@pytest.mark.parametrize("move", some("ep-to-tp", of=MOVES))
def test_a_checkpoint_resumes_on_another_mesh(lab, tmp_path, move):
    method, source, target = MOVES[move]
    recipe = replace(METHODS[method], max_steps=4, threads=1)
    single, saved = lab.saved_run(recipe), lab.saved_run(replace(recipe, **source))
    assert_same_tensors(consolidated(saved.checkpoint(4), tmp_path / "last"), saved.weights())

    folder = as_if_killed(saved, tmp_path / "run", steps=[2])
    resumed = lab.job(replace(recipe, **target)).run(folder, resume="auto").succeeded()
    assert resumed.resumed_step == 2
    start = consolidated(single.checkpoint(2), tmp_path / "start")
    assert_matches_since(start, resumed, single)
