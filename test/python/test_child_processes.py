"""Children and the progress shown for them, with a shell script in place of graft-run."""

import os
import sys

import pytest
from graft.errors import GraftError, InputError
from graft.reports.progress import report_progress
from graft.support.files import read_text
from graft.support.worker import call_in_worker
from graft.toolchain import runtime

START = {
    "event": "start",
    "total_steps": 11,
    "trainable_parameters": 1234,
    "frozen_parameters": 56789,
    "state_bytes": 2**20,
    "activation_bytes": 2**21,
    "workspace_bytes": 0,
    "device": "cpu",
    "threads": 2,
    "simd": "avx2",
}
STEP = {
    "event": "step",
    "step": 1,
    "loss": 2.5,
    "tokens": 600,
    "step_seconds": 2,
    "peak_memory_bytes": 2**30,
}


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    def run(body, on_event=print):
        script = tmp_path / "script"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        monkeypatch.setattr(runtime, "find_tool", lambda _: script)
        runtime.run_job({}, tmp_path, on_event)

    return run


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [("exit 2", 2, "^cause$"), ("exit 1", 1, "^cause$"), ("kill -9 $$", 1, "out of memory")],
)
def test_the_runtimes_failure_becomes_ours(run_script, ending, status, message):
    with pytest.raises(GraftError, match=message) as raised:
        run_script(f"echo 'graft-run: error: cause' >&2; {ending}")
    assert raised.value.exit_status == status


def test_an_interrupt_ends_the_runtime(run_script):
    def interrupt(event):
        raise KeyboardInterrupt(event["pid"])

    with pytest.raises(KeyboardInterrupt) as raised:
        run_script("""echo '{"pid": '$$'}'; exec sleep 60""", interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(raised.value.args[0], 0)


def test_the_worker_is_another_process_and_passes_errors_on(tmp_path):
    assert call_in_worker(os.getppid) == os.getpid()
    with pytest.raises(InputError, match="cannot read"):
        call_in_worker(read_text, tmp_path / "absent")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with report_progress(training=True) as report:
        report({"event": "load", "done": 1, "total": 2})
        report(START)
        report(STEP | {"loss": None, "skipped": True})
        report(STEP | {"step": 11, "eval_loss": 1.25})
    out, err = capsys.readouterr()
    assert out == ""
    assert ("\x1b[" in err) == terminal
    assert "1,234 trainable" in err
    assert "step 1 was skipped" in err
    assert "loss 2.5000  300 tokens/s  1.00 GiB  0:00 left" in err
    assert "held-out loss 1.2500" in err
