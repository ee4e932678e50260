"""A message's content, which may be a list of parts, as the keys that templates take."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from graft.data.readers.json_values import TypedNumber, decode
from graft.data.records.marks import mark_of
from graft.errors import InputError

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("reasoning", "thinking")
_MEDIA_WORDS = ("image", "video", "audio")


@dataclass
class Content:
    text: str = ""
    reasoning: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)
    # Whether each part is to be trained on. None for one that does not say.
    marks: set[bool | None] = field(default_factory=set)


def require_text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, TypedNumber):
        return value.spelling
    if isinstance(value, int):
        return json.dumps(value)
    if isinstance(value, bytes):  # Some writers of Parquet do not mark their strings.
        with suppress(UnicodeError):
            return value.decode()
    raise InputError(f"{name} must be text, not {value!r:.40}")


def from_json(value: Any) -> Any:
    """Tools save an object as text where its keys differ from row to row."""
    with suppress(ValueError):
        return decode(value) if isinstance(value, str) else value
    return value


def parse_content(value: Any, name: str) -> Content:
    if not isinstance(value, dict | list):
        return Content(require_text(value, name), marks={None} if value != "" else set())
    content = Content()
    for part in value if isinstance(value, list) else [value]:
        _add_part(content, {"type": "text", "text": part} if isinstance(part, str) else part, name)
    return content


def is_structured_result(value: Any) -> bool:
    """Whether a tool's result is an object of its own, which templates render themselves."""
    if not isinstance(value, dict | list):
        return False
    kinds = [_kind_of(part) for part in (value if isinstance(value, list) else [value])]
    has_media = isinstance(value, list) and any(w in it for it in kinds for w in _MEDIA_WORDS)
    return not (has_media or all(kind in _TEXT_PARTS for kind in kinds))


def parse_calls(value: Any, name: str) -> list[dict[str, Any]]:
    """From one function's name and arguments, or a list of them."""
    value = from_json(value)
    functions = value if isinstance(value, list) else [value]
    if not all(isinstance(function, dict) and "name" in function for function in functions):
        raise InputError(f"{name} must hold a function's name and arguments, not {value!r:.40}")
    return [{"type": "function", "function": function} for function in functions]


def _kind_of(part: object) -> str:
    return str(part.get("type", "")) if isinstance(part, dict) else ""


def _add_part(content: Content, part: Any, name: str) -> None:
    kind = _kind_of(part)
    if kind not in (*_TEXT_PARTS, *_REASONING_PARTS, "tool_call"):
        raise InputError(f"{name} has a part that is not text: {kind or part!r:.40}")
    part = {key: value for key, value in part.items() if value is not None}
    value = next((part[key] for key in ("text", "value", "content", kind) if key in part), None)
    content.marks.add(mark_of(part, name))
    if kind == "tool_call":
        content.calls += parse_calls(value, name)
    elif content.calls or (content.text and kind in _REASONING_PARTS):
        raise InputError(
            f"{name} has its parts out of order; templates write reasoning, then text, then calls"
        )
    elif kind in _REASONING_PARTS:
        content.reasoning += require_text(value, name)
    else:
        content.text += require_text(value, name)
