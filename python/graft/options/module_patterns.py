"""Options that name modules: patterns of ranks, alphas and formats, and `modules_to_save`.

Each is kept as the text that the compiler takes. A pattern is `REGEX=VALUE` entries joined by `;`.
"""

import json
import re

from graft.options import kinds
from graft.options.kinds import Kind

MODULE_NAME = re.compile(r"[A-Za-z0-9_.-]+")
# A regex has commas too, as in `\d{1,2}`, so only one after a value ends an entry.
_COMMA_AFTER_VALUE = re.compile(r"(=\s*[-+.\w]+)\s*,")


def is_name_list(targets: str) -> bool:
    """Targets with any other character are a regex."""
    return re.fullmatch(r"[A-Za-z0-9_.,\- ]*", targets) is not None


def entries_of(pattern: str) -> dict[str, float]:
    """As PEFT's config has it."""
    pairs = (entry.rpartition("=") for entry in pattern.split(";") if entry)
    return {regex: json.loads(value) for regex, _, value in pairs}


def plain_number(value: float) -> float:
    """A whole number without its point, as PEFT writes it."""
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def _pairs(value: object) -> list[tuple[object, object]]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = json.loads(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list):
        return [pair for entry in value for pair in _pairs(entry)]
    if not isinstance(value, str):
        raise ValueError
    entries = _COMMA_AFTER_VALUE.sub(r"\1;", value).split(";")
    parts = (entry.rpartition("=") for entry in entries if entry.strip())
    return [(regex, setting.strip()) for regex, _, setting in parts]


def _pattern(placeholder: str, values: Kind, description: str) -> Kind:
    def convert(value: object) -> str:
        entries: dict[str, object] = {}
        try:
            for regex, setting in _pairs(value):
                if not isinstance(regex, str) or not regex.strip() or "\0" in regex:
                    raise ValueError
                re.compile(regex)
                checked = values.convert(setting)
                if isinstance(checked, float):
                    checked = plain_number(checked)
                entries.setdefault(regex.strip().replace(";", r"\x3b"), checked)
        except (ValueError, RecursionError, OverflowError, re.error):
            raise ValueError(
                f"REGEX={placeholder} entries or a mapping, with valid regexes and {description}"
            ) from None
        return ";".join(f"{regex}={setting}" for regex, setting in entries.items())

    return Kind(f"REGEX={placeholder}", convert)


def _to_module_names(value: object) -> str:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(names, list) or not all(
        isinstance(name, str) and MODULE_NAME.fullmatch(name) for name in names
    ):
        raise ValueError("a list of module names")
    return ",".join(sorted(set(names)))


RANK = kinds.integer(1, 65536)
RANKS = _pattern("RANK", RANK, "whole ranks from 1 to 65536")
ALPHAS = _pattern("ALPHA", kinds.POSITIVE, "alphas above 0")
FORMAT = kinds.choice("none", "nf4", "fp4", "fp6", "fp8", "fp8_e5m2", "fp12", "mxfp4")
FORMATS = _pattern("FORMAT", FORMAT, f"formats from {FORMAT.placeholder}")
MODULE_NAMES = Kind("NAMES", _to_module_names)
