"""Builds the runtime with sanitizers, and runs its tests there."""

import os
from pathlib import Path

from devtool import cmake, packages
from devtool.shell import ROOT, attempt, parallel_jobs, run, say, succeeds

# Not 1 or 2, which tests expect of a run that fails.
_FINDING = "exitcode=99"
_OPTIONS = {
    # Tests replace `operator new` to count its calls, but not all of its forms.
    "ASAN_OPTIONS": f"{_FINDING}:alloc_dealloc_mismatch=0",
    "UBSAN_OPTIONS": f"{_FINDING}:print_stacktrace=1",
    "OMP_WAIT_POLICY": "passive",
}
_TARGETS = (
    "graft-runtime-tests",
    "graft-selftest",
    "graft-selftest-emulated",
    "graft-if-simd",
    "graft-collective-tests",
    "graft-strict-library",
)


def build(preset: str, *targets: str) -> Path:
    """Returns the folder of the programs, and sets the environment that they need."""
    packages.require(packages.RUNTIME + packages.SANITIZERS)
    folder = ROOT / "build" / preset
    cmake.configure(preset, folder, "-DGRAFT_USE_CCACHE=ON")
    run("cmake", "--build", folder, f"-j{parallel_jobs()}", "--target", *targets)
    os.environ.update(_OPTIONS)
    return folder / "bin"


def detect_leaks_if_possible(fuzzer: Path) -> None:
    """LeakSanitizer stops threads with ptrace, which some containers forbid."""
    os.environ["LSAN_OPTIONS"] = "detect_leaks=1"
    if attempt(fuzzer, "-runs=0").returncode != 0:
        say("LeakSanitizer does not work here, so leaks go unchecked")
        os.environ["LSAN_OPTIONS"] = "detect_leaks=0"


def build_tests() -> Path:
    return build("asan", *_TARGETS, "graft-fuzzers")


def check_memory() -> bool:
    programs = build_tests()
    detect_leaks_if_possible(programs / "graft-fuzz-manifest")
    options = ("--output-on-failure", "--no-tests=error", f"-j{parallel_jobs()}")
    return succeeds("ctest", "--test-dir", programs.parent, *options)
