"""The balancing loss is Transformers', and neither it nor the logged load depends on the mesh."""

import json
from dataclasses import asdict, replace

import oracle
import pytest
import torch
from cases import some, some_values
from experts import BALANCED, MIXTURES, with_adapted_experts
from graft_runs import read_metrics
from matching import TOLERANCES, assert_matches
from recipes import LLAMA, Recipe, random_row
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

# So large that it makes up much of every gradient.
STRONG = {"router_aux_loss_coef": 5.0, "max_steps": 2}
WAYS = {"lora": {}, "nf4": {"quant": "nf4"}, "full": {"targets": None}}
LOAD = ("max_expert_load", "unused_expert_share")


def assert_same_aux_loss(run, reference):
    torch.testing.assert_close(
        run.column("aux_loss"), reference.column("aux_loss"), rtol=TOLERANCES["loss"], atol=0
    )


@pytest.mark.parametrize(
    "case",
    some(
        "mixtral/lora",
        "gpt-oss/full",
        "olmoe/nf4",
        of=[f"{name}/{way}" for name in BALANCED for way in WAYS],
    ),
)
def test_it_is_that_of_transformers_for_each_sequence(lab, case):
    name, way = case.split("/")
    recipe = with_adapted_experts(MIXTURES[name], **STRONG | WAYS[way])
    lab.assert_matches_oracle(recipe)
    assert_same_aux_loss(lab.graft(recipe), lab.oracle(recipe))


@pytest.mark.exhaustive
def test_in_bf16(lab):
    recipe = with_adapted_experts(MIXTURES["olmoe"], dtype="bfloat16", router_aux_loss_coef=0.1)
    lab.assert_matches_oracle(recipe)


@pytest.mark.exhaustive
def test_a_softmax_router_that_has_none_in_transformers_gets_the_same(lab, monkeypatch):
    def of_probabilities(network, row):
        output = network(input_ids=torch.tensor([row.input_ids]), output_router_logits=True)
        logits = tuple(it.log() for it in output.router_logits)
        return load_balancing_loss_func(logits, logits[0].shape[-1], network.config.top_k_experts)

    monkeypatch.setattr(oracle, "balancing_loss", of_probabilities)
    lab.assert_matches_oracle(Recipe(MIXTURES["gemma4-moe"], targets=None, **STRONG))


SETTINGS = {
    "small-micro-batches": {"micro_batch_tokens": 91},
    "recomputed": {"gradient_checkpointing": True, "offload": "all", "feed_forward_tile": 32},
    "unfused": {"fuse_loss": False, "rebuild_all_inputs": True},
    "tp3": {"tp": 3},
    "tp2-dual-batch": {"tp": 2, "dual_batch": True, "micro_batch_tokens": 181},
    "pp3-recomputed": {"pp": 3, "gradient_checkpointing": True, "micro_batch_tokens": 91},
    "pp2-interleaved-zero3": {"pp": 2, "pp_chunks": 2, "dp": 2, "zero": 3},
    "ep3": {"dp": 3, "ep": 3},
    "tp2-pp2-ep2": {"tp": 2, "pp": 2, "dp": 2, "ep": 2, "micro_batch_tokens": 91},
    "cp3": {"cp": 3},
    "cp2-tp2-pp2": {"cp": 2, "tp": 2, "pp": 2, "gradient_checkpointing": True},
    "cp2-ep2": {"cp": 2, "dp": 2, "ep": 2},
}


def deep_recipe(**settings):
    """Steps have 7, 7 and 1 rows, so in the last, some ranks have no tokens."""
    model = MIXTURES["qwen3-moe"].having(num_hidden_layers=3)
    return with_adapted_experts(
        model, **STRONG | {"global_batch_size": 7, "max_steps": 3} | settings
    )


def assert_is_as_on_one_device(lab, recipe):
    run, reference = lab.graft_again(recipe), lab.graft(recipe.simplest_equivalent())
    assert_matches(run, reference)
    assert_same_aux_loss(run, reference)
    for key in LOAD:
        assert torch.equal(run.column(key), reference.column(key))


@pytest.mark.parametrize(
    "settings", some_values("pp3-recomputed", "tp2-pp2-ep2", "cp3", of=SETTINGS)
)
def test_packing_and_the_mesh_change_neither_it_nor_the_load(lab, settings):
    assert_is_as_on_one_device(lab, deep_recipe(**settings))


def test_on_an_emulated_gpu_that_replays_graphs(lab, emulated_gpus):
    rows = tuple(random_row(9, prompt=2, seed=seed) for seed in range(8))
    settings = {"rows": rows, "global_batch_size": 8, "micro_batch_tokens": 18, "max_steps": 1}
    assert_is_as_on_one_device(lab, deep_recipe(device="cuda", **settings))


def count_choices(network, rows):
    """Each layer's rows for each expert."""
    layers = [module for module in network.modules() if hasattr(module, "has_gate")]
    counts = {layer: torch.zeros(layer.num_experts, dtype=torch.float64) for layer in layers}

    def count(layer, arguments):
        counts[layer] += arguments[1].flatten().bincount(minlength=layer.num_experts)

    hooks = [layer.register_forward_pre_hook(count) for layer in layers]
    with torch.no_grad():
        for row in rows:
            network(input_ids=torch.tensor([row.input_ids]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return torch.stack(list(counts.values()))


def test_the_load_is_logged_by_default(lab):
    """The first step has more micro-batches than the log has room for, and the second has one."""
    rows = tuple(random_row(2, seed=seed) for seed in range(71))
    sizes = {"rows": rows, "global_batch_size": 70, "micro_batch_tokens": 2, "max_steps": 2}
    recipe = Recipe(MIXTURES["deepseek-v3"], targets=None, learning_rate=1e-12, **sizes)
    steps, network = lab.graft(recipe).steps, lab.network(recipe)
    for step, batch in zip(steps, recipe.batches(), strict=True):
        counts = count_choices(network, batch)
        assert step["max_expert_load"] == pytest.approx((counts.amax(1) / counts.mean(1)).max())
        assert step["unused_expert_share"] == pytest.approx((counts == 0).double().mean())
        assert "aux_loss" not in step
    assert steps[1]["unused_expert_share"] >= 1 / 4


def test_a_dense_model_logs_no_load(lab):
    assert not lab.graft(Recipe(LLAMA, max_steps=1)).steps[0].keys() & set(LOAD)


def test_the_held_out_loss_leaves_it_out(lab, graft, jsonl, tmp_path):
    recipe = Recipe(MIXTURES["mixtral"], targets=None, max_steps=1, global_batch_size=15)
    data, output = jsonl(*map(asdict, recipe.rows)), tmp_path / "output"
    paths = {"model": lab.model_dir(recipe.model), "data": data, "eval_data": data}
    options = replace(recipe, learning_rate=1e-12, router_aux_loss_coef=0.5).options()
    run_file = tmp_path / "run.json"
    run_file.write_text(json.dumps(paths | options | {"output_dir": output}, default=str))
    assert graft("train", run_file).status == 0
    (step,) = read_metrics(output)
    assert step["loss"] == pytest.approx(step["eval_loss"] + 0.5 * step["aux_loss"], rel=1e-5)
    assert step["aux_loss"] > 1
    assert [key for key in step if key.startswith("eval_")] == [
        "eval_loss",
        "eval_mean_token_accuracy",
    ]


@pytest.mark.parametrize(
    ("model", "cause"),
    [(LLAMA, "the model has no experts"), (MIXTURES["deepseek-v3"], "not by sigmoids")],
    ids=["dense", "sigmoid"],
)
def test_a_model_that_it_does_not_suit_is_refused(lab, graft, model, cause):
    options = ("--max-length", 64, "--router-aux-loss-coef", 0.01)
    result = graft("plan", "--model", lab.model_dir(model), *options)
    assert result.is_refusal(cause, "router-aux-loss-coef")
