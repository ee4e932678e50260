"""The checkout's places, and running other programs."""

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Shared by all checkouts.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graft-dev"

Argument = str | Path


class DevError(Exception):
    """A failure whose message is all that the user needs."""


def say(message: str) -> None:
    print(f"tools/dev: {message}", file=sys.stderr, flush=True)


def parallel_jobs() -> int:
    if level := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL"):
        return int(level)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits until no other command holds the lock at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def succeeds(*command: Argument) -> bool:
    """Runs a command in the checkout. Its output is the user's result."""
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def run(*command: Argument) -> None:
    """Runs a step that must succeed. Its output is progress, so it goes to standard error."""
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode != 0:
        raise DevError(f"failed: {_quoted(command)}")


def attempt(*command: Argument, cwd: Path = ROOT) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False
    )


def output_of(*command: Argument, cwd: Path = ROOT) -> str:
    """Runs a step that must succeed, and shows what it printed only if it fails."""
    result = attempt(*command, cwd=cwd)
    if result.returncode != 0:
        raise DevError(f"failed: {_quoted(command)}\n{result.stdout}{result.stderr}".rstrip())
    return result.stdout


def _quoted(command: tuple[Argument, ...]) -> str:
    return shlex.join(map(str, command))
