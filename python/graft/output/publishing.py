"""Moves a set of finished files into a folder, in place of the set that Graft last put there."""

import filecmp
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.errors import InputError
from graft.model.folder import CONFIG, GENERATION_CONFIG, VOCABULARY_FILES, tokenizer_files
from graft.model.weights import WEIGHT_INDEX
from graft.output.inputs import Inputs
from graft.output.ownership import (
    MODEL_CARD,
    MODEL_SHARDS,
    PENDING,
    PLOT,
    RECORD,
    RESULTS,
    Ownership,
    sampled_digest,
)
from graft.support.files import files_under, sync

STAGING_PREFIX = ".partial-graft-"
# They describe the metrics, and stay as long as those do.
_REPORTS = (PLOT, MODEL_CARD)
# Beside another tokenizer, these are not read.
_INERT = {*VOCABULARY_FILES, "merges.txt"} - {"tokenizer.json"}


class Publication:
    """The files in `staging`, on their way to `folder`. `flag` is the option that named that."""

    def __init__(self, folder: Path, staging: Path, inputs: Inputs, part: str, flag: str) -> None:
        self.folder = folder
        self.staging = staging
        # What `graft-run` will write into the folder itself, after the publication.
        self.pending: list[str] = []
        # Called once the files are in place, while the folder is still locked.
        self.afterwards: list[Callable[[], None]] = []
        self._inputs = inputs
        self._part = part
        self._flag = flag

    def check(self, *coming: str) -> None:
        """Refuses unless the staged files, and those still `coming`, can be published."""
        self._plan(Ownership(self.folder), coming)

    def publish(self) -> None:
        ownership = Ownership(self.folder)
        moved, stale = self._plan(ownership, ())
        staged = map(str, files_under(self.staging))
        earlier = ownership.entries({*self._earlier(ownership), *staged})
        digests = {name: sampled_digest(self.staging / name) for name in moved}
        for name in moved:
            sync(self.staging / name)
        # If this process is killed on the way, the old and the new files are all still Graft's.
        ownership.write(self._part, earlier | dict.fromkeys(moved, PENDING))
        for name in stale:
            self._delete(self.folder / name)
        # The weights come last, so that new ones are never there without their configs.
        for name in sorted(moved, key=lambda name: name.endswith(".safetensors")):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.staging / name).replace(self.folder / name)
        kept = {name: digest for name, digest in earlier.items() if name not in stale}
        ownership.write(self._part, dict.fromkeys(self.pending, PENDING) | kept | digests)
        for parent in {(self.folder / name).parent for name in moved}:
            with suppress(OSError):  # Not every file system can sync a folder.
                sync(parent)

    def _plan(self, ownership: Ownership, coming: Iterable[str]) -> tuple[list[str], list[str]]:
        """The staged files to move, and the earlier ones to delete."""
        staged = [str(name) for name in files_under(self.staging)]
        new = {*staged, *coming, *self.pending}
        moved = [name for name in staged if not self._is_there_already(name)]
        stale = [
            name
            for name in self._earlier(ownership)
            if staged and name not in new and name not in _REPORTS and ownership.owns(name)
        ]
        changed = [*moved, *coming, *self.pending, *stale, RECORD]
        for name in changed:
            self._inputs.refuse_loss_of(self.folder / name, self._flag)
        if self._part == RESULTS:
            changed += [name for name in self._read_along_with(new) if name not in new]
        refuse_foreign(ownership, changed, self._flag)
        return moved, stale

    def _earlier(self, ownership: Ownership) -> list[str]:
        names = ownership.names(self._part)
        if ownership.has_record(self._part):
            return names
        # With no record to say who wrote them, those that do no harm are left.
        return [name for name in names if name not in _INERT and not name.endswith(".py")]

    def _is_there_already(self, name: str) -> bool:
        """Weights are too large to compare."""
        path = self.folder / name
        is_comparable = path.is_file() and not name.endswith(".safetensors")
        return is_comparable and filecmp.cmp(self.staging / name, path, shallow=False)

    def _read_along_with(self, new: set[str]) -> list[str]:
        """Files that would change the results for whoever loads the folder."""
        names: list[str] = []
        if tokenizer_files(self.staging):
            names += {str(name) for name in tokenizer_files(self.folder)} - _INERT
        if CONFIG in new and ADAPTER_CONFIG not in new:
            names += [path.name for path in self.folder.glob(MODEL_SHARDS)]
            names += [WEIGHT_INDEX, GENERATION_CONFIG, ADAPTER_CONFIG, ADAPTER_WEIGHTS]
        return sorted(names)

    def _delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        if path.parent != self.folder:
            with suppress(OSError):  # Succeeds only if nothing is left.
                path.parent.rmdir()


def refuse_foreign(ownership: Ownership, names: Iterable[str], flag: str = "--output-dir") -> None:
    for name in names:
        if ownership.is_foreign(name):
            raise in_the_way(ownership.folder / name, flag)
        parent = (ownership.folder / name).parent
        if parent.exists() and not parent.is_dir():
            raise in_the_way(parent, flag)


def in_the_way(path: Path, flag: str = "--output-dir") -> InputError:
    return InputError(
        f"{path} is in the way, and Graft did not write it, or it was changed since; move it, or "
        f"choose another {flag}"
    )


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A temporary folder on the same file system, from which files move at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
