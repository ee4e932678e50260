"""Runs the fuzzers of test/Fuzz."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from devtool import python_env, sanitize
from devtool.shell import ROOT, run, say, succeeds

NAMES = ("safetensors", "manifest", "program", "ir")
# These take seeds from the compiler.
COMPILED_NAMES = ("program", "ir")

_SOURCES = ROOT / "test" / "Fuzz"
_FOLDER = ROOT / "build" / "fuzz"
_FINDINGS = _FOLDER / "findings"
_OPTIONS = (
    *("-max_len=200000", "-timeout=60", "-rss_limit_mb=2048"),
    *("-print_funcs=0", "-print_final_stats=1"),
    # Or a few large inputs would take most of the time.
    "-entropic_scale_per_exec_time=1",
)


def fuzz(names: Sequence[str], seconds: int) -> bool:
    _FINDINGS.mkdir(parents=True, exist_ok=True)
    if failed := [name for name in names if not _fuzz(name, seconds)]:
        say(f"fuzzing failed: {', '.join(failed)}; the inputs are in {_FINDINGS}")
    return not failed


def _fuzz(name: str, seconds: int) -> bool:
    corpus = _FOLDER / name
    corpus.mkdir(exist_ok=True)
    if name in COMPILED_NAMES:
        run(python_env.PYTHON, _SOURCES / "seeds.py", name, corpus)
    if name == "ir":
        tools = sanitize.build("asan-compiler", "graft-opt", "graft-translate")
        script = _SOURCES / "mutate_ir.py"
        return succeeds(python_env.PYTHON, script, tools, corpus, _FINDINGS, f"--seconds={seconds}")

    programs = sanitize.build("asan-fuzz", f"graft-fuzz-{name}")
    fuzzer = programs / f"graft-fuzz-{name}"
    sanitize.detect_leaks_if_possible(fuzzer)
    seeds = (programs.parent / "test" / "Fuzz" / f"{name}.seeds").read_text().splitlines()
    for index, seed in enumerate(map(Path, seeds)):
        shutil.copy(seed, corpus / f"fixture-{index}")
    # The readers sync what they write, which is slow on a disk.
    if os.access("/dev/shm", os.W_OK):
        os.environ.setdefault("TMPDIR", "/dev/shm")
    options = (f"-max_total_time={seconds}", f"-artifact_prefix={_FINDINGS}/{name}-")
    return succeeds(fuzzer, corpus, *_OPTIONS, *options)
