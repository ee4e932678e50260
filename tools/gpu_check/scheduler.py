"""Runs each step in a process of its own, so that a hang or a crash costs only that step."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path

from gpu_check.commands import describe_exit, last_lines
from gpu_check.report import Report
from gpu_check.step import CheckError, NotApplicableError, Result, Status, Step

_SECONDS_TO_END = 3


def run_steps(steps: Sequence[Step], report: Report, deadline: float) -> None:
    """In their order. `deadline` is on the clock of `time.monotonic`."""
    running: list[_Attempt] = []
    try:
        for step in steps:
            while not all(_can_run_beside(step, attempt.step) for attempt in running):
                _collect(running, report)
            if refusal := _find_obstacle(step, report, deadline):
                report.refuse(step, refusal)
            else:
                running.append(_Attempt(step, report.begin(step), deadline))
        while running:
            _collect(running, report)
    finally:
        for attempt in running:
            attempt.end()


def _can_run_beside(step: Step, other: Step) -> bool:
    return step.is_concurrent and other.is_concurrent and other.name not in step.needs


def _find_obstacle(step: Step, report: Report, deadline: float) -> Result | None:
    for name in step.needs:
        needed = report.latest(name)
        if needed.status == Status.NOT_APPLICABLE:
            return Result(needed.line, Status.NOT_APPLICABLE)
        if needed.status != Status.PASS:
            return Result(f"it needs {name}", Status.NOT_RUN)
    return Result("no time was left", Status.NOT_RUN) if time.monotonic() >= deadline else None


def _collect(running: list["_Attempt"], report: Report) -> None:
    """Waits until some step has ended or is overdue."""
    seconds = min(attempt.deadline for attempt in running) - time.monotonic()
    wait([attempt.receiver for attempt in running], max(seconds, 0))
    for attempt in list(running):
        if result := attempt.poll():
            running.remove(attempt)
            report.finish(attempt.step, result)


class _Attempt:
    def __init__(self, step: Step, log: Path, deadline: float) -> None:
        self.step, self._log, self._start = step, log, time.monotonic()
        self.deadline = min(deadline, self._start + step.limit_seconds)
        # Forking spares each step the import of PyTorch. It is safe as long as this process
        # neither computes with PyTorch nor asks it about the GPU.
        context = multiprocessing.get_context("fork")
        self.receiver, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_serve, args=(step, log, sender))
        self._process.start()
        sender.close()

    def poll(self) -> Result | None:
        """Ends the step's processes if it gives a result."""
        if self.receiver.poll():
            try:
                result: Result = self.receiver.recv()
            except EOFError:
                self._process.join(_SECONDS_TO_END)
                result = self._failure(f"its process {describe_exit(self._process.exitcode)}")
        elif time.monotonic() >= self.deadline:
            result = self._failure(f"stopped at its limit of {self.deadline - self._start:.0f} s")
        else:
            return None
        self.end()
        return replace(result, seconds=time.monotonic() - self._start)

    def end(self) -> None:
        """Gently at first: Ninja's compilers are in groups of their own, which only it can end."""
        assert self._process.pid is not None
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
                give_up = time.monotonic() + _SECONDS_TO_END
                # Until the group is empty, so that the next step finds the GPU's memory free.
                while time.monotonic() < give_up:
                    self._process.join(0)
                    os.killpg(self._process.pid, 0)
                    time.sleep(0.01)
        self._process.kill()
        self.receiver.close()

    def _failure(self, cause: str) -> Result:
        return Result(cause, Status.FAIL, last_lines(self._log.read_text(errors="replace")))


def _serve(step: Step, log: Path, sender: Connection) -> None:
    # All that the step starts is in this group, and ends with it.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout = sys.stderr = log.open("a", buffering=1)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    sender.send(_act(step))


def _act(step: Step) -> Result:
    try:
        return step.action()
    except NotApplicableError as reason:
        return Result(str(reason), Status.NOT_APPLICABLE)
    except CheckError as error:
        line, _, details = str(error).partition("\n")
        return Result(line, Status.FAIL, details)
    except Exception as error:
        traceback.print_exc()
        return Result(f"{type(error).__name__}: {error}".partition("\n")[0], Status.FAIL)
