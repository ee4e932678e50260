"""Runs the conformance suite: the kernels in one process, then the collectives among several."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from graft.errors import GraftError
from graft.support.console import say
from graft.support.processes import child_process, failure, find_tool
from graft.toolchain import runtime
from graft.toolchain.mpirun import MPIRUN, Launch, without_notices

_TOOL = "graft-selftest"
# Odd, so that tensors divide unevenly.
_CPU_RANKS = 3


def run_selftest(device: str) -> None:
    machine = runtime.describe_machine(device)
    command = [find_tool(_TOOL), "--device", machine["device"]]
    _run(command, has_ranks=False)

    ranks = machine["gpus"] if machine["device"] == "cuda" else _CPU_RANKS
    if ranks < 2:
        say("Collectives were not checked: they need two GPUs")
    elif shutil.which(MPIRUN) is None:
        say(f"Collectives were not checked: {MPIRUN} is not on PATH")
    else:
        print(f"\nCollectives among {ranks} ranks", flush=True)
        _run(Launch(ranks).command(command), has_ranks=True)


def _run(command: Sequence[str | Path], *, has_ranks: bool) -> None:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        child_process(
            command, stdout=subprocess.PIPE, stderr=log, has_children=has_ranks
        ) as process,
    ):
        assert process.stdout is not None
        for line in process.stdout:
            print(line, end="", flush=True)
        status = process.wait()
        log.seek(0)
        messages = log.read()
    if status == 0:
        return
    cause = without_notices(messages).replace(f"{_TOOL}: error: ", "")
    if status == GraftError.exit_status and not cause:
        cause = "the self-test failed; the cases are above"
    raise failure(_TOOL, status, cause)
