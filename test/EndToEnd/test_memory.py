"""Whatever saves memory keeps the result, and runs stay within their plans."""

import json
from dataclasses import asdict, replace

import graft as api
import pytest
from matching import assert_matches, have_same_bits
from mesh_recipes import DROPOUT, MESHES, METHODS, mesh_recipe
from nccl_log import taken_bytes
from recipes import FAMILIES, GPT2, LLAMA, QWEN3, Recipe, random_row

# No size divides the micro-batches.
TILED = {"feed_forward_tile": 16}
SAVINGS = {
    "small-chunks": {"loss_chunk": 7},
    "rebuilt": {"rebuild_all_inputs": True},
    "half-recomputed": {"recompute_share": 0.5},
    "tiled": TILED,
    "offloaded": {"offload": "all"},
    "offloaded-unrecomputed": {"offload": "activations", "gradient_checkpointing": False},
}
LEANEST = TILED | {"loss_chunk": 7, "rebuild_all_inputs": True, "offload": "all"}
MIB = 2**20


def assert_keeps_the_result(lab, recipe):
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


@pytest.mark.parametrize(
    ("family", "method"), [("llama", "qlora"), ("qwen3", "lora"), ("gpt2", "full")]
)
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_saving_keeps_the_result(lab, saving, family, method):
    recipe = mesh_recipe(family, METHODS[method], DROPOUT["dropout"], SAVINGS[saving])
    assert_keeps_the_result(lab, recipe)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", FAMILIES.values(), ids=FAMILIES)
def test_all_savings_together_match_pytorch(lab, model, method):
    lab.assert_matches_oracle(Recipe(model, **METHODS[method], **LEANEST))


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "bfloat16", "quant": "nf4"},
        {"adapter_fields": json.dumps({"use_dora": True}), "quant": "nf4"},
        {"fuse_loss": False},
    ],
    ids=["bf16", "dora", "unfused"],
)
def test_all_savings_go_with_other_techniques(lab, options):
    lab.assert_matches_oracle(Recipe(QWEN3, **options, **LEANEST))


@pytest.mark.parametrize(
    ("mesh", "family", "method"),
    [
        ("tp3", "llama", "qlora"),
        ("tp2", "gpt2", "full"),
        ("pp2-interleaved", "qwen3", "full"),
        ("pp4", "llama", "lora"),
        ("dp2-zero2", "llama", "full"),
        ("dp3-zero3", "gpt2", "qlora"),
        ("2x2x2-zero3-interleaved", "qwen3", "qlora"),
    ],
)
def test_all_savings_on_a_mesh(lab, mesh, family, method):
    recipe = mesh_recipe(family, MESHES[mesh], METHODS[method], DROPOUT["dropout"], LEANEST)
    assert_keeps_the_result(lab, recipe)


def test_ranks_that_tile_differently_keep_their_collectives_in_order(lab):
    """The second rank's 48 inner features look like the model's width, so it forms no loop."""
    sizes = {"hidden_size": 48, "intermediate_size": 150}
    model = LLAMA.having(num_attention_heads=3, num_key_value_heads=1, **sizes)
    settings = {"tp": 3, "feed_forward_tile": 32, "micro_batch_tokens": 33, "max_steps": 3}
    rows = tuple(random_row(length) for length in (9, 33, 20))
    adapter = {"targets": ("down_proj",), "adapter_fields": json.dumps({"r": 16})}
    assert_keeps_the_result(lab, Recipe(model, rows, **adapter, **settings))


def test_offloading_changes_no_bit(lab):
    recipe = Recipe(QWEN3, quant="fp6", quant_embeddings=True, gradient_checkpointing=True)
    assert have_same_bits(lab.graft(replace(recipe, offload="all")), lab.graft(recipe))


def test_evaluation_is_the_same_with_all_savings(graft, lab, jsonl):
    def loss(*options):
        files = ("--model", lab.model_dir(GPT2), "--data", jsonl(*map(asdict, Recipe.rows)))
        return graft("eval", *files, "--json", "--dtype", "float32", *options).json_lines()[0][
            "loss"
        ]

    lean = loss("--feed-forward-tile", 16, "--loss-chunk", 7, "--offload", "all")
    assert lean == pytest.approx(loss(), rel=1e-5)


def test_descending_budgets_are_kept_and_give_one_result(lab, plan):
    """The activations are large enough to stand out from the process's own memory."""
    model = LLAMA.having(intermediate_size=2048, num_hidden_layers=5, vocab_size=8000)
    rows = tuple(random_row(length) for length in (600, 250, 300))
    recipe = Recipe(model, rows, max_steps=3, threads=1)
    reference, budget, settings = lab.graft(recipe), plan(recipe).peak_memory_bytes, set()
    while budget := budget - 20 * MIB:
        tight = replace(recipe, max_memory=budget)
        try:
            planned = plan(tight)
        except api.InputError:
            break
        run = lab.graft(tight)
        assert run.column("peak_memory_bytes").max() <= planned.peak_memory_bytes <= budget
        assert_matches(run, reference)
        settings.add(replace(planned.options, max_memory=None))
    assert len(settings) >= 3


def test_a_budget_goes_with_bfloat16(lab, plan):
    recipe = Recipe(LLAMA, dtype="bfloat16", threads=1)
    fastest = plan(recipe)
    budget = fastest.peak_memory_bytes - fastest.largest.arena_bytes // 4
    lab.assert_matches_oracle(replace(recipe, max_memory=budget))


@pytest.mark.usefixtures("emulated_gpus")
@pytest.mark.parametrize(
    "options",
    [
        {"quant": "nf4", "dtype": "bfloat16"},
        {"quant": "nf4", **LEANEST},
        {"targets": None, "pp": 2, "offload": "activations"},
        {"tp": 2, "dp": 2, "zero": 3, **LEANEST},
    ],
    ids=["qlora", "leanest", "pipeline", "tp-zero3"],
)
def test_a_gpu_allocates_exactly_what_is_planned(lab, plan, nccl_log, options):
    rows = tuple(random_row(length, prompt=length // 4) for length in (19, 5, 33, 2))
    model = LLAMA.having(num_hidden_layers=3, intermediate_size=75)
    recipe = Recipe(model, rows, device="cuda", max_steps=3, micro_batch_tokens=37, **options)
    run = lab.graft_again(recipe)
    # The harness's only library is NCCL, and what loading takes is free again by the first step.
    allocated = [
        rank.peak_memory_bytes
        - rank.memory["libraries"]
        - rank.memory["loading_and_saving"]
        + max(map(taken_bytes, nccl_log.of_replicas(rank, recipe)))
        for rank in plan(recipe).ranks
    ]
    assert run.column("peak_memory_bytes").max() == max(allocated)
    if recipe.dtype == "float32":
        assert_matches(run, lab.graft(recipe.simplest_equivalent()))
