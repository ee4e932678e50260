"""Checks and times the CUDA runtime on a machine that lacks the compiler and a network."""

import argparse
import importlib.util
import os
import sys
import time
from pathlib import Path

from devtool.shell import ROOT, DevError, say

from gpu_check.shapes import SHAPES

_MINUTES = 9.5
_INTERRUPTED = 130


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__)
    add = parser.add_subparsers(dest="half", required=True).add_parser
    prepare = add("prepare", help="write the bundle, on a machine with the compiler")
    run = add("run", help="build the runtime and check it against the bundle, on a GPU machine")
    for half in (prepare, run):
        half.add_argument(
            "--bundle",
            type=Path,
            default=ROOT / "build" / "gpu-check.zip",
            metavar="FILE",
            help="default: build/gpu-check.zip",
        )
    prepare.add_argument(
        "--shape", choices=SHAPES, default="llama-3-8b", help="the benchmark's model"
    )
    run.add_argument(
        "--steps",
        nargs="+",
        default=[],
        metavar="PATTERN",
        help="run only these steps, such as 'gradients-*', and what they need",
    )
    kernels = run.add_mutually_exclusive_group()
    kernels.add_argument(
        "--kernel",
        choices=("attention", "matmul"),
        help="run only this kernel's conformance cases and timings",
    )
    kernels.add_argument(
        "--cases", metavar="FILTER", help="run only these conformance cases, such as 'Norms.*'"
    )
    run.add_argument(
        "--report",
        type=Path,
        default=os.environ.get("OUT") or ROOT / "build" / "gpu-check" / "report",
        metavar="DIR",
        help="where the report goes (default: $OUT if it is set, or build/gpu-check/report)",
    )
    run.add_argument(
        "--work",
        type=Path,
        default=ROOT / "build" / "gpu-check" / "work",
        metavar="DIR",
        help="where weights and results are kept between calls (default: build/gpu-check/work)",
    )
    run.add_argument(
        "--tools", type=Path, metavar="DIR", help="use the graft-run and graft-selftest built here"
    )
    run.add_argument(
        "--minutes",
        type=float,
        default=_MINUTES,
        help="stop what is not done by then; more stretches the steps' limits (default: 9.5)",
    )
    return parser.parse_args()


def _run(options: argparse.Namespace) -> bool:
    # The import of PyTorch counts too.
    deadline = time.monotonic() + 60 * options.minutes
    from gpu_check.check import Request, run_checks

    return run_checks(
        Request(
            bundle=options.bundle,
            work=options.work,
            report=options.report,
            tools=options.tools,
            deadline=deadline,
            patience=max(options.minutes / _MINUTES, 1),
            steps=options.steps,
            kernel=options.kernel,
            cases=options.cases,
        )
    )


def main() -> int:
    options = _parse_arguments()
    try:
        if importlib.util.find_spec("torch") is None:
            raise DevError(f"{sys.executable} has no PyTorch; start tools/dev with one that has")
        if options.half == "prepare":
            from gpu_check.bundle import write_bundle

            write_bundle(options.bundle, options.shape)
            return 0
        return 0 if _run(options) else 1
    except (DevError, OSError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, DevError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
