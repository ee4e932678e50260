"""The memory that each rank may use, from capacities alone, so that it is the same every time."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graft.errors import InputError
from graft.options import Options
from graft.options.mesh import ranks_of
from graft.planning.needs import Needs
from graft.support.console import count, format_bytes
from graft.toolchain import runtime

# The rest is left to the system, and to the process that starts the ranks.
_USABLE_SHARE = 0.9
# The limit's file in versions 2 and 1 of Linux's control groups, by their controller's name.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@dataclass(frozen=True)
class Budget:
    bytes: int
    origin: str

    def __str__(self) -> str:
        size = format_bytes(self.bytes) if self.bytes >= 2**20 else count(self.bytes, "byte")
        return f"{size} ({self.origin})"


def find_budget(options: Options, *, for_this_machine: bool) -> Budget | None:
    if options.max_memory is not None:
        return Budget(options.max_memory, "--max-memory")
    if not for_this_machine:
        return None
    if options.device == "cuda":
        try:
            return Budget(runtime.describe_machine("cuda")["gpu_memory_bytes"], "the GPU's memory")
        except InputError:  # A plan needs no GPU.
            return None
    ranks = ranks_of(options)
    sharing = f", among {count(ranks, 'rank')}" if ranks > 1 else ""
    usable = int(_USABLE_SHARE * host_capacity())
    return Budget(usable // ranks, f"{_USABLE_SHARE:.0%} of this machine's memory{sharing}")


def check_host_memory(options: Options, needs: Needs) -> None:
    """For the GPUs of this machine. The allowance is left out, since it is a guess."""
    held = (it.host_memory_bytes - it.host_memory.get("libraries", 0) for it in needs.ranks)
    needed, capacity = options.dp * sum(held), host_capacity()
    if needed > capacity:
        raise InputError(
            f"the run needs {format_bytes(needed)} of host memory for what it offloads and saves, "
            f"and this machine has {format_bytes(capacity)}; `graft plan` shows the parts"
        )


def host_capacity(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of the containers that this process is in."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # No limit reads "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for line in lines:
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group, mount = Path(name.lstrip("/")), root / "sys/fs/cgroup" / controller
            files += [mount / it / _LIMIT_FILES[controller] for it in (group, *group.parents)]
    return files
