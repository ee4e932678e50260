"""Keeps two runs out of one output folder. The kernel frees the lock of a run that is killed."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graft.errors import InputError

# Not the folder itself, which `graft-run` locks.
_LOCK_FILE = ".graft-lock"


def check_not_in_use(folder: Path) -> None:
    """Also notices a `graft-run` that the user started."""
    for path in (folder / _LOCK_FILE, folder):
        _check_not_locked(path, folder)


@contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and removes it again if nothing was put there."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = _acquire(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        _check_not_locked(folder, folder)
        yield
    finally:
        (folder / _LOCK_FILE).unlink(missing_ok=True)
        os.close(descriptor)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _acquire(folder: Path) -> int:
    path = folder / _LOCK_FILE
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if not _try_lock(descriptor):
            os.close(descriptor)
            raise _in_use(folder)
        # The last holder may have deleted the file between our opening and our locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def _check_not_locked(path: Path, folder: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return
    is_free = _try_lock(descriptor)
    os.close(descriptor)
    if not is_free:
        raise _in_use(folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network file systems have no locks, and must still be usable.
        return not isinstance(error, BlockingIOError)
    return True


def _in_use(folder: Path) -> InputError:
    return InputError(f"another run is using {folder}; wait for it, or choose another --output-dir")
