"""Renders a conversation, and labels the tokens that the model would have written."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from graft.data.chat import labels_v1
from graft.data.chat.anchors import (
    Anchor,
    Anchored,
    Found,
    Part,
    Placement,
    with_reasoning_hidden,
    without_anchors,
)
from graft.data.chat.answers import Answer, AnswerFinder, UnplacedError
from graft.data.chat.omissions import check_omissions
from graft.data.chat.turn_format import TurnFormat, turn_format
from graft.data.records.forms import Conversation
from graft.data.records.messages import Message
from graft.data.row import IGNORED, Row
from graft.data.tokenizer import Offsets, Tokenizer
from graft.errors import InputError

Warn = Callable[[str], None]

# Some templates take time that grows with the square of this, in a single rendering.
MAX_MESSAGES = 2048

# Tried in turn, until the anchors leave the rendering as it is.
_PLACEMENTS = (Placement(), Placement(blanks_and_names=False), Placement(context=False))


@dataclass(frozen=True)
class RenderedChat:
    text: str
    answers: list[Answer]
    # The id of each token that ends one of them.
    stop_ids: dict[str, int]
    # The one that ends an answer without tool calls.
    usual_stop: str | None = None

    def row(self, ids: list[int], offsets: Offsets) -> Row:
        """A token carries loss if any of its characters does."""
        labels = [IGNORED] * len(ids)
        for answer in self.answers:
            first = bisect_right(offsets, answer.start, key=itemgetter(1))
            last = bisect_left(offsets, answer.end, key=itemgetter(0))
            labels[first:last] = ids[first:last]
            if answer.has_stop or answer.stop is None:
                continue
            # The model has to stop here, although the template does not write the token.
            stop = self.stop_ids[answer.stop]
            if last < len(ids):
                labels[last] = stop
            elif answer is self.answers[-1]:
                ids, labels = [*ids, stop], [*labels, stop]
        return Row(ids, labels)


def render_conversation(
    conversation: Conversation, tokenizer: Tokenizer, warn: Warn
) -> RenderedChat:
    if len(conversation.messages) > MAX_MESSAGES:
        raise InputError(f"the row has more than the limit of {MAX_MESSAGES:,} messages")
    turns = turn_format(tokenizer, conversation.variables)
    if tokenizer.labels_version == 1:
        return _render_as_version_1(conversation, tokenizer, turns)
    messages = [_for_template(message, turns) for message in conversation.messages]
    chat = _render(replace(conversation, messages=messages), tokenizer, turns, warn)
    if any(answer.stop is None for answer in chat.answers):
        warn("no token ends an answer, so the model will not learn to stop; give --eos-token")
    if (tool := _first_tool_name(conversation)) and tool not in chat.text:
        warn("the chat template leaves out the row's tools")
    return replace(chat, usual_stop=turns.answer_ending.stop)


def _first_tool_name(conversation: Conversation) -> str | None:
    """None if a template might escape it."""
    with suppress(LookupError, TypeError, AttributeError):
        tool = conversation.variables["tools"][0]
        name = str(tool.get("function", tool)["name"])
        return name if name.isascii() else None
    return None


def _render(
    conversation: Conversation, tokenizer: Tokenizer, turns: TurnFormat, warn: Warn
) -> RenderedChat:
    def render(messages: list[Message]) -> str:
        return tokenizer.render(messages, conversation.variables)

    text = render(conversation.messages)
    if not conversation.answers:
        return RenderedChat(text, [], {})
    stops = _stops(conversation, tokenizer, turns)
    is_checked = False
    for placement in _PLACEMENTS:
        anchored = Anchored(conversation, placement, stops)
        try:
            anchored_text = render(anchored.messages)
        except InputError:  # The template checks a text that has an anchor.
            continue
        found = anchored.find(anchored_text)
        if not is_checked:
            lost = [it for number, it in enumerate(anchored.anchors) if number not in found]
            if restored := _with_last_reasoning_kept(conversation, lost, turns):
                return _render(restored, tokenizer, turns, warn)
            kept = [anchored.anchors[number] for number in found]
            check_omissions(conversation, kept, lost, turns, warn)
            is_checked = True
        if without_anchors(anchored_text) == without_anchors(text):
            finder = AnswerFinder(conversation, turns, anchored_text, stops)
            return _without_anchors(anchored_text, finder.answers(_in_order(found)), tokenizer)
    raise UnplacedError(conversation.answers[0])


def _render_as_version_1(
    conversation: Conversation, tokenizer: Tokenizer, turns: TurnFormat
) -> RenderedChat:
    """The labels stay, but the result still stops on the token that they end with."""
    text, spans = labels_v1.find_answers(conversation, tokenizer)
    stop = turns.answer_ending.stop
    is_trained = stop is not None and any(text.endswith(stop, *span) for span in spans)
    answers = [Answer(*span, None, has_stop=False) for span in spans]
    return RenderedChat(text, answers, {}, stop if is_trained else None)


def _for_template(message: Message, turns: TurnFormat) -> Message:
    """Without our mark for context, and with arguments in the form that the template takes."""
    message = {key: value for key, value in message.items() if key != "weight"}
    if calls := message.get("tool_calls"):
        as_text = turns.wants_arguments_as_text
        message["tool_calls"] = [_with_arguments(call, as_text=as_text) for call in calls]
    return message


def _with_arguments(call: Any, *, as_text: bool) -> Any:
    if not isinstance(call, dict):
        return call
    if "function" in call:
        return call | {"function": _with_arguments(call["function"], as_text=as_text)}
    arguments = call.get("arguments")
    if as_text and isinstance(arguments, dict):
        return call | {"arguments": json.dumps(arguments, ensure_ascii=False, default=str)}
    if not as_text and isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(arguments), dict):
                return call | {"arguments": parsed}
    return call


def _stops(conversation: Conversation, tokenizer: Tokenizer, turns: TurnFormat) -> list[str]:
    stops = [*tokenizer.stop_tokens, turns.answer_ending.stop]
    if any(message.get("tool_calls") for message in conversation.messages):
        stops.append(turns.call_ending.stop)
    return list(dict.fromkeys(filter(None, stops)))


def _with_last_reasoning_kept(
    conversation: Conversation, lost: list[Anchor], turns: TurnFormat
) -> Conversation | None:
    """For templates, like DeepSeek R1's, that cut it as they do that of earlier answers."""
    *earlier, last = conversation.messages
    if not any(it.message == len(earlier) and it.part is Part.CONTENT for it in lost):
        return None
    if turns.writes_thinking_block:  # The reasoning would follow an empty one.
        return None
    content = with_reasoning_hidden(last["content"], next(iter(turns.answer_openings), ""))
    if content == last["content"]:
        return None
    return replace(conversation, messages=[*earlier, last | {"content": content}])


def _in_order(found: dict[int, list[Found]]) -> list[Found]:
    kept = []
    for places in found.values():
        anchor = places[0].anchor
        if len(places) > 1 and anchor.part in (Part.CONTENT, Part.REASONING):
            raise UnplacedError(anchor.message)
        # Templates repeat a function's name in the header of its result.
        kept += places[:1] if anchor.part is Part.CALL else places
    return sorted(kept, key=lambda it: it.start)


def _without_anchors(text: str, answers: Iterable[Answer], tokenizer: Tokenizer) -> RenderedChat:
    pieces, moved, position, length = [], [], 0, 0
    for answer in answers:
        before = without_anchors(text[position : answer.start])
        own = without_anchors(text[answer.start : answer.end])
        pieces += [before, own]
        start = length + len(before)
        position, length = answer.end, start + len(own)
        moved.append(replace(answer, start=start, end=length))
    pieces.append(without_anchors(text[position:]))
    stop_ids = {it.stop: tokenizer.id_of(it.stop) for it in moved if it.stop is not None}
    return RenderedChat("".join(pieces), moved, stop_ids)
