"""The half that runs on the GPU machine. One failed check hides no other."""

import json
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from devtool.shell import DevError, say

from gpu_check.benchmark import Benchmark, missing_peer_packages
from gpu_check.build import BUILD, build_runtime
from gpu_check.commands import CheckError, Runner
from gpu_check.parity import check_parity

# A kernel that hangs must leave time for the benchmark.
_HOPPER_SECONDS = 120


class _Summary:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.passed = True

    def check(self, name: str, action: Callable[[], str]) -> bool:
        say(name)
        start = time.monotonic()
        try:
            result, report = "pass", action()
        except (CheckError, OSError) as error:
            say(f"{name} failed: {error}")
            result, report = "FAIL", str(error).partition("\n")[0]
            self.passed = False
        self.add(name, result, report, time.monotonic() - start)
        return result == "pass"

    def add(self, name: str, result: str, report: str, seconds: float = 0) -> None:
        self.lines.append(f"{name:<34}{result:<8}{seconds:>4.0f} s  {report}")


def run_checks(archive: Path, tools: Path | None, seconds: float) -> bool:
    if not zipfile.is_zipfile(archive):
        raise DevError(f"{archive} is not a bundle; `tools/dev gpu-check prepare` writes one")
    runner = Runner((tools or BUILD / "bin").absolute(), "cuda", time.monotonic() + seconds)
    summary = _Summary()
    with tempfile.TemporaryDirectory(prefix="graft-gpu-check-") as name:
        bundle = Path(name)
        with zipfile.ZipFile(archive) as content:
            content.extractall(bundle)
        build = partial(build_runtime, runner, bundle / "third-party")
        is_built = tools is not None or summary.check("build", build)
        if is_built and summary.check("device", partial(_describe_device, runner)):
            _check_results(runner, bundle, summary)
            has_hopper_passed = _check_hopper(runner, bundle, summary)
            _run_benchmark(Benchmark(runner, bundle / "benchmark"), summary, has_hopper_passed)
    print("", *summary.lines, sep="\n")
    return summary.passed


def _read_machine(runner: Runner) -> dict[str, object]:
    return dict(
        json.loads(runner.output_of(runner.tools / "graft-run", "--machine", runner.device))
    )


def _describe_device(runner: Runner) -> str:
    return ", ".join(f"{key} {value}" for key, value in _read_machine(runner).items())


def _check_results(runner: Runner, bundle: Path, summary: _Summary, hopper: bool = False) -> bool:
    # With `auto`, products this small would go to cuBLASLt.
    setting = {"GRAFT_HOPPER_KERNELS": "always" if hopper else "never"}
    checks = {"conformance": partial(_run_conformance_suite, runner, **setting)}
    for folder in sorted((bundle / "parity").glob("*-bf16" if hopper else "*")):
        checks[f"parity {folder.name}"] = partial(check_parity, runner, folder, **setting)
    suffix = ", Hopper" if hopper else ""
    results = [summary.check(name + suffix, check) for name, check in checks.items()]
    return all(results)


def _check_hopper(runner: Runner, bundle: Path, summary: _Summary) -> bool:
    if "sm_90" not in _read_machine(runner).values():
        return False
    deadline = min(runner.deadline, time.monotonic() + _HOPPER_SECONDS)
    return _check_results(replace(runner, deadline=deadline), bundle, summary, hopper=True)


def _run_conformance_suite(runner: Runner, **variables: str) -> str:
    command = (runner.tools / "graft-selftest", "--device", runner.device)
    result = runner.attempt(*command, cwd=None, **variables)
    print(result.stdout, flush=True)
    if result.returncode != 0:
        raise CheckError(f"graft-selftest gave {result.returncode}; its output is above")
    return "the table is above"


def _run_benchmark(benchmark: Benchmark, summary: _Summary, with_hopper: bool) -> None:
    if not summary.check("random weights", benchmark.write_weights):
        return
    is_timed = summary.check("Graft", partial(benchmark.time_graft, GRAFT_HOPPER_KERNELS="never"))
    if with_hopper:
        time_hopper = partial(benchmark.time_graft, GRAFT_HOPPER_KERNELS="auto")
        is_timed |= summary.check("Graft, Hopper", time_hopper)
    if is_timed:
        summary.check("time per kernel", benchmark.profile)
    if missing := missing_peer_packages():
        summary.add("Transformers + PEFT", "not run", f"Python lacks {' and '.join(missing)}")
    else:
        summary.check("Transformers + PEFT", benchmark.time_peer)
        summary.check("the same, compiled", partial(benchmark.time_peer, "--compile"))
