"""Reading and writing small files, with failures reported as bad input."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from graft.errors import InputError

# Several times those of the largest tokenizers.
_MAX_JSON_BYTES = 2**27
_MAX_JSON_VALUES = 10_000_000


def read_text(path: Path, max_bytes: int | None = None) -> str:
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None


def read_json_object(path: Path, max_values: int = _MAX_JSON_VALUES) -> dict[str, Any]:
    text = read_text(path, _MAX_JSON_BYTES)
    # Before any memory is spent on them. Each value but the root follows one of these signs.
    if len(text) > max_values and sum(map(text.count, ",[{")) > max_values:
        raise InputError(f"{path} has more than the limit of {max_values:,} JSON values")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: malformed JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object")
    return content


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")


def require_utf8(path: Path | str) -> None:
    """A job is JSON, which holds only text, and the tokenizers library takes no other path."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise InputError(f"the path {shown} is not valid UTF-8; rename it") from None


def write_atomically(path: Path, text: str) -> None:
    """Concurrent readers see the old file or the whole new one."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def files_under(folder: Path) -> list[Path]:
    """At any depth, and relative to `folder`."""
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def cache_dir() -> Path:
    if folder := os.environ.get("GRAFT_CACHE_DIR"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "graft"
