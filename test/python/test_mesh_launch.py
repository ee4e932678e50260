"""Starting ranks, and ending all of them whatever goes wrong."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest
from graft.support.processes import find_tool
from graft.support.stopping import ECHO_SECONDS
from graft.toolchain.mpirun import Launch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

# Generous, because it only bounds how long a failing test takes.
DEADLINE_SECONDS = 60


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def files(llama, jsonl, out):
    rows = jsonl(*({"input_ids": list(range(10 + index, 20 + 3 * index))} for index in range(4)))
    return ("--model", llama, "--data", rows, "--output-dir", out)


def losses(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["loss"] for line in lines]


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class EndlessRun:
    """`graft train` on two ranks, as a process of its own."""

    def __init__(self, arguments):
        command = [sys.executable, "-m", "graft", "train", *arguments, "--max-steps", 100_000_000]
        self.launcher = psutil.Popen(
            [str(word) for word in command],
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.processes = [self.launcher]

    def wait_for_a_step(self):
        assert any(line.startswith("step 1/") for line in self.launcher.stderr)
        (self.mpirun,) = self.launcher.children()
        self.ranks = {
            int(rank.environ()["OMPI_COMM_WORLD_RANK"]): rank for rank in self.mpirun.children()
        }
        self.processes += [self.mpirun, *self.ranks.values()]

    def wait_for_the_end(self):
        """The exit status and the error, once no process is left."""
        status = self.launcher.wait(DEADLINE_SECONDS)
        wait_until(lambda: all(map(has_ended, self.processes)))
        return status, self.launcher.stderr.read().partition("graft: error: ")[2]


@pytest.fixture
def start(files):
    runs = []

    def start_run(*options):
        runs.append(EndlessRun([*files, *options]))
        runs[-1].wait_for_a_step()
        return runs[-1]

    yield start_run
    for run in runs:
        for process in run.processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        run.launcher.communicate()


@pytest.mark.parametrize(("axis", "rank"), [("--tp", 0), ("--pp", 1)])
def test_a_killed_rank_is_named_and_ends_the_others(start, out, axis, rank):
    run = start(axis, 2)
    assert all(r.cpu_affinity() == run.launcher.cpu_affinity() for r in run.ranks.values())
    run.ranks[rank].kill()
    status, error = run.wait_for_the_end()
    assert status == 1
    assert re.fullmatch(rf"rank {rank}\b.* died\b.*\n", error)
    assert [path.name for path in out.iterdir()] == ["metrics.jsonl"]


def test_a_paused_rank_is_named_and_ends_the_others(start):
    run = start("--dp", 2, "--timeout", 3)
    run.ranks[1].suspend()
    status, error = run.wait_for_the_end()
    assert status == 1
    assert error.startswith("rank 1: ")
    assert len(error.splitlines()) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_even_a_paused_rank_ends_with_the_launcher(start, number):
    run = start("--dp", 2)
    run.ranks[1].suspend()
    run.launcher.send_signal(number)
    if number == signal.SIGINT:
        # The first asks for a checkpoint, which a paused rank never gives.
        assert any(line.startswith("Stopping") for line in run.launcher.stderr)
        time.sleep(ECHO_SECONDS)
        run.launcher.send_signal(number)
    assert run.wait_for_the_end()[0] != 0


def test_ranks_end_with_mpirun(start):
    run = start("--dp", 2)
    run.mpirun.kill()
    status, error = run.wait_for_the_end()
    assert status == 1
    assert error.startswith("mpirun died of signal 9")


def test_bad_input_that_only_the_ranks_find_is_one_message(graft, files, llama, tmp_path):
    incomplete = shutil.copytree(llama, tmp_path / "incomplete")
    tensors = load_file(llama / "model.safetensors")
    del tensors["model.norm.weight"]
    save_file(tensors, incomplete / "model.safetensors")
    result = graft("train", *files, "--model", incomplete, "--pp", 2, "--dp", 2)
    assert result.is_refusal("model.norm.weight")
    assert result.err.count("model.norm.weight") == 1
    assert "-----" not in result.err


@pytest.mark.parametrize(
    ("mesh", "cause", "nearest"),
    [
        ("--tp 8", "tp can be at most 4", "--tp 4 --dp 2  (8 ranks)"),
        ("--pp 4", "can be at most 3", "--pp 2 --dp 2  (4 ranks)"),
        ("--pp 2 --pp-schedule interleaved", "can be at most 3", "--pp 2  (2 ranks)"),
        ("--tp 5 --pp 4", "can be at most", "--tp 4 --pp 3  (12 ranks)"),
    ],
)
def test_a_mesh_that_cannot_work_is_refused_with_the_nearest(graft, files, mesh, cause, nearest):
    assert graft("train", *files, *mesh.split()).is_refusal(cause, f"  {nearest}")


def test_a_zero_pattern_must_match(graft, files):
    result = graft("train", *files, "--dp", 2, "--zero-pattern", "model.layer.0=3")
    assert result.is_refusal("model.layer.0")


def test_a_host_file_and_a_compiled_job_give_the_local_run(
    graft, files, llama, out, tmp_path, monkeypatch
):
    options = (*files, "--tp", 2, "--max-steps", 3)
    local = graft("train", *options)
    assert local.status == 0, local.err
    assert "2 ranks of" in local.err

    monkeypatch.chdir(tmp_path)
    (tmp_path / "hosts").write_text("localhost slots=2\n")
    listed = graft("train", *options, "--hostfile", "hosts", "--output-dir", "listed")
    assert listed.status == 0, listed.err
    assert losses(tmp_path / "listed") == losses(out)
    assert not list(tmp_path.glob(".graft-*"))

    compile_job = ("compile", *options, "--job-dir", "job", "--output-dir", "own")
    assert graft(*compile_job).status == 0
    command = Launch(ranks=2).command([find_tool("graft-run"), tmp_path / "job/job.json"])
    subprocess.run(command, check=True, capture_output=True, cwd=llama)
    assert losses(tmp_path / "own") == losses(out)
    PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(llama), tmp_path / "own")
    assert graft(*compile_job, "--overwrite-output-dir").is_refusal("adapter_model.safetensors")


def test_mpiruns_own_failure_is_passed_on(graft, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hosts").write_text("localhost slots=many\n")
    result = graft("train", *files, "--dp", 2, "--hostfile", "hosts")
    assert result.status == 1
    assert "hostfile" in result.err.partition("graft: error: mpirun failed")[2]


def test_other_hosts_get_the_settings_that_ranks_must_agree_on(monkeypatch, tmp_path):
    monkeypatch.setenv("NCCL_NVLS_ENABLE", "1")
    monkeypatch.setenv("HF_TOKEN", "secret")
    command = Launch(2, tmp_path / "hosts").command(["graft-run"])
    forwarded = [name for flag, name in pairwise(command) if flag == "-x"]
    assert "NCCL_NVLS_ENABLE" in forwarded
    assert "HF_TOKEN" not in forwarded
