"""The half that runs on the GPU machine."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_check.report import Report
from gpu_check.scheduler import run_steps
from gpu_check.selection import select_steps
from gpu_check.steps import StepList, steps_of_kernel
from gpu_check.workspace import open_workspace


@dataclass(frozen=True)
class Request:
    bundle: Path
    work: Path
    report: Path
    # Built tools, or None to build them.
    tools: Path | None
    # On the clock of `time.monotonic`.
    deadline: float
    # Multiplies each step's time limit.
    patience: float
    steps: Sequence[str]
    kernel: str | None
    cases: str | None


def run_checks(request: Request) -> bool:
    work = request.work.absolute()
    open_workspace(request.bundle, work)
    report = Report(work / "history", request.report)
    patterns, cases = list(request.steps), request.cases
    if request.kernel:
        kernel_steps, cases = steps_of_kernel(request.kernel)
        patterns += kernel_steps
    elif cases and not patterns:
        patterns = ["conformance*"]
    steps = StepList(work, request.tools, report.results, cases, request.patience).all()
    # So that the running steps are ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    run_steps(select_steps(steps, patterns, report.results), report, request.deadline)
    return report.conclude()
