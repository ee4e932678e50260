"""Brings chat messages, in any tool's spelling, to the form that templates take.

An answer that must not be trained on comes out with a `weight` of 0, however it was marked.
"""

from typing import Any

from graft.data.records.content import (
    Content,
    from_json,
    is_structured_result,
    parse_calls,
    parse_content,
    require_text,
)
from graft.data.records.fields import is_message
from graft.data.records.marks import RANGE_MARKS, TURN_MARKS, mark_of
from graft.errors import InputError

Message = dict[str, Any]

MEDIA = ("image", "images", "video", "videos", "audio", "audios")

_ROLE_ALIASES = {
    "human": "user",
    **dict.fromkeys(("gpt", "model", "bot", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("observation", "tool_response", "function_response"), "tool"),
}
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython")
# In ms-swift's form of ShareGPT, an entry is a question with its answer.
_EXCHANGE = ("human", "assistant")
# The keys under which data holds reasoning that may stand alone, or be a list of parts.
DATA_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_KEYS = {"role", "content", "from", "value", "tool_calls", *TURN_MARKS, *RANGE_MARKS}


def parse_messages(value: object, name: str) -> list[Message]:
    entries = [value] if is_message(value) else value
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{name} must be a list of messages, not {value!r:.40}")
    messages: list[Message] = []
    for index, entry in enumerate(entries):
        if _is_plain(entry):  # Most are, and this halves the time that a row takes to parse.
            messages.append(dict(entry))
            continue
        place = f"{name}[{index}]"
        if _is_exchange(entry):
            messages += (turn(_ROLE_ALIASES.get(key, key), entry[key], place) for key in _EXCHANGE)
            continue
        if not is_message(entry):
            raise InputError(f"{place} must have a role and content, but is {entry!r:.60}")
        message = _with_usual_keys(entry)
        role = str(message["role"]).strip().lower()
        parsed = _parse_message(message, role, place)
        if role == "tool_call" and messages and messages[-1]["role"] == "assistant":
            _join_call(messages[-1], parsed, mark_of(message, place), place)
        else:
            messages.append(parsed)
    return messages


def parse_history(value: object) -> list[Message]:
    """Earlier turns, as pairs of a question and its answer, or as messages."""
    if not isinstance(value, list):
        raise InputError(f"history must be a list of questions with answers, not {value!r:.40}")
    entries = [
        dict(zip(_EXCHANGE, it, strict=True))
        if isinstance(it, list | tuple) and len(it) == 2
        else it
        for it in value
    ]
    return parse_messages(entries, "history")


def has_messages(value: object) -> bool:
    entries = value if isinstance(value, list) else [value]
    return any(is_message(entry) or _is_exchange(entry) for entry in entries)


def turn(role: str, text: object, name: str) -> Message:
    return {"role": role, "content": require_text(text, name)}


def _is_plain(entry: Any) -> bool:
    has_two_keys = isinstance(entry, dict) and len(entry) == 2
    return has_two_keys and entry.get("role") in _ROLES and isinstance(entry.get("content"), str)


def _is_exchange(entry: object) -> bool:
    return isinstance(entry, dict) and entry.keys() == set(_EXCHANGE)


def _with_usual_keys(entry: Message) -> Message:
    # Templates ask whether a key is there, so neither a null nor an empty list of calls may stand
    # in for an absent one.
    message = {_usual_key(key): value for key, value in entry.items() if value not in (None, [])}
    if "role" not in message:
        message["role"] = message.pop("from", None)
    for other in ("value", "refusal"):
        if "content" not in message and other in message:
            message["content"] = message.pop(other)
    return message


def _usual_key(key: object) -> str:
    folded = str(key).strip().lower()
    return folded if folded in _KEYS else str(key)


def _parse_message(given: Message, given_role: str, name: str) -> Message:
    role = _ROLE_ALIASES.get(given_role, given_role)
    if role not in _ROLES:
        # Going on would silently leave a misspelt assistant's turns out of the loss.
        raise InputError(f"{name} has the role {given['role']!r}; expected {', '.join(_ROLES)}")
    if media := next((key for key in MEDIA if given.get(key)), None):
        raise InputError(f"{name} has {media}, and Graft trains on text alone")

    message = {key: value for key, value in given.items() if key not in TURN_MARKS} | {"role": role}
    if given_role in ("function_call", "tool_call"):
        message |= {"content": "", "tool_calls": parse_calls(given.get("content"), name)}
    _gather_calls(message, name)
    if "content" not in message and not message.keys() & {"tool_calls", *DATA_REASONING_KEYS}:
        raise InputError(f"{name}'s content is missing")
    part_marks = _flatten_parts(message, name)
    if not _is_trained(given, role, part_marks, name) and role == "assistant":
        message["weight"] = 0
    return message


def _gather_calls(message: Message, name: str) -> None:
    if "function_call" in message and "tool_calls" not in message:
        message["tool_calls"] = parse_calls(message.pop("function_call"), name)
    if "tool_calls" in message:
        calls = from_json(message["tool_calls"])
        if not isinstance(calls, list):
            raise InputError(f"{name}'s tool_calls must be a list")
        message["tool_calls"] = [from_json(call) for call in calls]


def _flatten_parts(message: Message, name: str) -> set[bool | None]:
    """Leaves text in place of each list of parts, and returns the parts' marks."""
    value = message.get("content", "")
    if message["role"] in ("tool", "ipython") and is_structured_result(value):
        return set()
    content = parse_content(value, f"{name}'s content")
    message["content"] = content.text
    for key in DATA_REASONING_KEYS:
        if isinstance(message.get(key), list | str):
            reasoning = parse_content(message[key], f"{name}'s {key}")
            message[key] = reasoning.reasoning + reasoning.text
            content.marks |= reasoning.marks
    _add_other_parts(message, content, name)
    return content.marks


def _add_other_parts(message: Message, content: Content, name: str) -> None:
    for key, value in (("reasoning_content", content.reasoning), ("tool_calls", content.calls)):
        if value and message["role"] != "assistant":
            raise InputError(f"{name} has reasoning or a call, but is not the assistant's")
        if value and message.setdefault(key, value) != value:
            raise InputError(f"{name} has {key}, and others among its content's parts")


def _is_trained(given: Message, role: str, part_marks: set[bool | None], name: str) -> bool:
    if ranges := next((key for key in RANGE_MARKS if key in given), None):
        raise InputError(
            f"{name} has {ranges}, but Graft trains all of a turn or none; to choose tokens, give "
            "input_ids and labels"
        )
    is_answer = role == "assistant"
    # To ms-swift, whose marks these are, they mean nothing on another turn.
    said = {key: it for key, it in given.items() if is_answer or key not in ("loss", "loss_scale")}
    mark = mark_of(said, name)
    whole = is_answer if mark is None else mark
    marks = {whole if it is None else it for it in part_marks} or {whole}
    if len(marks) > 1 or (True in marks and mark is False):
        raise InputError(
            f"{name} marks only some of its parts for training, but Graft trains all of a turn or "
            "none; to choose tokens, give input_ids and labels"
        )
    if True in marks and not is_answer:
        raise InputError(
            f"{name} is a {role} turn that is marked for training, but Graft trains only the "
            "assistant's; remove the mark, or give input_ids and labels"
        )
    return True in marks


def _join_call(answer: Message, call: Message, mark: bool | None, name: str) -> None:
    """ms-swift gives each call of a turn a message of its own, and the first one's mark holds."""
    is_first = "tool_calls" not in answer
    if (is_first or mark is not None) and answer.get("weight") != call.get("weight"):
        raise InputError(
            f"{name} is marked for training unlike the rest of its turn, but Graft trains all of "
            "a turn or none"
        )
    answer.setdefault("tool_calls", []).extend(call["tool_calls"])
