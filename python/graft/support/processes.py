"""Starts Graft's tools and workers so that none outlives this process."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from graft.errors import GraftError, InputError

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_END_CHILDREN = 5


def find_tool(name: str) -> str:
    """The tool installed beside this Python, or else on PATH."""
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if path is None:
        raise GraftError(
            f"{name} is neither beside {sys.executable} nor on PATH; "
            "install Graft again, or in a checkout run `tools/dev setup`"
        )
    return path


@contextmanager
def child_process(
    command: Sequence[str | Path],
    *,
    stdout: IO[str] | int,
    stderr: IO[str] | int,
    has_children: bool = False,
) -> Iterator[subprocess.Popen[str]]:
    """Runs `command`, and kills it if the block is left before it ends.

    A command that `has_children` gets SIGTERM first, so that it can end them.
    """
    ending = signal.SIGTERM if has_children else signal.SIGKILL
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
        preexec_fn=_die_with_parent(ending),
        # Out of Ctrl-C's reach: at a second signal, mpirun exits without cleaning up.
        start_new_session=has_children,
    )
    with process:
        try:
            yield process
        finally:
            process.send_signal(ending)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END_CHILDREN)
            process.kill()
            process.wait()


def run_to_end(command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    with child_process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def failure(name: str, status: int, message: str) -> GraftError:
    """The error for a child that ended with a non-zero status."""
    if status == InputError.exit_status:
        return InputError(message or f"{name} refused its input")
    if status > 0:
        return GraftError(message or f"{name} failed with exit status {status}")
    cause = f"{name} died of signal {-status} ({signal.strsignal(-status)})"
    if -status == signal.SIGKILL:
        cause += "; the machine may be out of memory"
    return GraftError(f"{cause}\n{message}".strip())


def _die_with_parent(ending: signal.Signals) -> Callable[[], None] | None:
    """A parent that is killed outright can't clean up, so the kernel is asked to."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, int(ending))
        if os.getppid() != parent:
            os._exit(1)

    return in_child
