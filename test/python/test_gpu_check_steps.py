"""How `tools/dev gpu-check` chooses, limits and reports its steps, whatever they do."""

import importlib
import json
import os
import signal
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]

# Other tests leave threads in this process. The forked steps here use none of their locks.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    names = {}
    for module in ("commands", "conformance", "report", "scheduler", "selection", "variants"):
        names |= vars(importlib.import_module(f"gpu_check.{module}"))
    return SimpleNamespace(**names | vars(importlib.import_module("gpu_check.workspace")))


@pytest.fixture
def call(parts, tmp_path):
    """Returns the report's results."""

    def run(steps, *patterns, seconds=60):
        report = parts.Report(tmp_path / "history", tmp_path / "report")
        chosen = parts.select_steps(steps, patterns, report.results)
        parts.run_steps(chosen, report, time.monotonic() + seconds)
        run.has_passed = report.conclude()
        return json.loads((tmp_path / "report" / "results.json").read_text())

    return run


@pytest.fixture
def step(parts):
    def make(name, action=lambda: None, seconds=30, **traits):
        def act():
            action()
            return parts.Result("done")

        return parts.Step(name, act, seconds, **traits)

    return make


def test_a_hang_a_crash_or_an_error_costs_only_what_needs_it(parts, call, step, tmp_path):
    def hang():
        parts.output_of("sh", "-c", f"echo $$ > {tmp_path}/pid; echo so far; exec sleep 600")

    results = call(
        [
            step("hang", hang, seconds=2),
            step("crash", lambda: os.kill(os.getpid(), signal.SIGKILL)),
            step("error", lambda: 1 / 0),
            step("after", needs=("hang",)),
            step("unrelated"),
        ]
    )
    assert not call.has_passed
    assert {name: (it["status"], it["line"]) for name, it in results.items()} == {
        "hang": ("FAIL", "stopped at its limit of 2 s"),
        "crash": ("FAIL", "its process was ended by SIGKILL"),
        "error": ("FAIL", "ZeroDivisionError: division by zero"),
        "after": ("not run", "it needs hang"),
        "unrelated": ("pass", "done"),
    }
    assert results["hang"]["details"].endswith("\nso far")
    assert "Traceback" in (tmp_path / "report" / "log.txt").read_text()
    status = Path("/proc", (tmp_path / "pid").read_text().strip(), "status")
    assert not status.exists() or "zombie" in status.read_text()


def test_the_report_is_written_as_the_steps_run(parts, call, step, tmp_path):
    def read_report():
        print("half way")
        files = sorted((tmp_path / "report").glob("*.txt"))
        return parts.Result("".join(path.read_text() for path in files))

    seen = call([step("first", lambda: print("logged")), parts.Step("second", read_report, 30)])
    for text in ("logged", "half way", "done", "running"):
        assert text in seen["second"]["line"]


def test_steps_that_find_no_time_fail_the_call_and_are_named(call, step, capsys):
    results = call([step("slow", lambda: time.sleep(600)), step("late")], seconds=0.5)
    assert not call.has_passed
    assert results["late"]["line"] == "no time was left"
    assert capsys.readouterr().out.endswith("--steps slow late\n")


def test_only_concurrent_steps_overlap(call, step, tmp_path):
    def await_second():
        while not (tmp_path / "second").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        (tmp_path / "first").touch()

    steps = [
        step("first", await_second, seconds=10, is_concurrent=True),
        step("second", (tmp_path / "second").touch, is_concurrent=True),
        step("timed", (tmp_path / "first").unlink),
    ]
    call(steps)
    assert call.has_passed


def test_a_second_call_repeats_only_what_may_have_changed(call, step):
    steps = [
        step("build"),
        step("weights", is_lasting=True),
        step("train-a", needs=("build", "weights")),
        step("train-b", needs=("build", "weights")),
    ]

    def repeated(*patterns):
        results = call(steps, *patterns)
        assert len(results) == len(steps)
        return [name for name, it in results.items() if it["is_from_this_call"]]

    assert repeated() == ["build", "weights", "train-a", "train-b"]
    assert repeated("*-b") == ["build", "train-b"]
    assert repeated() == ["build", "train-a", "train-b"]
    assert repeated("weights") == ["weights"]


def test_an_earlier_pass_does_not_stand_in_for_a_step_that_cannot_run(call, step):
    later = [step("train", needs=("build",)), step("compare", needs=("train",))]
    call([step("build"), *later])
    results = call([step("build", lambda: sys.exit(3)), *later])
    assert not call.has_passed
    assert [name for name, it in results.items() if it["is_from_this_call"]] == ["build"]


def test_an_unknown_step_is_refused(parts, call, step):
    with pytest.raises(parts.DevError, match="no step matches b; the steps are a"):
        call([step("a")], "b")


def test_a_suite_that_hangs_or_fails_loses_no_other(parts, tmp_path):
    program = tmp_path / "graft-selftest"
    program.write_text(
        r"""#!/bin/sh
case "$*" in
  *list_tests*) printf 'Hangs.\n  A\n  B\nFails.\n  A\nWorks.\n  A\nRanks.\n  A\n';;
  *=Hangs.*) echo '[       OK ] Hangs.A (1 ms)'; exec sleep 600;;
  *=Fails.*) echo '[  FAILED  ] Fails.A (1 ms)'; exit 1;;
  *=Works.*) echo '[       OK ] Works.A (1 ms)';;
esac
"""
    )
    program.chmod(0o755)
    result = parts.check_conformance(parts.Runner(tmp_path, "cuda"), parts.PORTABLE, "*", "*", 2)
    assert (result.status, result.line) == ("FAIL", "2 of 4 cases passed")
    assert result.figures["failures"] == ["Hangs.B: the process was stopped after 2 s", "Fails.A"]


def test_the_workspace_lasts_as_long_as_its_bundle(parts, tmp_path):
    def open_with(content, folder):
        with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
            archive.writestr(zipfile.ZipInfo("file"), content)
        parts.open_workspace(tmp_path / "bundle.zip", folder)
        return {path.name for path in folder.iterdir()}

    open_with("old", tmp_path / "work")
    (tmp_path / "work" / "weights").touch()
    assert "weights" in open_with("old", tmp_path / "work")
    assert "weights" not in open_with("new", tmp_path / "work")
    with pytest.raises(parts.DevError, match="holds other files"):
        open_with("new", tmp_path)
