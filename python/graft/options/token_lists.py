"""Options that name tokens: those to add, and those whose rows are trained.

Trainable tokens are kept as the text that the compiler takes: a comma list of the embedding's ids,
or `MODULE=IDS` entries joined by `;`. Empty text is none.
"""

import json
import re

from graft.options import kinds
from graft.options.kinds import Kind

# Selecting each costs memory for a column as long as the vocabulary.
MAX_TRAINABLE_TOKENS = 8192
_ID = kinds.integer(0)


def ids_by_module(text: str) -> dict[str, list[int]]:
    """A plain list goes under an empty name."""
    entries = (entry.rpartition("=") for entry in text.split(";") if entry)
    return {module: [int(it) for it in ids.split(",")] for module, _, ids in entries}


def peft_form(text: str) -> list[int] | dict[str, list[int]]:
    entries = ids_by_module(text)
    return entries.get("", entries)


def _id_list(value: object) -> str:
    items = value.replace(",", " ").split() if isinstance(value, str) else value
    ids = [_ID.convert(it) for it in (items if isinstance(items, list | tuple) else [items])]
    if not 0 < len(set(ids)) == len(ids) <= MAX_TRAINABLE_TOKENS:
        raise ValueError
    return ",".join(map(str, ids))


def _parsed(value: object) -> object:
    """A list or a mapping, for any of the spellings on a command line."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("[", "{")):
        return json.loads(value)
    if "=" not in value:
        return [] if value.strip().lower() in ("", "none") else value
    # A module's name ends the ids of the one before.
    before, *parts = re.split(r"([^\s,;=]+)\s*=", value)
    if before.strip():
        raise ValueError
    return {name: ids.strip("; ") for name, ids in zip(parts[::2], parts[1::2], strict=True)}


def _to_indices(value: object) -> str | None:
    if value in ("auto", ["auto"]):
        return None
    try:
        parsed = _parsed(value)
        if parsed in ([], (), {}):
            return ""
        if not isinstance(parsed, dict):
            return _id_list(parsed)
        if not all(isinstance(it, str) and re.fullmatch(r'[^;"\0]+', it) for it in parsed):
            raise ValueError
        return ";".join(f"{module}={_id_list(parsed[module])}" for module in sorted(parsed))
    except (ValueError, RecursionError):
        raise ValueError(
            f"auto, none, up to {MAX_TRAINABLE_TOKENS:,} different token ids, or MODULE=IDS entries"
        ) from None


def _to_tokens(value: object) -> tuple[str, ...]:
    tokens = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(it, str) and it.strip() and _is_unicode(it) for it in tokens):
        raise ValueError("the text of one or more tokens")
    return tuple(dict.fromkeys(map(str, tokens)))


def _is_unicode(text: str) -> bool:
    return re.search("[\0\ud800-\udfff]", text) is None


TOKEN_INDICES = Kind("IDS", _to_indices)
TOKENS = Kind("TOKEN...", _to_tokens)
