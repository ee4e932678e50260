"""Holds randomized runs, graphs and orders of passes to PyTorch, for some minutes or some counts.

The cases are those of test/EndToEnd/test_randomized.py. `tools/dev soak kills` is another soak,
which kills and resumes training.
"""

import argparse
import itertools
import json
import math
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TESTS = "test/EndToEnd/test_randomized.py"
# The seeds of one pytest session, whose runs share their models.
ROUND = {"run": 60, "graph": 600, "order": 200}
DEFAULT_COUNTS = {"run": 500, "graph": 5000, "order": 2000}


@dataclass(frozen=True)
class Case:
    kind: str
    seed: int
    outcome: str
    # What it combined, if it passed.
    traits: list[str]

    @property
    def command(self) -> str:
        seeds = {kind: range(0) for kind in ROUND} | {self.kind: range(self.seed, self.seed + 1)}
        return " ".join([".venv/bin/pytest", *pytest_arguments(seeds)])


def pytest_arguments(seeds: dict[str, range]) -> list[str]:
    return [TESTS, *(f"--randomized-{kind}s={it.start}:{it.stop}" for kind, it in seeds.items())]


def kind_and_seed(test_name: str) -> tuple[str, int] | None:
    match = re.search(r"\[(run|graph|order)(\d+)\]$", test_name)
    return (match[1], int(match[2])) if match else None


class Soak:
    """A plugin for pytest, which gathers the cases' outcomes and ends the session in time."""

    def __init__(self, minutes: float, log: Path | None) -> None:
        self.cases: list[Case] = []
        self._end, self._log = time.monotonic() + 60 * minutes, log

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._end

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Runs and graphs take turns, so that a short soak has both."""
        seen: Counter[str] = Counter()
        turns = {}
        for item in items:
            if case := kind_and_seed(item.name):
                turns[item] = seen[case[0]] / ROUND[case[0]]
                seen[case[0]] += 1
        items[:] = sorted(turns, key=turns.__getitem__)

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self.is_over:
            item.session.shouldstop = "the time is up"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        found = kind_and_seed(report.nodeid)
        if found is None or (report.when != "call" and report.passed):
            return
        traits = [str(value) for name, value in report.user_properties if name == "trait"]
        case = Case(*found, report.outcome, traits)
        self.cases.append(case)
        if self._log:
            with self._log.open("a") as log:
                print(json.dumps(asdict(case)), file=log)


def print_totals(cases: Sequence[Case]) -> None:
    for kind, group in itertools.groupby(sorted(cases, key=lambda it: it.kind), lambda it: it.kind):
        own = list(group)
        outcomes = Counter(case.outcome for case in own)
        traits = Counter(trait for case in own for trait in case.traits)
        print(f"{kind}s {own[0].seed} to {own[-1].seed}: {listed(outcomes)}")
        if traits:
            print(f"  with {listed(traits)}")
    for case in cases:
        if case.outcome == "failed":
            print(f"failed: {case.command}")


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, help="stop after this long")
    for kind, count in DEFAULT_COUNTS.items():
        text = f"how many (default: {count}, or no limit with --minutes)"
        parser.add_argument(f"--{kind}s", type=int, help=text)
    parser.add_argument("--seed", type=int, default=0, help="the first of each kind (default: 0)")
    parser.add_argument("--log", type=Path, help="append a line of JSON for each case")
    args = parser.parse_args()
    for name in ("minutes", "runs", "graphs", "seed"):
        if not 0 <= (getattr(args, name) or 0) < math.inf:
            parser.error(f"--{name} must be a number from 0 up")
    return args


def main() -> int:
    args = parse_arguments()
    minutes = math.inf if args.minutes is None else args.minutes
    soak = Soak(minutes, args.log and args.log.absolute())
    remaining = {}
    for kind, count in DEFAULT_COUNTS.items():
        given = getattr(args, f"{kind}s")
        default = count if args.minutes is None else sys.maxsize
        remaining[kind] = range(args.seed, args.seed + (default if given is None else given))

    os.chdir(ROOT)
    # More threads only slow tensors this small.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    status: int = pytest.ExitCode.OK
    while any(remaining.values()) and not soak.is_over:
        seeds = {kind: it[: ROUND[kind] - it.start % ROUND[kind]] for kind, it in remaining.items()}
        remaining = {kind: it[len(seeds[kind]) :] for kind, it in remaining.items()}
        # In this process, so that PyTorch is imported once.
        status = pytest.main([*pytest_arguments(seeds), "--quiet", "--tb=short"], [soak])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            break
    print_totals(soak.cases)
    if any(case.outcome == "failed" for case in soak.cases):
        return 1
    return 0 if status == pytest.ExitCode.INTERRUPTED and soak.is_over else status


if __name__ == "__main__":
    sys.exit(main())
