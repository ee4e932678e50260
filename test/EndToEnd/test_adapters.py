"""Each option of the adapter and the loss gives the result of PEFT and PyTorch, on every mesh."""

import json
import shutil
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft_runs import read_metrics
from matching import TOLERANCES, assert_matches, errors
from mesh_recipes import DROPOUT, FAMILIES, MESHES
from peft import PeftConfig, get_peft_model
from recipes import GPT2, LLAMA, QWEN3, ROWS, Model, Recipe, random_row
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tie_word_embeddings|fan_in_fan_out|save_embedding_layers)"
)

BIASED = LLAMA.having(attention_bias=True, mlp_bias=True, pad_token_id=ROWS[0].input_ids[0])
# A scaled embedding, a tied head and a soft cap; and a scale on the logits.
GEMMA2 = Model.of("gemma2", head_dim=16, final_logit_softcapping=1.5)
GRANITE = Model.of("granite", logits_scaling=0.6)
# Its head has a bias.
PHI = Model.of("phi", partial_rotary_factor=1.0)

LLAMA_ENDS = ("embed_tokens", "lm_head")
REGULARIZED = {"label_smoothing": 0.1, "z_loss": 0.01}
PATTERNS = {
    "rank_pattern": {r"layers\.1\..*_proj": 3, "q_proj": 11},
    "alpha_pattern": {"^model.layers.0.mlp.up_proj": 20, "v_proj": 2},
}


def adapted(model, targets="all-linear", *, options=None, **fields):
    settings = {"max_steps": 3} | (options or {})
    return Recipe(model, targets=targets, adapter_fields=json.dumps(fields), **settings)


def with_everything(model, **options):
    """All that can go together. The mesh families have shared heads, a tied head, and Conv1D."""
    if json.loads(model.config)["model_type"] == "gpt2":
        targets, saved = ("wte", "c_attn", "c_proj", "lm_head"), ["wpe", "c_fc", "ln_f"]
    else:
        targets, saved = (*LLAMA_ENDS, "q_proj", "k_proj", "o_proj", "down_proj"), ["norm"]
    return adapted(
        model,
        targets,
        options=REGULARIZED | options,
        use_dora=True,
        use_rslora=True,
        rank_pattern={"lm_head": 3},
        alpha_pattern={"lm_head": 2},
        modules_to_save=saved,
        bias="all",
    )


CASES = {
    "dora": adapted(BIASED, use_dora=True),
    "rslora": adapted(LLAMA, use_rslora=True),
    "patterns": adapted(LLAMA, **PATTERNS),
    "saved-modules": adapted(LLAMA, modules_to_save=[*LLAMA_ENDS, "input_layernorm"]),
    "saved-tied-head": adapted(QWEN3, ("q_proj", "embed_tokens"), modules_to_save=["lm_head"]),
    "saved-tied-embedding": adapted(QWEN3, ("q_proj", "lm_head"), modules_to_save=["embed_tokens"]),
    # Rotary, since a key bias otherwise has no gradient, and Adam would magnify its rounding noise.
    "all-biases": adapted(PHI, ("q_proj",), bias="all", modules_to_save=["final_layernorm"]),
    "biases-of-targets": adapted(BIASED, ("v_proj", "down_proj"), bias="lora_only"),
    "embedding-and-head": adapted(BIASED, LLAMA_ENDS, bias="none"),
    "capped-dora-ends": adapted(GEMMA2, (*LLAMA_ENDS, "up_proj"), use_dora=True),
    "biased-dora-head": adapted(PHI, ("lm_head",), use_dora=True, bias="lora_only"),
    "smoothing": adapted(LLAMA, options={"label_smoothing": 0.2}),
    "z-loss": adapted(LLAMA, options={"z_loss": 0.05}),
    "scaled-regularized": adapted(GRANITE, options=REGULARIZED),
    "everything": with_everything(QWEN3),
}


def assert_same_accuracy(actual, reference):
    key = "mean_token_accuracy"
    torch.testing.assert_close(actual.column(key), reference.column(key))


@pytest.mark.parametrize("quant", ["none", "nf4"])
@pytest.mark.parametrize("case", CASES)
def test_an_option_matches_peft_with_the_loss_fused(lab, capsys, case, quant):
    recipe = replace(CASES[case], quant=quant)
    lab.assert_matches_oracle(recipe)
    assert_same_accuracy(lab.graft(recipe), lab.oracle(recipe))
    assert "not fused" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "recipe",
    [
        with_everything(GPT2),
        with_everything(QWEN3, fuse_loss=False, gradient_checkpointing=True, micro_batch_tokens=90),
        with_everything(QWEN3, dtype="bfloat16"),
    ],
    ids=["conv1d", "unfused-recomputed", "bf16"],
)
def test_all_options_together_match_peft(lab, recipe):
    lab.assert_matches_oracle(recipe)


@pytest.mark.parametrize("case", ["smoothing", "z-loss"])
def test_the_tolerances_can_tell_a_loss_from_the_plain_one(lab, case):
    measured = errors(lab.graft(CASES[case]), lab.oracle(adapted(LLAMA)))
    assert measured["gradient"] > TOLERANCES["gradient"]


def test_doras_dropout_is_the_same_inside_the_fused_loss(lab):
    recipe = replace(CASES["biased-dora-head"], **DROPOUT["dropout"])
    assert_matches(lab.graft(recipe), lab.graft(replace(recipe, fuse_loss=False)))


def on_mesh(family, mesh, **options):
    model = FAMILIES[family].having(num_hidden_layers=3, intermediate_size=75, n_inner=75)
    steps = {"global_batch_size": 7, "micro_batch_tokens": 91}
    return with_everything(model, **steps | MESHES[mesh] | DROPOUT["dropout"] | options)


_ALWAYS = {
    ("llama", "tp2", "nf4"),
    ("qwen3", "2x2x2-zero3-interleaved", "nf4"),
    ("gpt2", "2x2x2-zero1", "none"),
}
MESH_CASES = [
    pytest.param(*case, marks=() if case in _ALWAYS else pytest.mark.exhaustive)
    for family in FAMILIES
    for mesh in MESHES
    for quant in ("none", "nf4")
    if mesh != "pp4-interleaved" and (case := (family, mesh, quant))
]


@pytest.mark.parametrize(("family", "mesh", "quant"), MESH_CASES)
def test_all_options_together_on_a_mesh(lab, family, mesh, quant):
    recipe = on_mesh(family, mesh, quant=quant, gradient_checkpointing=quant == "nf4")
    reference = lab.graft(recipe.simplest_equivalent())
    assert_matches(lab.graft(recipe), reference)
    assert_same_accuracy(lab.graft(recipe), reference)


@pytest.mark.parametrize("mesh", [{}, {"tp": 2, "dp": 2, "zero": 3}], ids=["one", "mesh"])
def test_all_options_together_on_gpus(lab, emulated_gpus, mesh):
    model = GEMMA2.having(num_hidden_layers=1, intermediate_size=75)
    recipe = with_everything(model, quant="nf4", device="cuda", **mesh, **DROPOUT["dropout"])
    recipe = replace(recipe, rows=tuple(random_row(n, prompt=n // 4) for n in (19, 5, 12, 2)))
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


FLAGS = (
    *("--lora-target-modules", "all-linear,embed_tokens,lm_head", "--use-dora", "--use-rslora"),
    *("--rank-pattern", "q_proj=3,lm_head=5", "--alpha-pattern", '{"embed_tokens": 2}'),
    *("--modules-to-save", "norm,layers.1.mlp", "--bias", "all", "--lora-dropout", 0.3),
)


@pytest.fixture
def files(lab, jsonl):
    model = lab.model_dir(BIASED.having(tie_word_embeddings=True))
    return ("--model", model, "--data", jsonl(*map(asdict, ROWS)), "--dtype", "float32")


@pytest.fixture
def train(graft, files):
    def run(output, *options):
        steps = ("--global-batch-size", len(ROWS), "--learning-rate", 0.01)
        return graft("train", *files, *steps, *FLAGS, "--output-dir", output, *options)

    return run


@pytest.mark.parametrize(
    "options", [(), ("--quant", "nf4", "--tp", 2, "--dp", 2, "--zero", 2)], ids=["plain", "mesh"]
)
def test_a_new_adapter_starts_as_the_base_model(graft, files, train, tmp_path, options):
    # A saved linear is trained, so it is not quantized as the base model's would be.
    saved_modules = ("--modules-to-save", "norm") if "--quant" in options else ()
    assert train(tmp_path / "out", "--max-steps", 1, *options, *saved_modules).status == 0
    (base,) = graft("eval", *files, *options[:2], "--json").json_lines()
    assert read_metrics(tmp_path / "out")[0]["loss"] == pytest.approx(base["loss"], rel=1e-5)
    saved = load_file(tmp_path / "out" / ADAPTER_WEIGHTS)
    normal = saved["base_model.model.model.embed_tokens.lora_embedding_B"]
    assert normal.std().item() == pytest.approx(1, abs=0.1)
    assert normal.abs().max() > 2.5


def test_peft_and_eval_load_what_was_trained(graft, files, train, tmp_path):
    output = tmp_path / "out"
    options = ("--max-steps", 8, "--eval-data", files[3], "--label-smoothing", 0.1)
    assert train(output, *options).status == 0

    base = AutoModelForCausalLM.from_pretrained(files[1], attn_implementation="eager")
    network = get_peft_model(base, PeftConfig.from_pretrained(output))
    loaded = network.load_adapter(output, "default")
    assert not loaded.missing_keys and not loaded.unexpected_keys
    loss, accuracy = oracle.loss_and_accuracy(network.eval(), ROWS)
    assert 0.05 < accuracy < 1

    last = read_metrics(output)[-1]
    assert last["eval_loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert last["eval_mean_token_accuracy"] == pytest.approx(accuracy)
    for mesh in (("--tp", 2, "--pp", 2), ("--tp", 2, "--no-fuse-loss")):
        (result,) = graft("eval", *files, "--adapter", output, "--json", *mesh).json_lines()
        assert result["loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert result["mean_token_accuracy"] == pytest.approx(accuracy)


def test_a_resume_continues_the_same_adapter_and_no_other(train, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    assert train(whole, "--max-steps", 3, "--save-steps", 2).status == 0
    resume = ("--max-steps", 3, "--resume-from-checkpoint", whole / "checkpoint-2")
    assert train(resumed, *resume).status == 0
    assert (resumed / ADAPTER_WEIGHTS).read_bytes() == (whole / ADAPTER_WEIGHTS).read_bytes()

    shutil.rmtree(resumed)
    for flag, *value in (
        ("--use-rslora", "false"),
        ("--use-dora", "false"),
        ("--alpha-pattern", "q_proj=1"),
        ("--rank-pattern", "v_proj=1"),
        ("--modules-to-save", "norm"),
        ("--bias", "none"),
    ):
        assert train(resumed, *resume, flag, *value).is_refusal("cannot resume", flag)


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--rank-pattern", "q_prj=4", "no adapted module matches 'q_prj'"),
        ("--rank-pattern", "q_proj", "must be REGEX=RANK entries"),
        ("--modules-to-save", "head", "no module matches 'head'"),
        ("--label-smoothing", "1", "below 1"),
    ],
)
def test_bad_options_are_refused(train, tmp_path, flag, value, cause):
    assert train(tmp_path / "out", flag, value).is_refusal(cause)
