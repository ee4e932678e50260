"""A record's values by name, whatever the letter case, and lists that were saved as text."""

import ast
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from graft.data.readers.json_values import decode
from graft.data.readers.record import Record, TableRecord, check_nesting
from graft.errors import InputError

_NAMES_LISTED = 30
_NAME_CHARACTERS_LISTED = 40
# Python's parser takes some hundred bytes for each character.
_MAX_LITERAL_CHARACTERS = 2**20
_EMPTY: tuple[object, ...] = (None, "", [], {}, "[]", "{}")


class Fields:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._spellings = _spellings(tuple(record))

    @property
    def names(self) -> list[str]:
        """In lower case."""
        return list(self._spellings)

    def get(self, name: str) -> Any:
        """None if it is absent or null: tables that were saved as JSON fill gaps with nulls."""
        if name in self.record:
            return self.record[name]
        keys = self._spellings.get(_folded(name), [])
        if len(keys) > 1:
            raise InputError(f"both {keys[0]!r} and {keys[1]!r} could be the column {name}")
        return self.record[keys[0]] if keys else None

    def has(self, *names: str) -> bool:
        return all(self.get(name) is not None for name in names)

    def has_column(self, name: str) -> bool:
        """Even if it is null."""
        return _folded(name) in self._spellings

    def filled(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that hold something: writers fill gaps with empty text and lists too."""
        return [name for name in names if self.has_column(name) and self.get(name) not in _EMPTY]

    def without(self, names: Iterable[str | None]) -> "Fields":
        folded = {_folded(name) for name in names if name}
        return Fields({key: it for key, it in self.record.items() if _folded(key) not in folded})

    def require(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise InputError(f"the row has no {name}; its columns are: {self}")
        return value

    def structure(self, name: str) -> Any:
        """A list or an object, which a cell holds as JSON, or as pandas prints it."""
        value = self.get(name)
        if not isinstance(value, str):
            return value
        return _parsed(value) if value.strip() else None

    def text_or_messages(self, name: str) -> Any:
        """Only a table has to save messages as text. Elsewhere, such text is meant as text."""
        value = self.require(name)
        if isinstance(self.record, TableRecord) and value.startswith(("[{", "{")):
            parsed = _parsed(value)
            if _is_whole_message(parsed) or (
                isinstance(parsed, list) and all(map(is_message, parsed))
            ):
                return parsed
        return value

    def __str__(self) -> str:
        names = [
            key[:_NAME_CHARACTERS_LISTED] + (" (null)" if value is None else "")
            for key, value in self.record.items()
        ]
        return ", ".join(names[:_NAMES_LISTED] + ["..."] * (len(names) > _NAMES_LISTED)) or "none"


def is_message(value: object) -> bool:
    return isinstance(value, dict) and any(_folded(key) in ("role", "from") for key in value)


def _is_whole_message(value: Any) -> bool:
    """An answer may well be a JSON object with a `role` or a `from`, and is then meant as text."""
    keys = set(map(_folded, value)) if isinstance(value, dict) else set()
    return keys in ({"role", "content"}, {"from", "value"})


@lru_cache(maxsize=256)
def _folded(name: object) -> str:
    return str(name).strip().casefold().replace(" ", "_").replace("-", "_")


@lru_cache(maxsize=4)
def _spellings(keys: tuple[str, ...]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(_folded(key), []).append(key)
    return spellings


def _parsed(text: str) -> Any:
    """Text that is neither JSON nor Python stays as it is, for the caller to refuse."""
    with suppress(ValueError):
        return decode(text)
    if len(text) <= _MAX_LITERAL_CHARACTERS:
        errors = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text.strip())
            check_nesting(value)
            return value
    return text
