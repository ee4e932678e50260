"""Adapters that PEFT wrote in its less usual ways mean here what they mean there."""

import shutil
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft_runs import read_metrics
from peft import LoraConfig, PeftModel, get_peft_model
from recipes import LLAMA, QWEN3, ROWS, VOCABULARY, Model, Recipe, random_row
from safetensors.torch import load_file, save_file
from test_adapters import adapted
from test_merging import assert_same_logits, load

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tie_word_embeddings|save_embedding_layers|Could not find a config)"
)


@pytest.fixture(autouse=True)
def _without_workers(monkeypatch):
    """This process has imported what a worker would take seconds to."""
    monkeypatch.setattr(
        "graft.model.conversion.call_in_worker", lambda work, *values: work(*values)
    )


@torch.no_grad()
def loss_of(network, rows=ROWS):
    return pytest.approx(oracle.mean_loss(network.eval(), rows).item(), rel=1e-5)


@pytest.fixture
def evaluate(graft, jsonl):
    def run(model, adapter, rows=ROWS):
        files = ("--model", model, "--adapter", adapter, "--data", jsonl(*map(asdict, rows)))
        return graft("eval", *files, "--dtype", "float32", "--json").json_lines()[0]["loss"]

    return run


@pytest.mark.parametrize(
    "recipe",
    [
        adapted(LLAMA, alpha_pattern={r"v_proj\Z": 70}, rank_pattern={r"(?i:K_PROJ)": 3}),
        adapted(LLAMA, r".*(?<!o)_proj", r=5),
        adapted(LLAMA, r"(?ix) .* \. (?P<kind>[QV]) _PROJ", r=5),
    ],
    ids=["patterns", "lookbehind", "flags"],
)
def test_a_regex_has_pefts_meaning_in_training_and_merging(lab, graft, tmp_path, recipe):
    lab.assert_matches_oracle(recipe)
    base, adapter = lab.model_dir(LLAMA), lab.adapter_of(recipe)
    graft("merge", "--model", base, "--adapter", adapter, "--output-dir", tmp_path)
    assert_same_logits(tmp_path, base, adapter)


def test_our_own_patterns_are_in_the_same_dialect(lab, graft):
    options = ("--quant-pattern", r"(?<!o)_proj\Z|mlp\Z=fp8", "--dp", 2)
    result = graft(
        "compile", "--model", lab.model_dir(LLAMA), *options, "--zero-pattern", r".*\Z=3"
    )
    assert result.status == 0, result.err
    assert '"fp8"' in result.out and '"gathered"' in result.out


def test_weight_decay_is_the_trainers(lab):
    """Cohere's norms of queries and keys are matrices, and do not decay."""
    model = Model.of("cohere", use_qk_norm=True, num_hidden_layers=1)
    lab.assert_matches_oracle(Recipe(model, targets=None, weight_decay=20.0, max_steps=2))


def test_pickled_weights_load(lab, graft, evaluate, tmp_path):
    base, adapter = lab.model_dir(LLAMA), tmp_path / "adapter"
    network = PeftModel.from_pretrained(load(base), lab.adapter_dir(LLAMA, "all-linear"))
    network.save_pretrained(adapter, safe_serialization=False)
    assert not (adapter / ADAPTER_WEIGHTS).exists()
    assert evaluate(base, adapter) == loss_of(network)
    graft("merge", "--model", base, "--adapter", adapter, "--output-dir", tmp_path / "merged")
    assert_same_logits(tmp_path / "merged", base, adapter)


@pytest.mark.parametrize("model", [LLAMA, QWEN3], ids=["untied", "tied"])
def test_a_base_weight_in_bf16_is_loaded_over_the_models(lab, evaluate, tmp_path, model):
    recipe = adapted(model, ("q_proj", "lm_head"), r=4)
    adapter = shutil.copytree(lab.adapter_of(recipe), tmp_path / "adapter")
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    assert "base_model.model.lm_head.base_layer.weight" in tensors
    save_file({key: it.bfloat16() for key, it in tensors.items()}, adapter / ADAPTER_WEIGHTS)
    base = lab.model_dir(model)
    assert evaluate(base, adapter) == loss_of(PeftModel.from_pretrained(load(base), adapter))


@pytest.mark.parametrize(
    ("model", "change", "fields"),
    [
        (LLAMA, 3, {}),
        (LLAMA, -1, {}),
        (LLAMA, 3, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        (QWEN3, 3, {"trainable_token_indices": [VOCABULARY, VOCABULARY + 2]}),
        (QWEN3, 3, {"target_modules": ["q_proj", "lm_head"]}),
    ],
    ids=["grown", "shrunk", "saved", "trainable-tokens", "adapted-head"],
)
def test_resized_embeddings_load(lab, graft, jsonl, evaluate, tmp_path, model, change, fields):
    base, size = lab.model_dir(model), VOCABULARY + change
    adapter, merged, further = (tmp_path / name for name in ("adapter", "merged", "further"))

    def resized():
        network = load(base)
        network.resize_token_embeddings(size, mean_resizing=False)
        return network

    torch.manual_seed(0)
    config = {"target_modules": ["q_proj"], "init_lora_weights": False} | fields
    network = get_peft_model(resized(), LoraConfig(task_type="CAUSAL_LM", **config))
    network.save_pretrained(adapter)
    row = random_row(20)
    rows = [type(row)((size - 1, *row.input_ids, size - 1), (size - 1, *row.labels, size - 1))]

    assert evaluate(base, adapter, rows) == loss_of(network, rows)
    assert graft("merge", "--model", base, "--adapter", adapter, "--output-dir", merged).status == 0
    assert loss_of(load(merged), rows) == loss_of(network, rows).expected

    files = ("--model", base, "--data", jsonl(*map(asdict, rows)), "--output-dir", further)
    result = graft("train", *files, "--init-adapter", adapter, "--max-steps", 2, "--save-steps", 2)
    assert result.status == 0, result.err
    expected = loss_of(PeftModel.from_pretrained(resized(), further), rows)
    assert evaluate(base, further, rows) == expected
    assert evaluate(base, further / "checkpoint-2", rows) == expected


@pytest.mark.parametrize("factor", [1, 1.5])
@pytest.mark.parametrize(
    "model",
    [LLAMA, QWEN3, *(replace(LLAMA, stored_dtype=it) for it in ("bfloat16", "float16"))],
    ids=["untied", "tied", "bfloat16", "float16"],
)
def test_a_checkpoint_keeps_the_head_that_its_run_was_given(
    lab, graft, jsonl, evaluate, tmp_path, model, factor
):
    recipe, base = adapted(model, ("q_proj", "lm_head"), r=4), lab.model_dir(model)
    adapter, further = shutil.copytree(lab.adapter_of(recipe), tmp_path / "first"), tmp_path / "out"
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    tensors["base_model.model.lm_head.base_layer.weight"] *= factor
    save_file(tensors, adapter / ADAPTER_WEIGHTS)
    files = ("--model", base, "--data", jsonl(*map(asdict, ROWS)), "--output-dir", further)
    result = graft("train", *files, "--init-adapter", adapter, "--max-steps", 2, "--save-steps", 2)
    assert result.status == 0, result.err
    # A copy of the model's own head is not needed again.
    if factor == 1:
        shutil.rmtree(adapter)
    expected = loss_of(PeftModel.from_pretrained(load(base), further))
    assert evaluate(base, further / "checkpoint-2") == expected


def test_an_adapter_in_the_models_folder_is_not_ignored(lab, graft, jsonl, evaluate, tmp_path):
    both = shutil.copytree(lab.model_dir(LLAMA), tmp_path / "both")
    shutil.copytree(lab.adapter_dir(LLAMA, "all-linear"), both, dirs_exist_ok=True)
    data, output = ("--data", jsonl(*map(asdict, ROWS))), ("--output-dir", tmp_path / "out")
    for command in (
        ("eval", *data),
        ("train", *data, *output),
        ("quantize", "--quant=fp8", *output),
    ):
        assert graft(*command, "--model", both).is_refusal("holds an adapter", "graft merge")

    expected = loss_of(load(both))
    assert evaluate(both, both) == expected
    assert graft("merge", "--model", both, "--adapter", both, *output).status == 0
    assert loss_of(load(tmp_path / "out")) == expected.expected


class OddlyNamed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(VOCABULARY, 8)
        self.layers = torch.nn.ModuleDict({name: torch.nn.Linear(8, 8) for name in ODD_NAMES})
        self.head = torch.nn.Linear(8, VOCABULARY)

    def forward(self, ids):
        hidden = self.words(ids)
        for layer in self.layers.values():
            hidden = layer(hidden).tanh()
        return self.head(hidden)


ODD_NAMES = ("q(1)+", "a b", "é|%41")


def test_our_own_adapter_loads_whatever_the_modules_are_called(graft, jsonl, evaluate, tmp_path):
    path, output = tmp_path / "odd.pt2", tmp_path / "out"
    torch.manual_seed(0)
    torch.export.save(torch.export.export(OddlyNamed(), (torch.zeros(1, 128).long(),)), path)
    data = jsonl(*map(asdict, ROWS))
    files = ("--model", path, "--data", data, "--eval-data", data, "--output-dir", output)
    result = graft("train", *files, "--learning-rate", 0.05, "--dtype", "float32")
    assert result.status == 0, result.err
    assert evaluate(path, output) == pytest.approx(read_metrics(output)[-1]["eval_loss"], rel=1e-5)
