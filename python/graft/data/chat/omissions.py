"""Refuses a conversation of which the chat template leaves out what the model should learn."""

import json
from collections.abc import Callable

from graft.data.chat.anchors import Anchor, Part
from graft.data.chat.answers import UnplacedError
from graft.data.chat.turn_format import TurnFormat
from graft.data.records.forms import Conversation
from graft.errors import InputError


def check_omissions(
    conversation: Conversation,
    kept: list[Anchor],
    lost: list[Anchor],
    turns: TurnFormat,
    warn: Callable[[str], None],
) -> None:
    """What templates leave out on purpose, as they do when serving, only earns a warning."""
    messages = conversation.messages
    shown = {anchor.message for anchor in kept}
    # A row may have its reasoning under several keys, of which the template reads one.
    with_reasoning = {anchor.message for anchor in kept if anchor.part is Part.REASONING}
    warnings = []
    for anchor in lost:
        index, part = anchor.message, anchor.part
        role = messages[index]["role"]
        if part is Part.CONTEXT:
            if index in shown or role == "assistant" or index > conversation.answers[-1]:
                continue
            if role not in ("system", "developer"):
                raise _needs_other_template(f"message {index + 1}, whose role is {role}")
            warnings.append(f"the {role} turn")
        elif part is Part.CALL:
            raise _needs_other_template(f"tool calls of message {index + 1}")
        elif index not in shown:
            raise UnplacedError(index)
        elif part is Part.CONTENT and messages[index].get("tool_calls"):
            warnings.append("text beside a tool call")
        elif part is Part.REASONING and index in with_reasoning:
            continue
        elif index < len(messages) - 1:
            warnings.append("the reasoning of earlier answers")
        else:
            raise InputError(
                f"the chat template leaves out the reasoning of message {index + 1}, the last "
                f"answer; to train on it, {_way_to_keep(part, turns)}, or else remove it"
            )
    for what in dict.fromkeys(warnings):
        warn(f"the chat template leaves out {what}")


def _needs_other_template(what: str) -> InputError:
    return InputError(
        f"the chat template leaves out {what}; name one that does not with --chat-template"
    )


def _way_to_keep(part: Part, turns: TurnFormat) -> str:
    inline = "put it at the start of the content as <think>...</think>"
    if variables := turns.reasoning_switch(is_inline=part is Part.CONTENT):
        return f'give the row "chat_template_kwargs": {json.dumps(variables)}'
    if key := turns.reasoning_key:
        return f"put it under the key {key}"
    if part is Part.CONTENT:
        return "give --chat-template chatml"
    return inline if turns.keeps_inline_reasoning else f"{inline} and give --chat-template chatml"
