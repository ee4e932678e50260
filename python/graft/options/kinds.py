"""The kinds of value an option can have.

Each converts command-line text, or a value from a run file, and raises `ValueError` with what it
expected.
"""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

INT32_MAX = 2**31 - 1
FLOAT32_MAX = 3.4e38
TRUTH_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Kind:
    placeholder: str
    convert: Callable[[object], object]


def _to_bool(value: object) -> bool:
    if str(value).lower() not in TRUTH_WORDS:
        raise ValueError("true or false")
    return TRUTH_WORDS[str(value).lower()]


def _to_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("non-empty text")
    return value


def _to_targets(value: object) -> str:
    if value in ("", [], [""]):
        return ""
    if isinstance(value, list):
        value = ",".join(_to_text(entry) for entry in value)
    return _to_text(value).strip()


def _to_zero_patterns(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{pattern}={level}" for pattern, level in value.items()]
    if isinstance(value, list):
        value = ";".join(_to_text(entry) for entry in value)
    entries = [entry.strip() for entry in _to_text(value).split(";")]
    if not all(re.fullmatch(r".+=[0-3]", entry) for entry in entries):
        raise ValueError("PATTERN=LEVEL entries joined by `;`, with levels from 0 to 3")
    return ";".join(entries)


def _to_name_or_path(value: object) -> str:
    # Not through `Path`, which would make ./data/train look like a name on the Hub.
    return os.path.expanduser(_to_text(value))  # noqa: PTH111


def _to_sources(value: object) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) and value else [value]
    return tuple(map(_to_name_or_path, names))


def _to_size(value: object) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if match:
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 0 < size < 2**63:
            return size
    raise ValueError("a size, such as 450MiB or 5GB")


def _to_date(value: object) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError("a date such as 2026-01-31") from None


DATE = Kind("YYYY-MM-DD", _to_date)
SIZE = Kind("SIZE", _to_size)
SOURCES = Kind("FILE...", _to_sources)
MODEL = Kind("MODEL", _to_name_or_path)
FLAG = Kind("", _to_bool)
TARGETS = Kind("NAMES", _to_targets)
ZERO_PATTERNS = Kind("PATTERN=LEVEL", _to_zero_patterns)


def text(placeholder: str) -> Kind:
    return Kind(placeholder, _to_text)


def path(placeholder: str) -> Kind:
    def convert(value: object) -> Path:
        try:
            return Path(_to_text(value)).expanduser()
        except RuntimeError:
            raise ValueError("a path whose `~` names a user") from None

    return Kind(placeholder, convert)


def choice(*names: str) -> Kind:
    def convert(value: object) -> str:
        # TRL's run files give `report_to` as a list.
        name = str(value[0] if isinstance(value, list) and len(value) == 1 else value).lower()
        if name not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return name

    return Kind("|".join(names), convert)


def integer(minimum: int, maximum: int = INT32_MAX) -> Kind:
    def convert(value: object) -> int:
        expected = ValueError(f"a whole number from {minimum} to {maximum}")
        try:
            number = int(str(value))
        except ValueError:
            raise expected from None
        if not minimum <= number <= maximum:
            raise expected
        return number

    return Kind("N", convert)


def power_of_two(minimum: int, maximum: int) -> Kind:
    def convert(value: object) -> int:
        number = int(str(value)) if str(value).isdecimal() and len(str(value)) < 10 else 0
        if not minimum <= number <= maximum or number.bit_count() != 1:
            raise ValueError(f"a power of two from {minimum} to {maximum}")
        return number

    return Kind("N", convert)


def or_auto(kind: Kind) -> Kind:
    """`kind`, or `auto`, which becomes None."""
    return Kind(
        f"{kind.placeholder}|auto", lambda value: None if value == "auto" else kind.convert(value)
    )


def _real(expected: str, accepts: Callable[[float], bool]) -> Kind:
    def convert(value: object) -> float:
        # Through text, because YAML reads `2e-4` as a string and `true` must not pass for 1.
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not (abs(number) <= FLOAT32_MAX and accepts(number)):
            raise ValueError(expected)
        return number

    return Kind("X", convert)


POSITIVE = _real("a finite number above 0", lambda number: number > 0)
NON_NEGATIVE = _real("a finite number, 0 or more", lambda number: number >= 0)
PROBABILITY = _real("at least 0 and below 1", lambda number: 0 <= number < 1)
FRACTION = _real("from 0 to 1", lambda number: 0 <= number <= 1)
SHARE = _real("above 0 and below 1", lambda number: 0 < number < 1)
COUNT = integer(1)
DIR = path("DIR")
FILE = path("FILE")
