"""Reads a record as a run of `labels_version` 1 did, so that its checkpoints find the same rows.

Such a run has read its rows once already, so nothing is checked here.
"""

from typing import Any

from graft.data.readers.record import Record
from graft.data.records.columns import Columns
from graft.data.records.content import require_text
from graft.data.records.fields import Fields
from graft.data.records.forms import Completion, Conversation, Example, Text, recognize_columns
from graft.data.records.marks import RANGE_MARKS, TURN_MARKS
from graft.data.records.messages import MEDIA, Message, parse_messages, turn
from graft.data.records.token_rows import token_rows

_TOKEN_COLUMNS = ("input_ids", "labels", "completion_mask", "assistant_masks")
_IGNORED_KEYS = {*TURN_MARKS, *RANGE_MARKS, *MEDIA}


def parse_record(record: Record, columns: Columns) -> Example:
    fields = Fields(record)
    form = columns if columns.wanted else recognize_columns(fields)
    if form is None:
        mask = fields.structure("attention_mask")
        known = {name: fields.get(name) for name in _TOKEN_COLUMNS}
        known["attention_mask"] = mask and [int(bool(number)) for number in mask]
        return token_rows(Fields(known))[0]
    if form.text:
        return Text(require_text(fields.require(form.text), form.text))
    if form.messages:
        return _conversation(fields, [], _turns(fields.structure(form.messages), form.messages))

    first, second = form.wanted
    read = fields.require if form.are_turns else fields.text_or_messages
    question, answer = read(first), read(second)
    if first == "instruction" and form.are_turns and fields.get("input") not in (None, ""):
        addition = require_text(fields.get("input"), "input")
        question = f"{require_text(question, first)}\n\n{addition}"
    if not (form.are_turns or isinstance(question, list) or isinstance(answer, list)):
        return Completion(require_text(question, first), require_text(answer, second))
    return _conversation(fields, _turns(question, first, "user"), _turns(answer, second))


def _turns(value: Any, name: str, role: str = "assistant") -> list[Message]:
    if not isinstance(value, list):
        return [turn(role, value, name)]
    return parse_messages([_without_marks(entry) for entry in value], name)


def _without_marks(entry: Any) -> Any:
    """Only a `weight` of 0 counted, and not on ShareGPT's calls or on parts."""
    if not isinstance(entry, dict):
        return entry
    kept = {key: value for key, value in entry.items() if key not in _IGNORED_KEYS}
    role = entry.get("role") or entry.get("from")
    if isinstance(kept.get("content"), list) and role not in ("tool", "ipython", "observation"):
        kept["content"] = [_without_marks(part) for part in kept["content"]]
    is_context = entry.get("weight") == 0 and role not in (None, "function_call")
    return kept | {"weight": 0} if is_context else kept


def _conversation(fields: Fields, prompt: list[Message], completion: list[Message]) -> Conversation:
    if fields.get("system") not in (None, "") and (prompt + completion)[0]["role"] != "system":
        prompt = [turn("system", fields.get("system"), "system"), *prompt]
    variables = fields.structure("chat_template_kwargs") or {}
    if tools := fields.structure("tools"):
        variables = {**variables, "tools": tools}
    answers = [
        index
        for index, message in enumerate(completion, len(prompt))
        if message["role"] == "assistant" and "weight" not in message
    ]
    return Conversation(prompt + completion, variables, answers)
