"""Splits a command's arguments into settings and a run file.

argparse can't take both TRL's `--bf16 true` and a bare switch before the run file, and its errors
come with a page of usage.
"""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graft.errors import InputError
from graft.options.kinds import FLAG, SOURCES, TARGETS, TRUTH_WORDS
from graft.options.names import look_up
from graft.options.table import SPECS
from graft.options.token_lists import TOKEN_INDICES, TOKENS

SHORT_FLAGS = {"-o": "--output"}
_RUN_FILE_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_RUN_FILE_BYTES = 2**16


def split_arguments(arguments: Sequence[str]) -> tuple[list[tuple[str, object]], Path | None]:
    settings: list[tuple[str, object]] = []
    run_file = None
    words = deque(arguments)
    while words:
        word = words.popleft()
        if word.startswith("-"):
            flag, equals, value = word.partition("=")
            flag = SHORT_FLAGS.get(flag, flag)
            settings.append((flag, value if equals else _take_value(flag, words)))
        elif run_file is None and _is_run_file(word):
            run_file = Path(word)
        else:
            raise InputError(
                f"unexpected argument {word!r}; besides options, a command takes one run file "
                f"({', '.join(_RUN_FILE_SUFFIXES)})"
            )
    return settings, run_file


def _take_value(flag: str, words: deque[str]) -> object:
    kind = SPECS[look_up(flag)[0]].kind
    if kind is FLAG:
        return words.popleft() if words and words[0].lower() in TRUTH_WORDS else True
    if not words or _is_flag(words[0]):
        raise InputError(f"{flag} needs a value")
    if kind not in (TARGETS, SOURCES, TOKENS, TOKEN_INDICES):
        return words.popleft()
    # TRL separates targets with spaces, and so does a shell the files of a pattern.
    values = [words.popleft()]
    while words and not _is_flag(words[0]):
        if _is_run_file(words[0]) and not (kind is SOURCES and _holds_rows(words[0])):
            break
        values.append(words.popleft())
    return values


def _holds_rows(word: str) -> bool:
    """A .json file after --data is more data, unless it is one object with mostly options."""
    path = Path(word)
    if path.suffix.lower() != ".json":
        return False
    with suppress(OSError, ValueError, RecursionError):
        if path.stat().st_size <= _MAX_RUN_FILE_BYTES:
            content = json.loads(path.read_bytes())
            keys = content if isinstance(content, dict) else {}
            return 2 * sum(key.replace("-", "_") in SPECS for key in keys) <= len(keys)
    return True


def _is_flag(word: str) -> bool:
    return word.startswith("--") or word in SHORT_FLAGS


def _is_run_file(word: str) -> bool:
    return word.lower().endswith(_RUN_FILE_SUFFIXES)
