"""Runs the conformance cases, each suite in a process of its own.

A fault on a GPU fails every later call of its process, and a wrong barrier hangs it.
"""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase

from devtool.shell import parallel_jobs

from gpu_check.commands import Runner, describe_exit, output_of, quote
from gpu_check.step import CheckError, NotApplicableError, Result, Status
from gpu_check.variants import Variant

# Most of a suite's time goes to its references, on one core. Each process takes some GPU memory.
_MAX_PROCESSES = 8
# The collectives need MPI.
_MESH_SUITE = "Ranks"


@dataclass(frozen=True)
class _SuiteRun:
    passed: list[str]
    skipped: list[str]
    # Cases, and what else went wrong with the process.
    failures: list[str]


def check_conformance(
    runner: Runner, variant: Variant, cases: str, suites: str, suite_seconds: float
) -> Result:
    """`cases` is a filter of GoogleTest's, and `suites` a pattern that narrows it."""
    listed = _list_cases(runner, cases)
    if not listed:
        raise CheckError(f"no case matches {cases}")
    chosen = {suite: names for suite, names in listed.items() if fnmatchcase(suite, suites)}
    if not chosen:
        raise NotApplicableError("none of its cases was chosen")
    with ThreadPoolExecutor(min(parallel_jobs(), _MAX_PROCESSES)) as pool:
        runs = list(
            pool.map(lambda it: _run_suite(runner, variant, it, suite_seconds), chosen.values())
        )
    passed = sum(len(run.passed) for run in runs)
    skipped = [name for run in runs for name in run.skipped]
    failures = [failure for run in runs for failure in run.failures]
    line = f"{passed} of {sum(map(len, chosen.values()))} cases passed"
    return Result(
        line + (f", {len(skipped)} skipped" if skipped else ""),
        Status.PASS if passed and not failures else Status.FAIL,
        "\n".join(failures),
        {"passed": passed, "skipped": skipped, "failures": failures},
    )


def _list_cases(runner: Runner, cases: str) -> dict[str, list[str]]:
    """The full names, by suite."""
    program = runner.tools / "graft-selftest"
    listed: dict[str, list[str]] = {}
    suite = ""
    for line in output_of(program, "--gtest_list_tests", f"--gtest_filter={cases}").splitlines():
        if not line.startswith(" "):
            suite = line.partition(".")[0]
        elif suite != _MESH_SUITE:
            listed.setdefault(suite, []).append(f"{suite}.{line.split()[0]}")
    return listed


def _run_suite(runner: Runner, variant: Variant, cases: list[str], seconds: float) -> _SuiteRun:
    flags = ("--gtest_brief=0", "--gtest_color=no", f"--gtest_filter={':'.join(cases)}")
    command = (runner.tools / "graft-selftest", "--device", runner.device, *flags)
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        try:
            status = subprocess.run(
                command,
                env=os.environ | variant.variables,
                stdout=file,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                check=False,
            ).returncode
            ending = describe_exit(status) if status != 0 else None
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {seconds:.0f} s"
        file.seek(0)
        output = file.read()
    print(f"$ {quote(command)}\n{output}\n", end="")

    def marked(mark: str) -> list[str]:
        names = re.findall(rf"\[ +{mark} +\] ([^\s,]+)", output)
        return [name for name in cases if name in names]

    passed, skipped, failures = marked("OK"), marked("SKIPPED"), marked("FAILED")
    if unfinished := [name for name in cases if name not in passed + skipped + failures]:
        failures.append(f"{unfinished[0]}: the process {ending or describe_exit(0)}")
    elif ending and not failures:
        failures.append(f"after {cases[-1]}: the process {ending}")
    return _SuiteRun(passed, skipped, failures)
