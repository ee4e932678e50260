"""Mixtures of experts match Transformers and PEFT."""

import json
from dataclasses import replace

import oracle
import pytest
import torch
from cases import some
from experts import MIXTURES, with_adapted_experts
from matching import assert_matches
from recipes import ROWS

WAYS = {"lora": {}, "nf4": {"quant": "nf4"}, "full": {"targets": None}}
MORE_WAYS = {
    "nf4-plain-scales": {"quant": "nf4", "double_quant": False},
    "nf4-recomputed": {"quant": "nf4", "gradient_checkpointing": True, "offload": "all"},
    "full-decayed": {"targets": None, "weight_decay": 20.0},
    "small-micro-batches": {"micro_batch_tokens": max(len(row.input_ids) for row in ROWS)},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", MIXTURES)
def test_mixture(lab, name, way):
    lab.assert_matches_oracle(with_adapted_experts(MIXTURES[name], max_steps=3, **WAYS[way]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", MORE_WAYS)
@pytest.mark.parametrize("name", MIXTURES)
def test_mixture_in_more_ways(lab, name, way):
    lab.assert_matches_oracle(with_adapted_experts(MIXTURES[name], max_steps=3, **MORE_WAYS[way]))


@pytest.mark.parametrize("name", some("olmoe", of=MIXTURES))
def test_mixture_in_bf16(lab, name):
    """Tokens take all experts. Otherwise the errors only count the near ties that flip by luck."""
    every = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4)
    every |= {"num_experts_per_tok": 4, "top_k_experts": 4, "n_group": 2, "topk_group": 2}
    config = json.loads(MIXTURES[name].config)
    model = MIXTURES[name].having(**{key: it for key, it in every.items() if key in config})
    lab.assert_matches_oracle(with_adapted_experts(model, dtype="bfloat16"))


@pytest.mark.parametrize("way", ["lora", "full"])
def test_experts_that_get_no_token(lab, edited, way):
    """Every token picks the same three of eight."""
    model, chosen = MIXTURES["deepseek-v3"], [2, 3, 6]
    favour = torch.zeros(8).index_fill(0, torch.tensor(chosen), 10)

    def biased(tensors):
        return {key: it + favour if "correction" in key else it for key, it in tensors.items()}

    folder = edited(model, biased)
    recipe = with_adapted_experts(model, max_steps=2, **WAYS[way])
    run = lab.graft_again(recipe, model_dir=folder)
    assert_matches(
        run, oracle.train(recipe, oracle.load(recipe, folder, lab.adapter_of(recipe), {}))
    )
    name = "model.layers.1.mlp.experts." + ("down_proj" if way == "full" else "lora_A.weight")
    assert run.first_gradients[name].view(8, -1).any(1).nonzero().flatten().tolist() == chosen


def test_a_config_that_asks_for_the_routers_logits_trains_the_same(lab):
    recipe = with_adapted_experts(MIXTURES["olmoe"], max_steps=3)
    asking = replace(recipe, model=recipe.model.having(output_router_logits=True))
    assert torch.equal(lab.graft(asking).column("loss"), lab.graft(recipe).column("loss"))
