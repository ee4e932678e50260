"""The CUDA back end, on the host harness, gives the results of PyTorch and of the CPU."""

import json
import os
import signal
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from families import ELEVEN
from graft import api, export, run_passes
from graft.options.saved import SAVED_OPTIONS
from graft.support.processes import child_process, find_tool, run_to_end
from graft.toolchain.mpirun import Launch
from graft_runs import read_metrics
from matching import assert_matches, have_same_bits
from mesh_recipes import DROPOUT, FAMILIES, MESHES, METHODS
from nccl_log import taken_bytes
from recipes import GPT2, LLAMA, QWEN3, Recipe, random_row

# Few and short, since the harness runs each thread in turn. A step has two micro-batches.
ROWS = tuple(random_row(length, prompt=length // 4) for length in (19, 5, 12, 2, 21, 9, 7))

# The plan allows for it, but the harness loads none.
NCCL_CODE_BYTES = 128 << 20

pytestmark = pytest.mark.usefixtures("emulated_gpus")


def on_gpu(model, **options):
    return Recipe(model, ROWS, device="cuda", max_steps=3, micro_batch_tokens=23, **options)


@pytest.mark.parametrize(
    ("model", "method"), [(LLAMA, "lora"), (QWEN3, "qlora"), (GPT2, "full")], ids=list(METHODS)
)
def test_one_gpu_matches_pytorch(lab, model, method):
    lab.assert_matches_oracle(on_gpu(model, **METHODS[method]))


def test_bfloat16_is_as_close_as_pytorchs(lab):
    lab.assert_matches_oracle(on_gpu(LLAMA.having(num_hidden_layers=1), dtype="bfloat16"))


def test_hoppers_kernels_are_as_close_as_pytorchs(lab, monkeypatch):
    model = LLAMA.having(num_hidden_layers=1)
    recipe = on_gpu(model, dtype="bfloat16", adapter_fields='{"r": 16}')
    portable = lab.graft_again(recipe)
    monkeypatch.setenv("GRAFT_EMULATED_SM", "90")
    monkeypatch.setenv("GRAFT_HOPPER_KERNELS", "always")
    lab.assert_matches_oracle(recipe)
    # Other bits show that other kernels ran.
    assert lab.graft_again(recipe).steps[0]["grad_norm"] != portable.steps[0]["grad_norm"]


def test_an_unknown_choice_of_kernels_is_refused(train, monkeypatch):
    monkeypatch.setenv("GRAFT_HOPPER_KERNELS", "yes")
    assert train("--device", "cuda").is_refusal("GRAFT_HOPPER_KERNELS is 'yes', not auto")


# Replicas on two axes. A sum of two is the same in any order, so one axis has three ranks.
GPU_MESHES = MESHES | {
    "tp2-dp3": {"tp": 2, "dp": 3},
    "pp2-dp3": {"pp": 2, "dp": 3},
    "dp6-hybrid-zero3": {"dp": 6, "zero": 3, "dp_shard_size": 2},
}


def on_mesh(mesh, family, method):
    layers = 3 if "interleaved" in mesh else 2 if "pp" in GPU_MESHES[mesh] else 1
    model = FAMILIES[family].having(num_hidden_layers=layers, intermediate_size=75, n_inner=75)
    recipe = replace(on_gpu(model, **METHODS[method], **DROPOUT["dropout"]), **GPU_MESHES[mesh])
    # With a row for each rank, no term of a sum is zero.
    return replace(recipe, global_batch_size=max(recipe.dp, 3))


@pytest.mark.parametrize(
    ("mesh", "family", "method"),
    [
        ("tp2", "llama", "qlora"),
        ("tp3", "qwen3", "full"),
        ("pp2", "qwen3", "full"),
        ("dp3-zero0", "gpt2", "lora"),
        ("dp3-zero1", "qwen3", "full"),
        ("dp3-zero2", "gpt2", "full"),
        ("dp3-zero3", "llama", "full"),
        ("dp3-zero3", "qwen3", "qlora"),
        ("tp2-dp3", "llama", "full"),
        ("pp2-dp3", "qwen3", "full"),
        ("dp6-hybrid-zero3", "llama", "full"),
        ("tp3-dual-batch", "llama", "lora"),
        ("2x2x2-zero3-interleaved", "gpt2", "lora"),
    ],
)
def test_a_mesh_of_gpus_matches_one_cpu(lab, mesh, family, method):
    """A run also fails if its replicas end with different bits."""
    recipe = on_mesh(mesh, family, method)
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


def test_all_to_all_on_gpus_matches_one_cpu(lab):
    """OLMo 2's norms of queries and keys span the heads."""
    model = ELEVEN["olmo2"].having(num_hidden_layers=1)
    step = run_passes(export(lab.model_dir(model)), "--graft-train-pipeline=tp=2")
    assert "graft.start all_to_all" in step
    recipe = replace(on_gpu(model, **METHODS["full"]), tp=2)
    assert_matches(lab.graft(recipe), lab.graft(recipe.simplest_equivalent()))


@pytest.mark.parametrize("tp", [3, pytest.param(8, marks=pytest.mark.exhaustive)])
def test_bfloat16_summed_round_a_ring_is_as_close_as_pytorchs(lab, tp):
    model = LLAMA.having(num_hidden_layers=1, intermediate_size=75, num_attention_heads=8)
    lab.assert_matches_oracle(on_gpu(model, dtype="bfloat16", tp=tp))


def test_the_same_command_gives_the_same_bits_unless_nvls_is_asked_for(lab, monkeypatch):
    monkeypatch.setenv("GRAFT_EMULATED_SM", "90")
    recipe = replace(on_mesh("tp3", "qwen3", "full"), max_steps=1)
    assert have_same_bits(lab.graft_again(recipe), lab.graft_again(recipe))
    monkeypatch.setenv("NCCL_NVLS_ENABLE", "1")
    assert not have_same_bits(lab.graft_again(recipe), lab.graft_again(recipe))


@pytest.mark.parametrize(
    ("mesh", "reduction"), [("dp3-zero0", "all-reduce"), ("dp3-zero1", "reduce-scatter")]
)
def test_nccl_reduces_each_gradient_once_with_its_own_collective(lab, nccl_log, mesh, reduction):
    run = lab.graft_again(replace(on_mesh(mesh, "llama", "full"), max_steps=1))
    gradient_bytes = sum(4 * gradient.numel() for gradient in run.first_gradients.values())
    calls = [call for launch in nccl_log.of_gpu(0) for call in launch.calls]
    assert {name for name, _ in calls} <= {"all-reduce", "reduce-scatter", "all-gather"}
    assert gradient_bytes <= sum(size for name, size in calls if name == reduction)
    assert sum(size for name, size in calls if name != "all-gather") <= 1.2 * gradient_bytes
    # Small tensors share a call.
    assert len(calls) < len(run.first_gradients)


@pytest.mark.parametrize(
    ("options", "nvls"),
    [
        # Messages that are long enough for all channels.
        ({"tp": 3, "micro_batch_tokens": 40_000}, "0"),
        ({"tp": 3, "micro_batch_tokens": 40_000}, "1"),
        ({"pp": 3, "dp": 2}, "0"),
    ],
    ids=["tp3", "tp3-nvls", "pp3-dp2"],
)
def test_nccl_allocates_before_the_arenas_and_within_the_plan(
    lab, plan, nccl_log, monkeypatch, options, nvls
):
    monkeypatch.setenv("GRAFT_EMULATED_SM", "90")
    monkeypatch.setenv("NCCL_NVLS_ENABLE", nvls)
    alone = replace(on_gpu(LLAMA.having(num_hidden_layers=3, intermediate_size=75)), max_steps=1)
    recipe = replace(alone, **options)
    lab.graft_again(recipe)

    without_nccl = plan(alone).ranks[0].memory["libraries"]
    for rank in plan(recipe).ranks:
        for launches in nccl_log.of_replicas(rank, recipe):
            taken = taken_bytes(launches)
            last = next(launch for launch in reversed(launches) if launch.taken)
            # Too little else is in use for the first arena to exist.
            assert last.in_use - taken < rank.memory["weights"]
            assert taken <= rank.memory["libraries"] - without_nccl - NCCL_CODE_BYTES


def test_a_budget_can_turn_the_automatic_dual_batch_off(tmp_path):
    """Each half gathers weights of its own, and these are larger than the activations."""
    sizes = {"hidden_size": 1024, "intermediate_size": 65536, "num_attention_heads": 8}
    (tmp_path / "config.json").write_text(LLAMA.having(**sizes).config)
    options = {"model": tmp_path, "device": "cuda", "tp": 2, "dp": 2, "zero": 3, "offload": "none"}
    options |= {"max_length": 16, "micro_batch_tokens": 16384, "loss_chunk": 64}
    options |= {"feed_forward_tile": 64, "rebuild_all_inputs": True}
    paired, alone = api.plan(**options), api.plan(**options, dual_batch=False)
    assert paired.options.dual_batch
    assert alone.peak_memory_bytes < paired.peak_memory_bytes
    assert not api.plan(**options, max_memory=alone.peak_memory_bytes).options.dual_batch


@pytest.fixture
def files(lab, jsonl):
    return ("--model", lab.model_dir(LLAMA), "--data", jsonl(*map(asdict, ROWS[:2])))


@pytest.fixture
def train(graft, files, tmp_path):
    return lambda *options: graft("train", *files, "--output-dir", tmp_path / "out", *options)


@pytest.fixture
def compile_job(graft, files, tmp_path):
    def run(*options):
        folders = ("--output-dir", tmp_path / "out", "--job-dir", tmp_path / "job")
        assert graft("compile", *files, *folders, "--device", "cuda", *options).status == 0
        return [find_tool("graft-run"), tmp_path / "job" / "job.json"]

    return run


def test_auto_takes_the_gpu_with_bfloat16_and_reports_its_memory(train, tmp_path):
    result = train()
    assert result.status == 0, result.err
    assert "on a GPU (sm_80)" in result.err
    options = json.loads((tmp_path / "out" / SAVED_OPTIONS).read_text())["options"]
    assert (options["device"], options["dtype"]) == ("cuda", "bfloat16")
    assert read_metrics(tmp_path / "out")[0]["peak_memory_bytes"] > 0


def test_evaluation_on_a_pipeline_of_gpus_matches_the_cpu(graft, files):
    def loss(*options):
        result = graft("eval", *files, "--json", "--dtype", "float32", *options)
        return result.json_lines()[0]["loss"]

    assert loss("--device", "cuda", "--pp", 2) == pytest.approx(loss("--device", "cpu"), rel=1e-4)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("GRAFT_EMULATED_DEVICES", "0", "no usable GPU"),
        ("GRAFT_EMULATED_SM", "75", "compute capability 7.5"),
        ("GRAFT_CUDA_PLUGIN", "/absent.so", "cannot load the CUDA back end: /absent.so"),
    ],
)
def test_without_a_usable_gpu_only_auto_goes_on(train, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    assert train("--device", "cuda").is_refusal(cause)
    result = train()
    assert result.status == 0, result.err
    assert "Compiling for the CPU" in result.err
    assert result.err.count(cause) == 1


def test_the_real_plugin_says_why_it_has_no_gpu(train, monkeypatch):
    monkeypatch.delenv("GRAFT_CUDA_PLUGIN")
    assert train("--device", "cuda").is_refusal("no usable GPU")


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [(1, "ranks 0 and 1 have the same one"), (2, "this machine has 3 ranks and 2 GPUs")],
)
def test_too_few_gpus_are_refused(train, compile_job, monkeypatch, gpus, cause):
    monkeypatch.setenv("GRAFT_EMULATED_DEVICES", str(gpus))
    assert train("--dp", 3).is_refusal("3 ranks", f"{gpus} GPU")
    result = run_to_end(Launch(3).command(compile_job("--dp", 3)))
    assert result.returncode == 2
    assert result.stderr.count(cause) == 1


def test_ranks_that_each_see_only_their_own_gpu_train(compile_job, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAFT_EMULATED_DEVICES", "1")
    show_own_gpu = ["sh", "-c", 'GRAFT_EMULATED_FIRST_DEVICE=$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
    result = run_to_end(Launch(2).command([*show_own_gpu, *compile_job("--dp", 2)]))
    assert result.returncode == 0, result.stderr
    assert [line["step"] for line in read_metrics(tmp_path / "out")] == [1]


def test_too_little_memory_is_reported_before_loading(compile_job, monkeypatch):
    command = compile_job("--micro-batch-tokens", 65536)
    monkeypatch.setenv("GRAFT_EMULATED_MEMORY", str(64 << 20))
    result = run_to_end(command)
    assert (result.returncode, result.stdout) == (1, "")
    assert "too little device memory: the job needs at least" in result.stderr
    assert "are free" in result.stderr


def test_the_check_of_free_memory_counts_nccls_buffers(compile_job, nccl_log, monkeypatch):
    command = Launch(2).command(compile_job("--dp", 2))
    assert run_to_end(command).returncode == 0
    monkeypatch.setenv("GRAFT_EMULATED_MEMORY", str(taken_bytes(nccl_log.of_gpu(0)) + (64 << 10)))
    result = run_to_end(command)
    assert (result.returncode, result.stdout) == (1, "")
    assert "too little device memory: the job needs at least" in result.stderr


def test_a_rank_that_waits_on_its_gpu_ends_and_blames_the_stalled_one(compile_job):
    command = Launch(2).command(compile_job("--tp", 2, "--max-steps", 10**6, "--timeout", 3))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with child_process(command, **pipes, has_children=True) as mpirun:
        next(line for line in mpirun.stdout if json.loads(line)["event"] == "step")
        children = Path(f"/proc/{mpirun.pid}/task/{mpirun.pid}/children").read_text().split()
        second_rank = next(
            int(child)
            for child in children
            if b"OMPI_COMM_WORLD_RANK=1\0" in Path(f"/proc/{child}/environ").read_bytes()
        )
        os.kill(second_rank, signal.SIGSTOP)
        _, errors = mpirun.communicate(timeout=60)
    assert mpirun.returncode == 1
    assert errors.count("graft-run: error: ") == 1
    assert "rank 1: stalled" in errors
