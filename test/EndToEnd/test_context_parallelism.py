"""Ranks that split the tokens of a micro-batch give the result of a single device."""

import json
from dataclasses import asdict, replace

import pytest
from attention_models import CHUNKS, GEMMA4, MINICPM3, SINKS
from cases import some_values
from checkpoint_jobs import as_if_killed, assert_matches_since, consolidated, resumable
from families import OTHERS
from hybrids import HYBRIDS, OTHER_HYBRIDS
from matching import assert_matches
from mesh_recipes import DROPOUT, FAMILIES, METHODS, mesh_recipe
from recipes import LLAMA, Model, Recipe, random_row

_DUAL_BATCH = {"dual_batch": True, "micro_batch_tokens": 181}
_RECOMPUTED = {"gradient_checkpointing": True}
# A family, a method and the rest. The families have 9 heads on 3 key-value heads, 10 on 2, and 5.
DENSE = {
    "cp2": ("llama", "lora", {"cp": 2}),
    "cp3": ("qwen3", "full", {"cp": 3}),
    "tp2-cp2": ("llama", "qlora", {"tp": 2, "cp": 2}),
    # One tensor-parallel rank has fewer heads than there are ranks along cp.
    "tp2-cp3": ("gpt2", "full", {"tp": 2, "cp": 3}),
    "tp2-cp2-dual-batch": ("llama", "full", {"tp": 2, "cp": 2, "zero": 3} | _DUAL_BATCH),
    "cp2-pp2-dp2": ("qwen3", "qlora", {"cp": 2, "pp": 2, "dp": 2, "zero": 3} | _RECOMPUTED),
    "cp3-zero1-tiles": ("gpt2", "full", {"cp": 3, "zero": 1, "feed_forward_tile": 16}),
    "cp2-offloaded": ("llama", "qlora", {"cp": 2, "offload": "all"}),
    "tp3-cp2": ("qwen3", "full", {"tp": 3, "cp": 2}),
    "cp2-interleaved": ("gpt2", "lora", {"cp": 2, "pp": 2, "pp_chunks": 2}),
    "cp2-dp2": ("gpt2", "full", {"cp": 2, "dp": 2}),
    "cp2-dp4-hybrid": ("llama", "full", {"cp": 2, "dp": 4, "zero": 2, "dp_shard_size": 2}),
    "cp2-dp2-copies": ("qwen3", "full", {"cp": 2, "dp": 2, "zero": 1, "dp_shard_size": 1}),
    "tp2-cp2-pp2": ("qwen3", "full", {"tp": 2, "cp": 2, "pp": 2, "zero": 2} | _DUAL_BATCH),
    "tp2-cp2-tiles": ("llama", "full", {"tp": 2, "cp": 2, "zero": 3, "feed_forward_tile": 16}),
    "cp2-unfused": ("llama", "full", {"cp": 2, "fuse_loss": False, "overlap": False}),
}
# The second step has a single row of two tokens, which leaves one of three ranks without any.
ROWS = tuple(random_row(length, prompt=length // 3) for length in (150, 5, 67, 2))
MIXERS = HYBRIDS | OTHER_HYBRIDS
MIXERS |= {"latent": MINICPM3, "shared-keys": GEMMA4, "sinks": SINKS, "chunks": CHUNKS}
MIXERS |= {"alibi": Model.of("bloom"), "one-key-head": OTHERS["gpt-bigcode"]}


def assert_matches_one_cpu(lab, recipe):
    assert_matches(lab.graft_again(recipe), lab.graft(recipe.simplest_equivalent()))


def in_full(model, **settings):
    return Recipe(model, ROWS, **{"targets": None, "max_steps": 2, "threads": 1} | settings)


@pytest.mark.parametrize("case", some_values(*list(DENSE)[:7], of=DENSE))
def test_a_dense_model_with_dropout(lab, case):
    family, method, settings = case
    shallow = {"model": FAMILIES[family].having(num_hidden_layers=3)}
    recipe = mesh_recipe(family, shallow, METHODS[method], DROPOUT["dropout"], settings)
    assert_matches_one_cpu(lab, recipe)


@pytest.mark.parametrize("model", some_values("qwen3.5", "lfm2", "sinks", of=MIXERS))
def test_each_mixer_matches_pytorch_on_three_ranks(lab, model):
    lab.assert_matches_oracle(in_full(model, cp=3, is_padded=False))


@pytest.mark.parametrize("model", some_values("qwen3.5", of=MIXERS))
def test_each_mixer_with_tensor_parallelism_and_recomputation(lab, model):
    assert_matches_one_cpu(lab, in_full(model, tp=2, cp=2, is_padded=False, **_RECOMPUTED))


@pytest.mark.exhaustive
def test_bfloat16_is_as_close_as_pytorchs(lab):
    lab.assert_matches_oracle(Recipe(LLAMA, dtype="bfloat16", cp=3))


_ONE_BLOCK = FAMILIES["llama"].having(num_hidden_layers=1, intermediate_size=75)
ON_GPUS = {
    "cp2": (_ONE_BLOCK, {"cp": 2}),
    "cp3-zero3": (_ONE_BLOCK, {"cp": 3, "zero": 3}),
    "tp2-cp2-dual-batch": (_ONE_BLOCK, {"tp": 2, "cp": 2, "dual_batch": True}),
    "tp2-cp3": (_ONE_BLOCK, {"tp": 2, "cp": 3}),
    "hybrid-cp3": (HYBRIDS["qwen3.5"], {"cp": 3}),
    "hybrid-tp2-cp2": (HYBRIDS["granite4"], {"tp": 2, "cp": 2}),
    "hybrid-cp2-pp2": (HYBRIDS["lfm2"], {"cp": 2, "pp": 2}),
}


@pytest.mark.parametrize("case", some_values("tp2-cp2-dual-batch", "hybrid-cp3", of=ON_GPUS))
def test_emulated_gpus_match_one_cpu(lab, emulated_gpus, case):
    model, mesh = case
    rows = tuple(random_row(length, prompt=length // 4) for length in (19, 5, 12, 2))
    recipe = in_full(model, device="cuda", max_steps=3, disable_dropout=False, **mesh)
    assert_matches_one_cpu(lab, replace(recipe, rows=rows))


def test_evaluation_gives_one_devices_loss(lab, graft, jsonl):
    files = ("--model", lab.model_dir(HYBRIDS["qwen3.5"]), "--data", jsonl(*map(asdict, ROWS)))
    alone, split = (
        graft("eval", *files, "--dtype", "float32", "--json", "--cp", cp).json_lines()[0]
        for cp in (1, 3)
    )
    assert split["loss"] == pytest.approx(alone["loss"], rel=1e-6)
    assert split["supervised_tokens"] == alone["supervised_tokens"]


MOVES = {
    "from": ({"cp": 3, "zero": 1}, {"tp": 2}, True),
    "to": ({"dp": 2, "zero": 1}, {"cp": 2, "dp": 2, "zero": 3}, True),
    "gathered": ({"cp": 2, "dp": 2, "zero": 2}, {}, False),
    "between": ({"tp": 2, "cp": 2}, {"cp": 3, "pp": 2, "zero": 1}, True),
}


@pytest.mark.parametrize("move", some_values("from", "to", of=MOVES))
def test_a_resume_on_another_mesh_matches(lab, tmp_path, move):
    source, target, saves_in_parallel = move
    shallow = {"model": FAMILIES["gpt2"].having(num_hidden_layers=3)}
    whole = lab.saved_run(resumable("gpt2", "full", shallow, source), saves_in_parallel)
    manifest = json.loads((whole.checkpoint(4) / "manifest.json").read_text())
    assert manifest["mesh"]["cp"] == source.get("cp", 1)
    folder = as_if_killed(whole, tmp_path / "run", steps=(4,))
    job = lab.job(resumable("gpt2", "full", shallow, target))
    resumed = job.run(folder, resume="auto").succeeded()
    assert resumed.resumed_step == 4
    assert_matches_since(consolidated(whole.checkpoint(4), tmp_path / "start"), resumed, whole)
