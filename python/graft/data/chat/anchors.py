"""Shows where a template puts each text of a conversation, in one more rendering.

Searching for an answer's text finds the wrong place when it repeats the question, and a shorter
conversation need not render as a prefix of a longer one (Qwen3 gives only the last answer a
thinking block). So each text gets a numbered anchor at both ends. If the rendering without its
anchors is the real one, they disturbed nothing, and their positions hold for the real one too.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from graft.data.chat.turn_format import REASONING_KEYS, REASONING_TAG
from graft.data.records.forms import Conversation
from graft.data.records.messages import Message

# Digits, so that a template's filters (trim, upper, tojson) leave an anchor as it is.
_PREFIX = "7302819465501928374"
_DIGITS = 8
_ANCHOR = re.compile(rf"{_PREFIX}(\d{{{_DIGITS}}})", re.ASCII)
# An anchor of no text. Inside a tag, it hides the tag from the template and from our searches.
_FILLER = _PREFIX + "9" * _DIGITS


class Part(Enum):
    # Of a message that carries no loss.
    CONTEXT = auto()
    CONTENT = auto()
    # Reasoning under a key of its own.
    REASONING = auto()
    CALL = auto()


@dataclass(frozen=True)
class Anchor:
    message: int
    part: Part
    # Whether it lies before its text, and not after it.
    is_start: bool = False


@dataclass(frozen=True)
class Found:
    anchor: Anchor
    # Its own characters in the anchored text.
    start: int
    end: int


@dataclass(frozen=True)
class Placement:
    """Which texts get anchors. A template may act on those that can be left without."""

    context: bool = True
    # Empty answers and the names of functions.
    blanks_and_names: bool = True


class Anchored:
    """A conversation's messages with anchors in their texts."""

    def __init__(self, conversation: Conversation, placement: Placement, stops: list[str]) -> None:
        self.anchors: list[Anchor] = []
        self._placement = placement
        self._stops = stops
        answers = set(conversation.answers)
        self.messages = [
            self._answer(index, message) if index in answers else self._context(index, message)
            for index, message in enumerate(conversation.messages)
        ]

    def find(self, text: str) -> dict[int, list[Found]]:
        """Where each anchor is in a rendering of the messages, by its number."""
        found: dict[int, list[Found]] = {}
        for match in _ANCHOR.finditer(text):
            if (number := int(match[1])) < len(self.anchors):
                found.setdefault(number, []).append(Found(self.anchors[number], *match.span()))
        return found

    def _context(self, index: int, message: Message) -> Message:
        if not self._placement.context:
            return message
        return message | {"content": self._first_text(index, message["content"])}

    def _answer(self, index: int, message: Message) -> Message:
        anchored = dict(message)
        for key in REASONING_KEYS:
            if isinstance(message.get(key), str):
                anchored[key] = self._wrap(index, Part.REASONING, message[key])
        # Templates split an answer at these tags, so each part has anchors of its own.
        parts = REASONING_TAG.split(message["content"])
        parts[::2] = [self._wrap(index, Part.CONTENT, text) for text in parts[::2]]
        if calls := message.get("tool_calls"):
            anchored["tool_calls"] = [self._call(index, call) for call in calls]
        elif not parts[-1].strip() and self._placement.blanks_and_names:
            parts[-1] += self._new(index, Part.CONTENT)
        return anchored | {"content": "".join(parts)}

    def _call(self, index: int, call: Any) -> Any:
        if not isinstance(call, dict):
            return call
        if isinstance(call.get("function"), dict):
            return call | {"function": self._call(index, call["function"])}
        call = self._without_stops(call)
        if isinstance(call.get("name"), str) and self._placement.blanks_and_names:
            call["name"] += self._new(index, Part.CALL)
        return call

    def _without_stops(self, value: Any) -> Any:
        """An argument that spells a stop token must not pass for the end of the call."""
        if isinstance(value, dict):
            return {key: self._without_stops(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_stops(item) for item in value]
        if isinstance(value, str):
            for stop in self._stops:
                value = value.replace(stop, _hidden(stop))
        return value

    def _first_text(self, index: int, value: Any) -> Any:
        """A tool's result may be an object, in which one text with anchors is enough."""
        if isinstance(value, str):
            return self._wrap(index, Part.CONTEXT, value)
        if isinstance(value, dict):
            for key, item in value.items():
                if key != "type" and isinstance(item, str) and item.strip():
                    return value | {key: self._wrap(index, Part.CONTEXT, item)}
        return value

    def _wrap(self, index: int, part: Part, text: str) -> str:
        """Inside the white space at both ends, which templates trim."""
        if not (core := text.strip()):
            return text
        before, _, after = text.partition(core)
        return (
            before + self._new(index, part, is_start=True) + core + self._new(index, part) + after
        )

    def _new(self, index: int, part: Part, *, is_start: bool = False) -> str:
        self.anchors.append(Anchor(index, part, is_start))
        return f"{_PREFIX}{len(self.anchors) - 1:0{_DIGITS}}"


def without_anchors(text: str) -> str:
    return _ANCHOR.sub("", text)


def with_reasoning_hidden(content: str, prompt: str) -> str:
    """A template then takes the reasoning for a part of the answer, and keeps it.

    If the generation prompt opens the reasoning, the result starts with that tag, unhidden.
    """
    _, *tags = REASONING_TAG.split(prompt)
    opening = ""
    if len(tags) == 2 and not tags[1].strip():
        opening = tags[0] if content.lstrip().startswith(tags[0]) else "".join(tags)
    rest = content.lstrip().removeprefix(opening) if opening else content
    hidden = REASONING_TAG.sub(lambda match: _hidden(match[0]), rest)
    return content if hidden == rest else opening + hidden


def _hidden(tag: str) -> str:
    return tag[:1] + _FILLER + tag[1:]
