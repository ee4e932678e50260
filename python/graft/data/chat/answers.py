"""Finds the model's own text in a rendering with anchors.

The anchors say where the messages' texts are, so all between them is the template's. There, an
answer reaches back to its opening and on to its stop token, whatever the texts themselves imitate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from graft.data.chat.anchors import Anchor, Found, Part
from graft.data.chat.turn_format import TurnFormat
from graft.data.records.forms import Conversation
from graft.errors import InputError


@dataclass(frozen=True)
class Answer:
    """Characters that the model writes in one go."""

    start: int
    end: int
    # The token on which generation stops, if there is any.
    stop: str | None
    # Whether the characters end with that token. If not, it is the label after them.
    has_stop: bool


class UnplacedError(InputError):
    def __init__(self, message: int) -> None:
        super().__init__(
            f"cannot tell where the chat template puts message {message + 1}, an answer"
        )


@dataclass(frozen=True)
class AnswerFinder:
    conversation: Conversation
    turns: TurnFormat
    # With its anchors.
    text: str
    stops: list[str]

    def answers(self, found: list[Found]) -> Iterator[Answer]:
        """`found` is in the order of the text."""
        found = self._with_unanchored_answers(found)
        position, index = 0, 0
        # The message of the previous answer, and whether that answer came after its own results.
        message, is_past_results = -1, False
        while index < len(found):
            first = found[index]
            while index + 1 < len(found) and self._continues(found[index], found[index + 1]):
                index += 1
            last = found[index]
            index += 1
            if first.anchor.part is Part.CONTEXT:
                position, is_past_results = last.end, False
                continue
            limit = found[index].start if index < len(found) else len(self.text)
            start = self._start(first, position)
            if start is None and is_past_results and self._follows_result(first.anchor.message):
                # The template goes on without a header, as it would directly after the results.
                start = first.start - len(self.text[position : first.start].lstrip())
            if start is None:
                raise UnplacedError(first.anchor.message)
            answer = self._ended(start, last, limit)
            position, is_past_results = answer.end, first.anchor.message == message
            message = first.anchor.message
            yield answer

    def _continues(self, left: Found, right: Found) -> bool:
        """A message has two answers if its calls' results lie inside it (Gemma 4)."""
        if left.anchor.message != right.anchor.message:
            return False
        return left.anchor.part is not Part.CALL or not self._stop_in(left.end, right.start)

    def _start(self, first: Found, position: int) -> int | None:
        anchor = first.anchor
        # The text may follow its own message's calls, and so their results.
        is_resumed = anchor.part is Part.CONTENT and self._has_calls(anchor.message)
        for openings in self._openings(anchor.message, is_resumed=is_resumed):
            spans = [
                (start, start + len(opening))
                for opening in openings
                if (start := self.text.rfind(opening, position, first.start)) >= 0
            ]
            # An opening that lies wholly before another is an earlier turn's.
            for _, end in spans:
                if all(start < end for start, _ in spans):
                    return end
        # A text can start at its anchor, but a call starts somewhere before its function's name.
        return None if anchor.part is Part.CALL else first.start

    def _openings(self, message: int, *, is_resumed: bool = False) -> list[list[str]]:
        """The likelier kind first."""
        if self._follows_result(message):
            return [self.turns.result_openings, self.turns.answer_openings]
        if is_resumed:
            return [self.turns.answer_openings, self.turns.result_openings]
        return [self.turns.answer_openings]

    def _ended(self, start: int, last: Found, limit: int) -> Answer:
        if written := self._stop_in(last.end, limit):
            stop, end = written
            return Answer(start, end, stop, has_stop=True)
        is_call = last.anchor.part is Part.CALL
        ending = self.turns.call_ending if is_call else self.turns.answer_ending
        rest = self.text[last.end : limit]
        if not is_call:
            # The anchor lies before any white space that ends the text.
            content = self.conversation.messages[last.anchor.message]["content"]
            closings = (content[len(content.rstrip()) :] + ending.closing, ending.closing)
            length = next((rest.index(it) + len(it) for it in closings if it in rest), 0)
        elif limit == len(self.text):
            length = len(rest)
        elif ending.next_opening and ending.next_opening in rest:
            length = rest.rindex(ending.next_opening)
        else:
            raise UnplacedError(last.anchor.message)
        return Answer(start, last.end + length, ending.stop, has_stop=False)

    def _stop_in(self, start: int, end: int) -> tuple[str, int] | None:
        """The first stop token there, and where it ends."""
        places = [(self.text.find(stop, start, end), -len(stop), stop) for stop in self.stops]
        first = min((place for place in places if place[0] >= 0), default=None)
        return (first[2], first[0] + len(first[2])) if first else None

    def _follows_result(self, message: int) -> bool:
        previous = self.conversation.messages[message - 1]["role"] if message else "user"
        return previous in ("tool", "ipython", "function")

    def _has_calls(self, message: int) -> bool:
        return bool(self.conversation.messages[message].get("tool_calls"))

    def _with_unanchored_answers(self, found: list[Found]) -> list[Found]:
        """An answer without an anchor starts at the first opening after the message before it."""
        by_message: dict[int, list[Found]] = {}
        for it in found:
            by_message.setdefault(it.anchor.message, []).append(it)
        following = {it.start: after.start for it, after in pairwise(found)}
        added = []
        for message in self.conversation.answers:
            if message in by_message:
                continue
            if message - 1 not in by_message:
                raise UnplacedError(message)
            previous = by_message[message - 1][-1]
            limit = following.get(previous.start, len(self.text))
            ends = (
                start + len(opening)
                for openings in self._openings(message)
                for opening in openings
                if (start := self.text.find(opening, previous.end, limit)) >= 0
            )
            if (end := next(ends, None)) is None:
                raise UnplacedError(message)
            part = Part.CALL if self._has_calls(message) else Part.CONTENT
            added.append(Found(Anchor(message, part), end, end))
        return sorted([*found, *added], key=lambda it: (it.start, it.end))
