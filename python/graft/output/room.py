"""Whether a disk can take what a command is about to write."""

import resource
import shutil
from pathlib import Path

from graft.errors import InputError
from graft.support.console import format_bytes


def free_bytes(folder: Path) -> int | None:
    """None if the file system does not say, as with some that mount a bucket."""
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total > 0 else None


def has_room(folder: Path, needed: int) -> bool:
    free = free_bytes(folder)
    return free is None or needed <= free


def check_room(folder: Path, needed: int, what: str, advice: str) -> None:
    if not has_room(folder, needed):
        raise InputError(
            f"not enough disk space for {what}: {format_bytes(needed)} is needed, and {folder} has "
            f"{format_bytes(free_bytes(folder) or 0)} free; make room, or {advice}"
        )


def may_write_file_of(size: int) -> bool:
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return limit == resource.RLIM_INFINITY or size <= limit


def check_file_size(size: int) -> None:
    if not may_write_file_of(size):
        raise InputError(
            f"no room for a file of {format_bytes(size)}: it is over this process's limit on a "
            "file's size; raise that with `ulimit -f`"
        )
