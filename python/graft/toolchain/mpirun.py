"""Starts a mesh's ranks with Open MPI, and finds the cause of a failure in what it prints."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from graft.errors import GraftError, InputError
from graft.support.files import read_text
from graft.support.processes import failure

MPIRUN = "mpirun"

# More than this is a typing error or a forgotten host file, and would bring the machine down.
_MAX_RANKS_A_CORE = 32
# Other hosts do not inherit the environment. Ranks that disagree on NCCL's settings can hang.
_FORWARDED_PREFIXES = ("NCCL_", "GRAFT_HOPPER_")
_RANK_ERROR = re.compile(r"graft-run: error: (.*)")
_KILLED_RANK = re.compile(
    r"process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on\s+"
    r"signal (?P<signal>\d+)"
)
_RULE = re.compile(r"^-{20,}\n?", re.MULTILINE)


@dataclass(frozen=True)
class Launch:
    """How many ranks to start, and where."""

    ranks: int
    hostfile: Path | None = None

    @property
    def needs_mpirun(self) -> bool:
        return self.ranks > 1 or self.hostfile is not None

    @property
    def fits_this_machine(self) -> bool:
        return self.hostfile is None and self.ranks <= _MAX_RANKS_A_CORE * _cores()

    def check(self) -> None:
        if self.needs_mpirun and shutil.which(MPIRUN) is None:
            raise GraftError(f"a mesh needs Open MPI, but {MPIRUN} is not on PATH")
        if self.hostfile is not None:
            lines = read_text(self.hostfile).splitlines()
            if not any(line.partition("#")[0].strip() for line in lines):
                raise InputError(f"{self.hostfile} names no host")
        elif not self.fits_this_machine:
            raise InputError(
                f"the mesh has {self.ranks:,} ranks, but this machine takes at most "
                f"{_MAX_RANKS_A_CORE * _cores()}; name more machines with --hostfile"
            )

    def command(self, rank_command: Sequence[str | Path]) -> list[str | Path]:
        # Binding would put all of a rank's threads on one core. Filling host after host keeps
        # tensor-parallel ranks, which are neighbours, together.
        command: list[str | Path] = [MPIRUN, "-n", str(self.ranks), "--bind-to", "none"]
        command += ["--map-by", "slot", "--oversubscribe", "--allow-run-as-root"]
        if self.hostfile is None:
            command += ["--host", f"localhost:{self.ranks}"]
        else:
            command += ["--hostfile", self.hostfile]
            for name in sorted(os.environ):
                command += ["-x", name] if name.startswith(_FORWARDED_PREFIXES) else []
        for name, value in self._parameters().items():
            if f"OMPI_MCA_{name}" not in os.environ:
                command += ["--mca", name, value]
        return [*command, *rank_command]

    def _parameters(self) -> dict[str, str]:
        # Ranks have nothing to save when they are told to end, so they need no grace period.
        parameters = {"odls_base_sigkill_timeout": "0"}
        if self.hostfile is None:
            parameters |= {
                # Shared memory only. Probing for fabrics would slow the start.
                "pml": "ob1",
                "btl": "self,vader",
                # mpirun insists on finding ssh, or a stand-in, even if it has no use for it.
                "plm_rsh_agent": "false",
            }
        return parameters


def first_failure(status: int, output: str) -> GraftError:
    """The error that ended a mesh, without those that followed from it."""
    # mpirun names a rank that died of a signal only if that was the first to end.
    if killed := _KILLED_RANK.search(output):
        return failure(f"rank {killed['rank']} on {killed['host']}", -int(killed["signal"]), "")
    if error := _RANK_ERROR.search(output):
        is_bad_input = status == InputError.exit_status
        return InputError(error[1]) if is_bad_input else GraftError(error[1])
    explanation = _RULE.sub("", output).strip()
    if status < 0:
        return failure(MPIRUN, status, explanation)
    return GraftError(f"{MPIRUN} failed with exit status {status}\n{explanation}".strip())


def without_notices(output: str) -> str:
    """What the ranks printed. Open MPI puts its own notices between two rules."""
    return "".join(_RULE.split(output)[::2]).strip()


def _cores() -> int:
    return len(os.sched_getaffinity(0))
