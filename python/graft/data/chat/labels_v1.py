"""Version 1 of the rules for labels, with which a checkpoint that was started under them resumes.

The whole conversation is rendered again with one answer replaced by a marker: what the two
renderings share at both ends is not that answer. This must not change, or the rows would no longer
be those that such a checkpoint names.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from graft.data.chat.answers import UnplacedError
from graft.data.records.forms import Conversation
from graft.data.records.messages import Message
from graft.data.row import common_prefix_length
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError

Span = tuple[int, int]

# Digits, so that a template's filters (trim, upper, tojson) leave it as it is.
_MARKER = "7302819465501928374655647382910"
_MARKED_ANSWER: Message = {"role": "assistant", "content": _MARKER}


@dataclass(frozen=True)
class _Frame:
    """What a template writes around an answer that ends a conversation."""

    # The generation prompt, which the model is given.
    header: str
    # From there to the content, which the model has to write: an empty thinking block, say.
    lead_in: str
    closing: str


def find_answers(conversation: Conversation, tokenizer: Tokenizer) -> tuple[str, list[Span]]:
    """The rendered text, and the characters of it that carry loss."""
    variables = conversation.variables
    text = tokenizer.render(conversation.messages, variables)
    frame = _find_frame(tokenizer, variables) if variables else _usual_frame(tokenizer)
    answers = []
    for index in conversation.answers:
        span = _find_answer(conversation, index, text, frame, tokenizer)
        span = span or _find_tool_call(conversation, index, text, frame, tokenizer)
        if span is None:
            raise UnplacedError(index)
        answers.append(span)
    return text, answers


@lru_cache(maxsize=1)
def _usual_frame(tokenizer: Tokenizer) -> _Frame:
    return _find_frame(tokenizer, {})


def _find_frame(tokenizer: Tokenizer, variables: dict[str, Any]) -> _Frame:
    question: list[Message] = [{"role": "user", "content": "?"}]
    unprompted = tokenizer.render(question, variables)
    prompted = tokenizer.render(question, {**variables, "add_generation_prompt": True})
    answered = tokenizer.render([*question, _MARKED_ANSWER], variables)
    before, _, closing = answered.partition(_MARKER)

    header = prompted[common_prefix_length(prompted, unprompted) :]
    has_lead_in = header and before.startswith(prompted)
    return _Frame(header, before[len(prompted) :] if has_lead_in else "", closing)


def _find_answer(
    conversation: Conversation, index: int, text: str, frame: _Frame, tokenizer: Tokenizer
) -> Span | None:
    """The characters of `text` from the end of a turn's header through its end token."""
    around = _around_marker(conversation, slice(index, index + 1), frame, tokenizer)
    if around is None:
        return None
    before, after = around
    after = after.removeprefix(_end_of_turn(after, frame, tokenizer))
    start, end = len(before), len(text) - len(after)
    is_found = start <= end and text.startswith(before) and text.endswith(after)
    return (start, end) if is_found else None


def _find_tool_call(
    conversation: Conversation, index: int, text: str, frame: _Frame, tokenizer: Tokenizer
) -> Span | None:
    """For templates, like Mistral's, that refuse a plain answer in a call's place.

    One answer in place of all up to the user's next turn shows the start. The end token ends it.
    """
    messages, variables = conversation.messages, conversation.variables
    end_token = _end_of_turn(frame.closing, frame, tokenizer)
    if "tool_calls" not in messages[index] or not end_token or end_token in str(messages[index]):
        return None
    questions = (i for i in range(index, len(messages)) if messages[i]["role"] == "user")
    around = _around_marker(conversation, slice(index, next(questions, None)), frame, tokenizer)
    if around is None:
        return None
    # A plain answer may be set off by a space.
    before = around[0] if text.startswith(around[0]) else around[0].rstrip(" ")
    end = text.find(end_token, len(before))
    if not text.startswith(before) or end < 0:
        return None
    end += len(end_token)
    # If calls have an end token of their own, the one that was found ends a later turn.
    later = [message | {"content": _MARKER} for message in messages[index + 1 : index + 2]]
    marked = [*messages[: index + 1], *later, *messages[index + 2 :]]
    return None if _MARKER in tokenizer.render(marked, variables)[:end] else (len(before), end)


def _around_marker(
    conversation: Conversation, replaced: slice, frame: _Frame, tokenizer: Tokenizer
) -> tuple[str, str] | None:
    """What is rendered before and after an answer that stands in for the `replaced` messages."""
    messages = list(conversation.messages)
    messages[replaced] = [_MARKED_ANSWER]
    with suppress(InputError):
        pieces = tokenizer.render(messages, conversation.variables).split(_MARKER)
        if len(pieces) == 2:
            before, after = pieces
            if before.endswith(frame.header + frame.lead_in):
                before = before.removesuffix(frame.lead_in)
            return before, after
    return None


def _end_of_turn(after: str, frame: _Frame, tokenizer: Tokenizer) -> str:
    """The part of `after` that ends the answer, as opposed to starting the next turn."""
    closing = after[: common_prefix_length(after, frame.closing)]
    ends = [
        closing.index(token) + len(token) for token in tokenizer.added_tokens if token in closing
    ]
    return closing[: min(ends)] if ends else closing.rstrip()
