"""A resumed run is the uninterrupted one: bit for bit on the same mesh, and matching on another."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from checkpoint_jobs import (
    SMALL,
    SMALL_ON_TWO_RANKS,
    STEPS,
    Job,
    as_if_killed,
    assert_matches_since,
    assert_same_bits,
    assert_same_tensors,
    consolidated,
    resumable,
    saved_steps,
)
from graft.support.processes import find_tool
from mesh_recipes import FAMILIES, MESHES, METHODS
from recipes import random_row
from safetensors.torch import load_file, save_file

LAYOUTS = MESHES | {"one": {}}
FAMILY_OF_METHOD = {"lora": "llama", "qlora": "qwen3", "full": "gpt2"}
SAVING = {"parallel": True, "gathered": False}
MOVES = [
    ("dp2-zero3", "one"),
    ("dp2-zero1", "dp3-zero2"),
    ("tp3", "pp2-interleaved"),
    ("one", "tp2"),
    ("2x2x2-zero1", "tp3"),
    ("dp3-zero0", "2x2x2-zero3-interleaved"),
]
# Each method is saved in both ways, and GPT-2's fused weights are cut in one way and then another.
USUAL_MOVES = {
    ("dp2-zero3", "one", "lora", "llama", "gathered"),
    ("tp3", "pp2-interleaved", "lora", "gpt2", "parallel"),
    ("dp2-zero1", "dp3-zero2", "qlora", "qwen3", "parallel"),
    ("dp2-zero3", "one", "qlora", "qwen3", "gathered"),
    ("2x2x2-zero1", "tp3", "full", "gpt2", "parallel"),
    ("2x2x2-zero1", "tp3", "full", "gpt2", "gathered"),
}


def cases(combinations, *, usual):
    return [
        pytest.param(*case, marks=() if case in usual else pytest.mark.exhaustive)
        for case in combinations
    ]


@pytest.mark.parametrize(
    ("mesh", "method"),
    cases(
        itertools.product(("one", "tp3", "pp2-interleaved", "dp2-zero1", "2x2x2-zero1"), METHODS),
        usual={("one", "lora"), ("one", "full"), ("dp2-zero1", "qlora")},
    ),
)
def test_a_resume_inside_the_second_epoch_gives_the_same_bits(lab, tmp_path, mesh, method):
    recipe = resumable(FAMILY_OF_METHOD[method], method, LAYOUTS[mesh])
    whole = lab.saved_run(recipe)
    folder = as_if_killed(whole, tmp_path / "run", steps=(2, 4))
    resumed = lab.job(recipe).run(folder, resume="auto").succeeded()
    assert [event["step"] for event in resumed.all("step")] == [5, 6, 7]
    assert_same_bits(resumed, whole)


def test_a_run_that_is_stopped_after_every_step_gives_the_same_bits(lab, tmp_path):
    stop_file = tmp_path / "stop"
    stop_file.touch()
    job, folder = lab.job(SMALL), tmp_path / "run"
    for step in range(1, STEPS):
        run = job.run(folder, resume="auto", stop_file=stop_file, save_total_limit=2).succeeded()
        assert [event["step"] for event in run.all("stopped")] == [step]
        assert not (folder / run.weights_file).exists()
    assert saved_steps(folder) == [STEPS - 2, STEPS - 1]
    assert_same_bits(job.run(folder, resume="auto").succeeded(), lab.saved_run(SMALL))


def test_saving_does_not_change_the_run(lab, tmp_path):
    plain = lab.job(SMALL).run(tmp_path / "run").succeeded()
    assert saved_steps(plain.folder) == []
    assert plain.all("start")[0]["checkpoint_bytes"] == 0
    assert_same_bits(lab.saved_run(SMALL), plain)


@pytest.mark.parametrize(
    ("source", "target", "method", "family", "saving"),
    cases(
        [(*move, *rest) for move in MOVES for rest in itertools.product(METHODS, FAMILIES, SAVING)],
        usual=USUAL_MOVES,
    ),
)
def test_a_resume_on_another_mesh_matches(lab, tmp_path, source, target, method, family, saving):
    whole = lab.saved_run(resumable(family, method, LAYOUTS[source]), SAVING[saving])
    folder = as_if_killed(whole, tmp_path / "run", steps=(4,))
    job = lab.job(resumable(family, method, LAYOUTS[target]))
    resumed = job.run(folder, resume="auto").succeeded()
    assert resumed.resumed_step == 4
    assert_matches_since(consolidated(whole.checkpoint(4), tmp_path / "start"), resumed, whole)


def test_only_the_first_rank_of_a_group_writes_a_gathered_checkpoint(lab, tmp_path):
    runs = {name: lab.saved_run(SMALL_ON_TWO_RANKS, way) for name, way in SAVING.items()}
    writers = {
        name: {path.name.split("-")[1] for path in run.checkpoint(2).glob("shard-*")}
        for name, run in runs.items()
    }
    assert writers == {"parallel": {"00001", "00002"}, "gathered": {"00001"}}
    assert_same_tensors(*(consolidated(runs[way].checkpoint(2), tmp_path / way) for way in runs))


@pytest.mark.parametrize(
    ("source", "target", "method"),
    cases(
        [(*move, method) for move in (("cpu", "cuda"), ("cuda", "cpu")) for method in METHODS],
        usual={("cpu", "cuda", "qlora"), ("cuda", "cpu", "lora")},
    ),
)
def test_a_resume_on_another_device_matches(lab, tmp_path, source, target, method):
    plugin = Path(find_tool("graft-run")).resolve().with_name("libgraft-cuda-emulated.so")
    if not plugin.exists():
        pytest.skip("the CUDA back end was not built")
    # The emulation is slow, so the rows are short.
    rows = tuple(random_row(3 + index % 5, seed=index) for index in range(5))
    recipe = replace(SMALL, rows=rows, global_batch_size=2, micro_batch_tokens=16)
    job = lab.job(replace(recipe, **METHODS[method]))

    def run_on(device, folder, **settings):
        environment = {"GRAFT_CUDA_PLUGIN": plugin}
        run = job.run(folder, keys={"device": device}, environment=environment, **settings)
        assert run.succeeded().all("start")[0]["device"] == device
        return run

    whole = run_on(source, tmp_path / "whole", save_steps=4)
    resumed = run_on(target, as_if_killed(whole, tmp_path / "run", steps=(4,)), resume="auto")
    assert resumed.resumed_step == 4
    assert_matches_since(consolidated(whole.checkpoint(4), tmp_path / "start"), resumed, whole)


def test_going_back_to_an_earlier_checkpoint_sets_later_ones_aside(lab, tmp_path):
    whole = lab.saved_run(SMALL)
    folder = as_if_killed(whole, tmp_path / "run", steps=(2, 4))
    resumed = lab.job(SMALL).run(folder, resume=folder / "checkpoint-2", save_steps=2).succeeded()
    assert resumed.all("resume")[0]["set_aside"] == [str(folder / "set-aside-checkpoint-4")]
    assert (folder / "set-aside-checkpoint-4" / "manifest.json").exists()
    assert saved_steps(folder) == [2, 4, 6]
    assert_same_bits(resumed, whole)


@pytest.fixture
def resume(lab, tmp_path):
    """Resumes SMALL with something changed, and checks that this has cost nothing."""
    whole = lab.saved_run(SMALL)
    folder = as_if_killed(whole, tmp_path / "run", steps=(2,))

    def run(recipe=SMALL, **keys):
        result = lab.job(recipe).run(folder, keys=keys, resume="auto")
        assert result.metrics() == whole.metrics()
        assert saved_steps(folder) == [2]
        return result

    return run


def test_another_base_model_is_refused(lab, resume, tmp_path):
    other = shutil.copytree(lab.model_dir(SMALL.model), tmp_path / "other")
    tensors = load_file(other / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"] *= 1.001
    save_file(tensors, other / "model.safetensors")
    assert resume(model=other).is_refusal("model")


def test_another_adapter_is_refused(resume):
    assert resume(replace(SMALL, targets=("q_proj",))).is_refusal("down_proj")
    assert resume(replace(SMALL, targets=("q_proj", "down_proj", "v_proj"))).is_refusal("v_proj")


def test_an_adapter_of_another_rank_is_refused(lab, tmp_path):
    # Without an adapter to start from, the rank is the default.
    job = Job(SMALL, lab.model_dir(SMALL.model), None, tmp_path)
    refused = job.run(tmp_path / "run", resume=lab.saved_run(SMALL).checkpoint(2))
    assert refused.is_refusal("q_proj.lora_A", "shape")


def test_other_data_is_refused(resume):
    rows = (*SMALL.rows[:-1], random_row(len(SMALL.rows[-1].input_ids), seed=1))
    assert resume(replace(SMALL, rows=rows)).is_refusal("data")


@pytest.mark.parametrize("change", [{"global_batch_size": 5}, {"seed": 1}, {"shuffle": False}])
def test_another_order_of_rows_is_refused(resume, change):
    assert resume(**change).is_refusal(*change)


def test_a_new_run_deletes_checkpoints_only_on_request(lab, tmp_path):
    folder = as_if_killed(lab.saved_run(SMALL), tmp_path / "run", steps=(2, 4))
    assert lab.job(SMALL).run(folder, save_steps=3).is_refusal("checkpoint")
    assert saved_steps(folder) == [2, 4]
    lab.job(SMALL).run(folder, save_steps=3, overwrite=True).succeeded()
    assert saved_steps(folder) == [3, 6]
