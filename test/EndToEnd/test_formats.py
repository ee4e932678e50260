"""Each format has the codes of ml_dtypes or of exact arithmetic, and trains like its values."""

from dataclasses import asdict, replace

import numpy as np
import oracle
import pytest
import torch
from graft import api
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.model.quantization import QUANTIZATION_OPTIONS
from matching import assert_matches, have_same_bits
from mesh_recipes import DROPOUT, FAMILIES, MESHES
from quantized_files import (
    BITS,
    codes_of,
    dequantized,
    finite_sizes,
    load_tensors,
    nearest_codes,
    scales_of,
    states,
    values_by_code,
    write_dequantized,
)
from recipes import GPT2, LLAMA, ODD_SIZES, QWEN3, ROWS, Recipe, random_row
from safetensors.torch import save_file

UP = "model.layers.0.mlp.up_proj.weight"
# Every format at once, with the embeddings and the head.
MIXED = {
    "quant": "fp6",
    "quant_pattern": "q_proj=fp8,k_proj=fp8_e5m2,down_proj=mxfp4,"
    r"0\.mlp=fp12,1\.mlp=fp4,o_proj=nf4,v_proj=none",
    "quant_embeddings": True,
    "quant_head": True,
}
MIXED_CONV1D = MIXED | {"quant_pattern": r"c_attn=fp8,0\.mlp=fp12,1\.mlp=nf4"}


@pytest.mark.parametrize("name", BITS)
def test_every_value_and_the_rounding_between_all_neighbours(edited, tmp_path, name):
    sizes = finite_sizes(name)
    middles = (sizes[:-1] + sizes[1:]) / 2
    cases = [sizes, middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf)]
    # Each group starts with the largest value, so that its scale is 1.
    weight = np.full((544, 32), sizes[-1], dtype=np.float32)
    weight[:, 1:] = np.resize(np.concatenate([*cases, *map(np.negative, cases)]), (544, 31))
    assert weight[:, 1:].size >= 8 * len(sizes)

    model = edited(LLAMA, lambda tensors: tensors | {UP: torch.tensor(weight).view(272, 64)})
    api.quantize(model=model, quant=name, output_dir=tmp_path / "out")
    tensors = load_tensors(tmp_path / "out")
    assert (scales_of(tensors, UP) == 1).all()
    codes = codes_of(tensors, UP, states(tensors)[UP])
    assert np.array_equal(codes, nearest_codes(name, weight.ravel()))
    assert len(set(codes)) == 2 * len(sizes)


@pytest.mark.parametrize("name", BITS)
def test_every_finite_code_decodes_to_its_value(lab, tmp_path, name):
    api.quantize(model=lab.model_dir(LLAMA), quant=name, output_dir=tmp_path / "packed")
    values = values_by_code(name)
    codes = np.resize(np.flatnonzero(np.isfinite(values)), 272 * 64)
    bits = (codes[:, None] >> np.arange(BITS[name]) & 1).astype(np.uint8)
    tensors = load_tensors(tmp_path / "packed")
    tensors[UP] = torch.tensor(np.packbits(bits, bitorder="little"))
    tensors[f"{UP}.scales"].fill_(127 if name == "mxfp4" else 1)
    save_file(tensors, tmp_path / "packed" / "model.safetensors")

    adapter = lab.adapter_dir(LLAMA, ("q_proj",))
    api.merge(model=tmp_path / "packed", adapter=adapter, output_dir=tmp_path / "plain")
    assert load_tensors(tmp_path / "plain")[UP].numpy().tobytes() == values[codes].tobytes()


@pytest.mark.parametrize("name", BITS)
def test_tails_and_groups_of_zeros(edited, tmp_path, name):
    def clear_second_group(tensors):
        tensors[UP].view(-1)[32:64] = 0
        return tensors

    model = edited(ODD_SIZES, clear_second_group)
    result = api.quantize(model=model, quant=name, quant_group_size=32, output_dir=tmp_path / "out")
    exact, tensors = load_tensors(model), load_tensors(tmp_path / "out")
    decoded = dequantized(tmp_path / "out")
    assert not decoded[UP].flatten()[32:64].any()
    assert len(result.weights) == 14
    for key, state in states(tensors).items():
        weight = exact[key].flatten()
        largest = np.array([group.abs().max() for group in weight.split(32)])
        scales = np.maximum(largest / finite_sizes(name)[-1], np.finfo(np.float32).tiny)
        if name == "mxfp4":
            scales = np.exp2(np.ceil(np.log2(scales, dtype=np.float64))).astype(np.float32)
        assert np.array_equal(scales_of(tensors, key), scales)
        expected = nearest_codes(name, weight.numpy() / scales.repeat(32)[: len(weight)])
        assert np.array_equal(codes_of(tensors, key, state), expected)
        error = (decoded[key] - exact[key]).norm() / weight.norm()
        assert result.weights[key].error == pytest.approx(error.item(), rel=1e-4)
    assert result.bytes == sum(tensor.nbytes for tensor in tensors.values())
    assert result.original_bytes == sum(tensor.nbytes for tensor in exact.values())


@pytest.mark.parametrize(("name", "value"), [("fp8", "nan"), ("fp6", "inf"), ("nf4", "-inf")])
def test_a_weight_that_is_not_finite_is_refused(graft, jsonl, edited, tmp_path, name, value):
    def spoil(tensors):
        tensors[UP][3, 5] = float(value)
        return tensors

    options = ("--model", edited(LLAMA, spoil), "--quant", name)
    assert graft("eval", *options, "--data", jsonl(asdict(ROWS[0]))).is_refusal(UP, "not finite")
    assert graft("quantize", *options, "--output-dir", tmp_path / "out").is_refusal(UP, "finite")
    assert not (tmp_path / "out").exists()


def test_stochastic_rounding_has_no_bias_and_follows_its_seed(edited, tmp_path):
    weight = torch.full((272, 64), 1.075)
    weight[:, 0] = 28
    model = edited(LLAMA, lambda tensors: tensors | {UP: weight})

    def rounded(folder, **options):
        api.quantize(model=model, quant="fp6", output_dir=tmp_path / folder, **options)
        return dequantized(tmp_path / folder)[UP][:, 1:]

    assert (rounded("nearest") == 1).all()
    first = rounded("first", stochastic_rounding=True)
    assert first.unique().tolist() == [1, 1.25]
    assert abs(first.mean() - 1.075) < 4 * first.std() / first.numel() ** 0.5
    assert not torch.equal(first, rounded("second", stochastic_rounding=True, quant_seed=1))


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(LLAMA, **MIXED),
        Recipe(QWEN3, targets=("embed_tokens", "up_proj", "lm_head"), **MIXED),
        Recipe(GPT2, fuse_loss=False, gradient_checkpointing=True, **MIXED_CONV1D),
        Recipe(ODD_SIZES, quant="fp6", quant_group_size=32, stochastic_rounding=True),
    ],
    ids=["untied", "tied", "conv1d", "stochastic"],
)
@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_training_matches_peft_on_the_values_that_quantize_writes(lab, capsys, tmp_path, recipe):
    options = {key: it for key, it in recipe.options().items() if key in QUANTIZATION_OPTIONS}
    packed = tmp_path / "packed"
    api.quantize(model=lab.model_dir(recipe.model), output_dir=packed, **options)
    plain = replace(recipe, quant="none")
    network = oracle.load(plain, write_dequantized(packed, tmp_path), lab.adapter_of(recipe), {})
    assert_matches(lab.graft(recipe), oracle.train(plain, network))
    assert "not fused" not in capsys.readouterr().err
    assert have_same_bits(lab.graft_again(recipe, model_dir=packed), lab.graft(recipe))


def mixed(family, **options):
    model = FAMILIES[family].having(num_hidden_layers=3, intermediate_size=75, n_inner=75)
    formats = MIXED_CONV1D if family == "gpt2" else MIXED
    steps = {"global_batch_size": 7, "micro_batch_tokens": 91, "max_steps": 3}
    return Recipe(model, **steps | formats | DROPOUT["dropout"] | options)


_ALWAYS = {("llama", "tp3"), ("qwen3", "2x2x2-zero3-interleaved"), ("gpt2", "tp2")}
MESH_CASES = [
    pytest.param(family, mesh, marks=() if (family, mesh) in _ALWAYS else pytest.mark.exhaustive)
    for family in FAMILIES
    for mesh in MESHES
    if mesh != "pp4-interleaved"
]


@pytest.mark.parametrize(("family", "mesh"), MESH_CASES)
def test_a_mesh_gives_the_result_of_one_device(lab, family, mesh):
    recipe = mixed(family, stochastic_rounding=True, **MESHES[mesh])
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


@pytest.mark.parametrize("mesh", [{}, {"tp": 2, "dp": 2, "zero": 3}], ids=["one", "mesh"])
def test_gpus_give_the_result_of_the_cpu(lab, emulated_gpus, mesh):
    rows = tuple(random_row(length, prompt=length // 4) for length in (19, 5, 12, 2))
    recipe = mixed("qwen3", device="cuda", rows=rows, stochastic_rounding=True, **mesh)
    actual, reference = lab.graft(recipe), lab.graft(recipe.simplest_equivalent())
    assert_matches(actual, reference)
    if not mesh:
        torch.testing.assert_close(actual.packed_weights, reference.packed_weights, rtol=0, atol=0)


@pytest.fixture
def files(lab, jsonl):
    return ("--model", lab.model_dir(LLAMA), "--data", jsonl(*map(asdict, ROWS)))


def test_eval_and_a_resume_keep_the_same_base(graft, files, tmp_path):
    formats = ("--quant", "fp6", "--quant-pattern", "mlp=fp4", "--quant-embeddings")
    formats += ("--stochastic-rounding",)
    train = ("train", *files, *formats, "--max-steps", 3, "--dtype", "bfloat16", "--output-dir")
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    assert graft(*train, whole, "--save-steps", 2).status == 0
    resume = (*train, resumed, "--resume-from-checkpoint", whole / "checkpoint-2")
    for change in (("--quant-seed", 1), ("--quant-group-size", 32), ("--quant-head",)):
        assert graft(*resume, *change).is_refusal("cannot resume", change[0])
    assert graft(*resume).status == 0
    assert (resumed / ADAPTER_WEIGHTS).read_bytes() == (whole / ADAPTER_WEIGHTS).read_bytes()

    def loss(*options):
        return graft("eval", *files, "--adapter", whole, "--json", *options).json_lines()[0]["loss"]

    assert loss() == loss(*formats) != loss("--quant", "none")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--quant-pattern", "q_prj=fp8"), "no linear or embedding matches 'q_prj'"),
        (("--quant-pattern", "q_proj=int8"), "must be REGEX=FORMAT entries"),
        (("--quant", "fp8", "--quant-group-size", 100), "a power of two from 32 to 4096"),
    ],
)
def test_bad_options_are_refused(graft, files, options, cause):
    assert graft("eval", *files, *options).is_refusal(cause)
