"""Targets on experts mean what they mean in PEFT, and each of us loads the other's adapters."""

import json
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from cases import some
from experts import MIXTURES, ON_EXPERTS, WRAPPED, with_adapted_experts
from graft.adapter.tensors import ADAPTER_WEIGHTS, PEFT_PREFIX
from graft_runs import read_metrics
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from recipes import ROWS, Recipe
from safetensors.torch import load_file, save_file
from tiny_models import load_model

pytestmark = pytest.mark.filterwarnings("ignore:.*(save_embedding_layers|Could not find a config)")

ROWS = ROWS[:3]
MODELS = MIXTURES | {"wrapped": WRAPPED}
MLP = ["gate_proj", "up_proj", "down_proj"]
# A model, and the fields of a `LoraConfig`.
TARGETS = {
    "all-linear": ("qwen3-moe", {"target_modules": "all-linear"}),
    "all-linear-with-shared-experts": ("deepseek-v3", {"target_modules": "all-linear"}),
    "all-linear-without-experts": ("gpt-oss", {"target_modules": "all-linear"}),
    "former-linears": ("deepseek-v3", {"target_modules": MLP}),
    "former-linears-of-mixtral": ("mixtral", {"target_modules": ["w1", "w2", "w3", "gate"]}),
    "regex": ("qwen3-moe", {"target_modules": r".*\.(q|down)_proj"}),
    "only-shared-experts": ("deepseek-v3", {"target_modules": ["shared_experts.down_proj"]}),
    "one-parameter": ("gpt-oss", {"target_parameters": ["experts.gate_up_proj"]}),
    "one-layer": ("qwen3-moe", {"target_parameters": ["1.mlp.experts.down_proj", "gate.weight"]}),
    "patterns": (
        "gpt-oss",
        {
            "target_modules": ["v_proj"],
            **ON_EXPERTS,
            "rank_pattern": {"experts.gate_up_proj": 3},
            "alpha_pattern": {r"1\.mlp\.experts\.down_proj": 20},
        },
    ),
    "wrapper": ("wrapped", {"target_modules": ["q_proj"], **ON_EXPERTS}),
}
_ALWAYS = ("all-linear", "former-linears", "regex", "only-shared-experts", "patterns", "wrapper")


@pytest.fixture(autouse=True)
def _without_workers(monkeypatch):
    """This process has imported what a worker would take seconds to."""
    monkeypatch.setattr(
        "graft.model.conversion.call_in_worker", lambda work, *values: work(*values)
    )


def load(folder):
    return load_model(folder, dtype=torch.float32, attn_implementation="eager")


@torch.no_grad()
def loss_of(network):
    return pytest.approx(oracle.mean_loss(network.eval(), ROWS).item(), rel=1e-5)


@pytest.fixture
def train(lab, graft, jsonl, tmp_path):
    def run(model, *flags, steps=2):
        data = jsonl(*map(asdict, ROWS))
        files = ("--model", lab.model_dir(model), "--data", data, "--eval-data", data)
        settings = ("--max-steps", steps, "--learning-rate", 0.02, "--dtype", "float32")
        return graft("train", *files, "--output-dir", tmp_path / "out", *settings, *flags)

    return run


@pytest.fixture
def evaluate(graft, jsonl):
    def run(model, adapter):
        files = ("--model", model, "--adapter", adapter, "--data", jsonl(*map(asdict, ROWS)))
        return graft("eval", *files, "--dtype", "float32", "--json")

    return run


def flags_of(fields):
    for field, value in fields.items():
        yield "--" + ("lora_" * field.startswith("target") + field).replace("_", "-")
        yield json.dumps(value) if isinstance(value, dict) else value


def shapes_of(tensors):
    return {key: tensor.shape for key, tensor in tensors.items()}


def scales_of(network):
    return {path: it.scaling for path, it in network.named_modules() if hasattr(it, "lora_A")}


@pytest.mark.parametrize("case", some(*_ALWAYS, of=TARGETS))
def test_targets_select_what_pefts_do(lab, train, evaluate, tmp_path, case):
    name, fields = TARGETS[case]
    base, output = lab.model_dir(MODELS[name]), tmp_path / "out"
    flags = [",".join(it) if isinstance(it, list) else it for it in flags_of(fields)]
    result = train(MODELS[name], *flags, "--lora-r", 4, "--lora-alpha", 6)
    assert result.status == 0, result.err

    config = LoraConfig(
        r=4, lora_alpha=6, **{"target_modules": []} | json.loads(json.dumps(fields))
    )
    expected = get_peft_model(load(base), config)
    loaded = PeftModel.from_pretrained(load(base), output)
    saved = load_file(output / ADAPTER_WEIGHTS)
    assert shapes_of(saved) == shapes_of(get_peft_model_state_dict(expected))
    assert scales_of(loaded) == scales_of(expected)
    assert read_metrics(output)[-1]["eval_loss"] == loss_of(loaded) != loss_of(load(base)).expected
    assert evaluate(base, output).json_lines()[0]["loss"] == loss_of(loaded)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("gpt-oss", {"target_parameters": ["router.weight"], "bias": "lora_only"}),
        ("gpt-oss", {"target_parameters": ["router.weight"], "bias": "all"}),
        ("mixtral", {"modules_to_save": ["experts"]}),
    ],
    ids=["routers-bias", "all-biases", "saved-experts"],
)
def test_what_is_trained_beside_the_adapters(lab, name, fields):
    recipe = Recipe(MIXTURES[name], targets=("o_proj",), adapter_fields=json.dumps(fields))
    lab.assert_matches_oracle(replace(recipe, max_steps=2))


def test_a_run_with_doubled_ranks_resumes(train):
    model, flags = MIXTURES["qwen3-moe"], ("--save-steps", 2, "--resume-from-checkpoint", "auto")
    assert "twice the rank and alpha on gate_up_proj" in train(model, *flags).err
    result = train(model, *flags, steps=3)
    assert result.status == 0 and "afresh" not in result.err, result.err


def test_a_regex_and_an_exclusion_keep_to_what_they_name(train, tmp_path):
    flags = ("--lora-target-modules", r".*layers\.1\.mlp\..*", "--lora-exclude-modules", "gate")
    assert train(MIXTURES["qwen3-moe"], *flags).status == 0
    owners = {key.split(".lora_")[0] for key in load_file(tmp_path / "out" / ADAPTER_WEIGHTS)}
    experts = f"{PEFT_PREFIX}model.layers.1.mlp.experts"
    assert owners == {experts, f"{experts}.base_layer"}


def test_experts_are_excluded_by_the_name_that_targets_them(train, tmp_path):
    assert train(MIXTURES["qwen3-moe"], "--lora-exclude-modules", "down_proj").status == 0
    tensors = load_file(tmp_path / "out" / ADAPTER_WEIGHTS)
    inputs = {it.shape[1] for key, it in tensors.items() if "experts" in key and "lora_A" in key}
    assert inputs == {64}


@pytest.mark.parametrize(
    ("flags", "causes"),
    [
        (("--lora-target-modules", "gate_proj"), ("gate_proj and up_proj", "both or none")),
        (("--lora-target-parameters", "w2"), ("'w2'", "experts.down_proj")),
        (("--lora-target-modules", "down_proj,k_prj"), ("'k_prj'",)),
        (("--lora-target-modules", ""), ("only with --lora-target-parameters",)),
        (("--lora-dropout", 0.1), ("--lora-dropout", "--lora-exclude-modules experts,gate")),
        (("--use-dora",), ("--use-dora", "--lora-exclude-modules experts,gate")),
    ],
)
def test_refusal(train, flags, causes):
    assert train(MIXTURES["qwen3-moe"], *flags).is_refusal(*causes)


def test_an_adapter_of_a_text_model_fits_its_wrapper(lab, evaluate):
    recipe = with_adapted_experts(MIXTURES["qwen3.5-moe"])
    base, adapter = lab.model_dir(WRAPPED), lab.adapter_of(recipe)
    wrapper, text = load(base), load(lab.model_dir(recipe.model))
    text.model.load_state_dict(wrapper.model.language_model.state_dict())
    text.lm_head.load_state_dict(wrapper.lm_head.state_dict())
    expected = loss_of(PeftModel.from_pretrained(text, adapter))
    assert evaluate(base, adapter).json_lines()[0]["loss"] == expected


def write_unfused_adapter(base, targets, folder, **fields):
    """As PEFT wrote one when each expert had linears. Returns the model's tensors with it added."""
    torch.manual_seed(0)
    config = LoraConfig(r=3, lora_alpha=5, target_modules=targets, lora_dropout=0.1, **fields)
    config.save_pretrained(folder)
    weights, factors = load_file(base / "model.safetensors"), {}
    for key, weight in weights.items():
        module = key.removesuffix(".weight")
        if module.rpartition(".")[2] in targets:
            a, b = 0.2 * torch.randn(3, weight.shape[1]), 0.2 * torch.randn(weight.shape[0], 3)
            factors[f"{PEFT_PREFIX}{module}.lora_A.weight"] = a
            factors[f"{PEFT_PREFIX}{module}.lora_B.weight"] = b
            weight += 5 / (3**0.5 if config.use_rslora else 3) * b @ a
    save_file(factors, folder / ADAPTER_WEIGHTS)
    return weights


@pytest.mark.parametrize(
    ("name", "targets", "fields"),
    [
        ("mixtral", ["q_proj", "w1", "w2", "w3", "gate"], {}),
        ("deepseek-v3", MLP, {"use_rslora": True}),
    ],
)
def test_an_adapter_with_linears_for_each_expert_loads(
    lab, train, evaluate, edited, tmp_path, name, targets, fields
):
    base, adapter = lab.model_dir(MIXTURES[name]), tmp_path / "adapter"
    merged = write_unfused_adapter(base, targets, adapter, **fields)
    expected = loss_of(load(edited(MIXTURES[name], lambda _: merged)))
    assert evaluate(base, adapter).json_lines()[0]["loss"] == expected

    result = train(MIXTURES[name], "--init-adapter", adapter)
    assert result.status == 0 and "take no dropout" in result.err, result.err
    further = PeftModel.from_pretrained(load(base), tmp_path / "out")
    assert read_metrics(tmp_path / "out")[-1]["eval_loss"] == loss_of(further)


def test_an_adapter_with_half_of_a_fused_parameter_is_refused(lab, evaluate, tmp_path):
    base = lab.model_dir(MIXTURES["mixtral"])
    write_unfused_adapter(base, ["w1"], tmp_path)
    assert evaluate(base, tmp_path).is_refusal("cannot fuse", "experts.0.w3.lora_A.weight")
