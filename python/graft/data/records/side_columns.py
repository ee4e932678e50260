"""The columns that other tools' formats put beside a row's text, and that change its meaning."""

from collections.abc import Callable
from typing import Any

from graft.data.records.content import from_json
from graft.data.records.fields import Fields
from graft.data.records.messages import MEDIA, Message, parse_history, turn
from graft.errors import InputError

Warn = Callable[[str], None]

SYSTEM = ("system", "system_prompt")
# Only a chat template can place these.
CONVERSATIONAL = (*SYSTEM, "history", "tools", "functions", "chat_template_kwargs")
_NOT_TEXT = (*MEDIA, "pixel_values", "pixel_values_videos", "input_features")
# Axolotl's prompt formats each write some of these into a row, in words of their own.
LEFT_OUT = ("input", "context", "article", "choices", "reflection", "corrected")
# ms-swift's and OpenAI's, which need no `chosen` beside them.
_REJECTED = (
    "rejected_response",
    "rejected_messages",
    "rejected_images",
    "non_preferred_output",
    "non_preferred_completion",
)


def is_paired_preference(fields: Fields) -> bool:
    return bool(fields.filled(_REJECTED)) or all(
        any(word in name and fields.has(name) for name in fields.names)
        for word in ("chosen", "rejected")
    )


def media(fields: Fields) -> list[str]:
    return [name for name in fields.filled(_NOT_TEXT) if fields.get(name)]


def refuse_media(fields: Fields) -> None:
    for name in media(fields):
        raise InputError(
            f"the row has {name}, and Graft trains on text alone; remove the column to train "
            "without it"
        )


def refuse_marked_pieces(fields: Fields) -> None:
    if fields.has("completions", "labels"):
        raise InputError(
            "completions with labels are steps for a reward model, and Graft does supervised "
            "fine-tuning; join the steps that are right into a completion"
        )
    segments = fields.structure("segments")
    if isinstance(segments, list) and any(
        isinstance(it, dict) and "label" in it for it in segments
    ):
        raise InputError(
            "Graft does not read segments with labels; to choose which tokens carry loss, give "
            "input_ids and labels"
        )


def with_history(fields: Fields, messages: list[Message]) -> list[Message]:
    if not fields.filled(["history"]):
        return messages
    start = int(messages[0]["role"] == "system")
    history = parse_history(fields.structure("history"))
    return [*messages[:start], *history, *messages[start:]]


def with_system(fields: Fields, name: str, messages: list[Message], warn: Warn) -> list[Message]:
    """A system turn among the messages wins over the column `name`, as in LLaMA-Factory."""
    system = turn("system", fields.get(name), name)
    if messages[0]["role"] != "system":
        return [system, *messages]
    if messages[0]["content"] != system["content"]:
        warn(f"the column {name} is left out, since the row has another system turn")
    return messages


def template_variables(fields: Fields) -> dict[str, Any]:
    variables = fields.structure("chat_template_kwargs") or {}
    if not isinstance(variables, dict):
        raise InputError("chat_template_kwargs must be an object")
    # OpenAI's older `functions` lack the wrapper.
    functions = [{"type": "function", "function": it} for it in _schemas(fields, "functions")]
    tools = _schemas(fields, "tools") + functions
    return {**variables, "tools": tools} if tools else variables


def _schemas(fields: Fields, name: str) -> list[Any]:
    schemas = fields.structure(name) or []
    if not isinstance(schemas, list):
        raise InputError(f"{name} must be a list of JSON schemas")
    return [_with_parameters(from_json(schema)) for schema in schemas]


def _with_parameters(schema: Any) -> Any:
    """Axolotl advises saving a tool's parameters as JSON text."""
    if not isinstance(schema, dict):
        return schema
    decoded = {"function": _with_parameters, "parameters": from_json}
    return {key: decoded[key](value) if key in decoded else value for key, value in schema.items()}
