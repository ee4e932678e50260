"""Keeps tokenized rows, under a key of everything that decides them.

An entry is a folder. Its index is written last, so one without an index was interrupted.
"""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import repeat
from pathlib import Path

from graft.data.held_out import held_out_flags
from graft.data.pipeline import encode_rows
from graft.data.rows_file import rows_writer
from graft.data.source import DataSource
from graft.data.statistics import Statistics
from graft.data.tokenizer import Tokenizer
from graft.errors import GraftError, InputError
from graft.model.folder import Limits
from graft.support.activity import activity
from graft.support.console import count, say
from graft.support.files import cache_dir, digest_of, sync, write_atomically

_SOURCES = Path(__file__).parent
_INDEX = "index.json"
_PARTS = ("rows.safetensors", "held-out.safetensors")


@dataclass(frozen=True)
class StoredRows:
    path: Path
    statistics: Statistics


def cached_rows(source: DataSource, tokenizer: Tokenizer, limits: Limits) -> list[StoredRows]:
    """As `stored_rows`, but empty instead of tokenizing."""
    return _read_entry(_entry_of(source, tokenizer, limits))


def stored_rows(source: DataSource, tokenizer: Tokenizer, limits: Limits) -> list[StoredRows]:
    """The source's rows, and then those that it holds out, if it does."""
    entry = _entry_of(source, tokenizer, limits)
    try:
        if not (parts := _read_entry(entry)):
            with _lock(entry, source):
                # Another run may have written it meanwhile.
                return _read_entry(entry) or _write_entry(entry, source, tokenizer, limits)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache {entry.parent}: {error.strerror}; set GRAFT_CACHE_DIR"
        ) from None
    say(f"Reusing the tokens of {source.name} from the cache")
    return parts


def _entry_of(source: DataSource, tokenizer: Tokenizer, limits: Limits) -> Path:
    code = [digest_of(path) for path in sorted(_SOURCES.rglob("*.py"))]
    key = repr((code, source, source.digests, tokenizer.identity, limits))
    return cache_dir() / "rows" / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def _read_entry(entry: Path) -> list[StoredRows]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        index = json.loads((entry / _INDEX).read_bytes())
        if all((entry / name).stat().st_size == part["bytes"] for name, part in index.items()):
            return [
                StoredRows(entry / name, Statistics.from_json(part["statistics"]))
                for name, part in index.items()
            ]
    return []


@contextmanager
def _lock(entry: Path, source: DataSource) -> Iterator[None]:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with activity(f"Waiting for another run that tokenizes {source.name}"):
                fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:  # Not every file system has locks.
            pass
        yield


def _remove_interrupted_entries(folder: Path) -> None:
    """A worker that is killed cannot remove what it wrote, which may be gigabytes."""
    for entry in folder.iterdir():
        if entry.is_dir() and not (entry / _INDEX).exists():
            with suppress(OSError), entry.with_suffix(".lock").open("r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not (entry / _INDEX).exists():
                    shutil.rmtree(entry)


def _write_entry(
    entry: Path, source: DataSource, tokenizer: Tokenizer, limits: Limits
) -> list[StoredRows]:
    _remove_interrupted_entries(entry.parent)
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir()
    names = [source.name, f"held out of {source.name}"][: 2 if source.held_out else 1]
    parts = [
        StoredRows(entry / file, Statistics(name, source.max_length))
        for file, name in zip(_PARTS, names, strict=False)
    ]
    try:
        _write_parts(parts, source, tokenizer, limits)
        _check_parts(parts, source)
        index = {}
        for part in parts:
            sync(part.path)
            size = part.path.stat().st_size
            index[part.path.name] = {"bytes": size, "statistics": asdict(part.statistics)}
        write_atomically(entry / _INDEX, json.dumps(index))
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise
    return parts


def _write_parts(
    parts: list[StoredRows], source: DataSource, tokenizer: Tokenizer, limits: Limits
) -> None:
    size = sum(path.stat().st_size for path in source.files())
    flags = held_out_flags(*source.held_out) if source.held_out else repeat(False)
    with ExitStack() as stack:
        writers = [stack.enter_context(rows_writer(part.path)) for part in parts]
        advance_to = stack.enter_context(activity(f"Tokenizing {source.name}", size, unit="bytes"))
        rows = encode_rows(source, tokenizer, limits, parts[0].statistics, advance_to)
        for (row, is_truncated), is_held_out in zip(rows, flags, strict=False):
            writers[is_held_out](row)
            parts[is_held_out].statistics.keep(row, truncated=is_truncated)


def _check_parts(parts: list[StoredRows], source: DataSource) -> None:
    if [digest_of(path) for path in source.files()] != source.digests:
        raise GraftError(f"{source.name} changed while it was being read")
    rows = [part.statistics.rows for part in parts]
    if not any(rows):
        causes = "; ".join(parts[0].statistics.warnings()) or "there are none"
        raise InputError(f"{source.name}: no rows are left: {causes}")
    if source.held_out and not all(rows):
        raise InputError(
            f"--eval-share {source.held_out[0]:g} of {count(sum(rows), 'row')} leaves none to "
            f"{'evaluate' if rows[0] else 'train'} on"
        )
