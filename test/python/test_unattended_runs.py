"""A run outlives its console, keeps a recent checkpoint, and suits the machine that it shares."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import graft as api
import pytest
from graft.support.processes import find_tool
from graft.support.stopping import ECHO_SECONDS, stop_on_signal
from graft.toolchain import runtime

ADAPTER = "adapter_model.safetensors"
# So short that every step is overdue.
ALWAYS = 1e-9


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(llama, jsonl, out):
    rows = jsonl(*({"input_ids": list(range(10 + index, 30))} for index in range(4)))
    return {"model": llama, "data": rows, "output_dir": out, "max_steps": 5, "threads": 1}


def words(run):
    return [str(it) for name, value in run.items() for it in (f"--{name}", value)]


def command(run):
    return [sys.executable, "-m", "graft", "train", *words(run)]


def checkpoints_in(folder):
    return sorted(path.name for path in folder.glob("checkpoint-*"))


def test_a_run_outlives_its_terminal(run, out):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command(run), **streams, start_new_session=True) as process:
        os.close(theirs)
        shown = b""
        while b"Loading" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
    assert process.returncode == 0
    assert (out / ADAPTER).exists()


@pytest.mark.parametrize("redirection", ["2>&1 | true", ">/dev/full 2>&1", "<&- >&- 2>&-"])
def test_a_run_needs_no_log(run, out, redirection):
    script = f'set -o pipefail; unset PYTHONUNBUFFERED; "$@" {redirection}'
    subprocess.run(["bash", "-c", script, "bash", *command(run)], check=True)
    assert (out / ADAPTER).exists()


def test_a_compiled_job_needs_no_reader_and_removes_its_timed_checkpoint(run, out, tmp_path):
    job = api.compile_job(**run, job_dir=tmp_path / "job", save_minutes=ALWAYS)
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([find_tool("graft-run"), job], stdout=writer, check=True)
    os.close(writer)
    assert (out / ADAPTER).exists()
    assert checkpoints_in(out) == []


def test_training_does_not_wait_for_a_console_that_blocks(run, out):
    steps = 600  # Their events would not fit into a pipe.

    def block(_step):
        deadline = time.monotonic() + 60
        while not list(out.glob(f".partial-*/{ADAPTER}")):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    assert (
        api.train(**run | {"max_steps": steps}, global_batch_size=1, on_step=block).steps == steps
    )


def test_hangups_only_ever_ask(tmp_path):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with stop_on_signal(tmp_path / "stop", lambda: True):
            signal.raise_signal(signal.SIGHUP)
            time.sleep(ECHO_SECONDS)
            signal.raise_signal(signal.SIGHUP)
        assert (tmp_path / "stop").exists()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with stop_on_signal(tmp_path / "under-nohup", lambda: True):
            signal.raise_signal(signal.SIGHUP)
        assert not (tmp_path / "under-nohup").exists()
    finally:
        signal.signal(signal.SIGHUP, previous)


def test_a_signal_after_the_last_step_costs_no_weights(run, out, monkeypatch):
    def signalled(*_):
        signal.raise_signal(signal.SIGTERM)
        return "plot"

    monkeypatch.setattr("graft.reports.files.draw", signalled)
    api.train(**run)
    assert (out / ADAPTER).exists()


def test_by_default_a_crash_costs_under_fifteen_minutes_and_no_memory(run, tmp_path):
    job = json.loads(api.compile_job(**run, job_dir=tmp_path / "job").read_text())
    assert 0 < job["checkpoints"]["save_seconds"] < 15 * 60
    job["checkpoints"]["save_seconds"] = ALWAYS
    events = []
    runtime.run_job(job, tmp_path, events.append)
    assert [it["checkpoint_bytes"] for it in events if it["event"] == "start"] == [0]
    assert [it["step"] for it in events if it["event"] == "checkpoint"] == [1, 2, 3, 4]


@pytest.mark.parametrize("mesh", [{}, {"dp": 2}], ids=["alone", "mesh"])
def test_a_timed_checkpoint_outlives_a_crash_and_not_success(run, out, tmp_path, mesh, monkeypatch):
    run |= mesh
    api.train(**run | {"output_dir": tmp_path / "whole"})
    assert checkpoints_in(tmp_path / "whole") == []

    def crash(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("graft.workflows.training.write_reports", crash)
        api.train(**run, save_minutes=ALWAYS)
    assert checkpoints_in(out) == ["checkpoint-4"]

    steps = []
    api.train(**run, resume_from_checkpoint="auto", on_step=steps.append)
    assert [step.step for step in steps] == [5]
    assert (out / ADAPTER).read_bytes() == (tmp_path / "whole" / ADAPTER).read_bytes()
    assert checkpoints_in(out) == []


def test_timed_checkpoints_push_out_none_that_was_asked_for(run, out):
    api.train(**run | {"max_steps": 8}, save_minutes=ALWAYS, save_steps=3, save_total_limit=2)
    assert checkpoints_in(out) == ["checkpoint-3", "checkpoint-6"]


@pytest.mark.parametrize("value", ["1", "1,4", "4096", "many", "0"])
def test_omp_num_threads_limits_the_default(value, graft, llama, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    machine = runtime.describe_machine("cpu")
    expected = 1 if value.startswith("1") else machine["cores"]
    assert machine["threads"] == expected
    compiled = graft("compile", "--model", llama, "--max-memory", "1TB", "-o", tmp_path / "p.json")
    assert f"the plan is for {expected} thread" in compiled.err


def test_the_planner_loads_the_runtimes_openmp():
    def find_openmp(tool):
        listing = subprocess.check_output(["ldd", find_tool(tool)], text=True)
        return {Path(path).resolve() for path in re.findall(r"/\S*/libg?omp\S*", listing)}

    assert len(find_openmp("graft-run")) == 1
    assert find_openmp("graft-opt") == find_openmp("graft-run")


def test_threads_win_over_omp_num_threads(graft, run, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert "on 1 thread " in graft("train", *words(run | {"threads": "auto"})).err
    again = run | {"threads": 2, "overwrite_output_dir": True}
    assert "on 2 threads" in graft("train", *words(again)).err


@pytest.mark.parametrize(
    ("settings", "spins"),
    [({}, "2000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_waiting_threads_soon_sleep(settings, spins):
    command = [find_tool("graft-run"), Path("absent.json")]
    environment = {"OMP_DISPLAY_ENV": "verbose", **settings}
    shown = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert shown.rpartition("GOMP_SPINCOUNT = ")[2].startswith(f"'{spins}'")
