"""What opens and closes an answer under a chat template, and which token stops generation.

A template is a program, so this is learnt by rendering a few short conversations whose texts are
known, and reading what lies between them.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

from graft.data.chat.markers import marker_pattern
from graft.data.records.messages import DATA_REASONING_KEYS, Message
from graft.data.row import common_prefix_length
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError

# The keys under which templates look for an answer's reasoning.
REASONING_KEYS = (*DATA_REASONING_KEYS, "thought", "tool_plan")
REASONING_TAG = re.compile(
    r"(<[^\s<>]{0,16}(?i:think|thought|reasoning|channel)[^\s<>]{0,16}>|\[/?THINK\])"
)
# The variables with which templates turn thinking on and off in the generation prompt.
_THINKING_SWITCHES = ("enable_thinking", "thinking")

# Digits, so that a template's filters (trim, upper, tojson) leave them as they are.
_QUESTION, _ANSWER, _THOUGHT, _NAME, _ARGUMENT, _RESULT, _OTHER = (
    f"73028194655{index}" for index in range(10, 17)
)
_ASK: Message = {"role": "user", "content": _QUESTION}
_FOLLOW_UP: Message = {"role": "user", "content": _OTHER}
_REPLY: Message = {"role": "assistant", "content": _ANSWER}
_INLINE_REASONING = _REPLY | {"content": f"<think>{_THOUGHT}</think>{_ANSWER}"}
# Mistral's templates insist on nine characters.
_CALL_IDS = ("call00001", "call00002")
_TOOL = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "",
        "parameters": {"type": "object", "properties": {}, "required": []},
    },
}


@dataclass(frozen=True)
class Ending:
    """How the model hands over, after an answer or after its tool calls."""

    # The token on which generation stops. None if neither template nor tokenizer has one.
    stop: str | None
    # For where the template does not write that token: what the model writes before it, and what
    # the template writes from there to the next message's text.
    closing: str
    next_opening: str


class TurnFormat:
    def __init__(self, tokenizer: Tokenizer, variables: dict[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._variables = variables
        # Some templates insist on a system turn.
        self._start: list[Message] = []
        if not self._render([_ASK, _REPLY]):
            self._start = [{"role": "system", "content": "."}]

    @cached_property
    def answer_openings(self) -> list[str]:
        """What may lie directly before the model's own text after a question, the best first."""
        return self._openings([_ASK], _QUESTION)

    @cached_property
    def result_openings(self) -> list[str]:
        """The same after a tool's result."""
        return self._openings([_ASK, *self._tool_round(_OTHER, _RESULT, _CALL_IDS[1])], _RESULT)

    @cached_property
    def answer_ending(self) -> Ending:
        at_end = _between(self._render([_ASK, _REPLY]), _ANSWER) or ""
        gap = _between(self._render([_ASK, _REPLY, _FOLLOW_UP, _REPLY]), _ANSWER, _OTHER)
        gap = at_end if gap is None else gap
        closing = self._shared(gap, at_end)
        after_question = _between(self._render([_ASK, _REPLY]), _QUESTION, _ANSWER) or ""
        # Where both roles close with one token, that ends the turn, and others before it do not.
        closes_question = self._tokens_in(after_question)[:1]
        # A template may close every answer, or only the last (gpt-oss), or none (GLM), in which
        # case the model stops by opening the next turn.
        tokens = self._tokens_in(closing) or self._tokens_in(at_end) or self._tokens_in(gap)
        stop = _first_of(tokens, self._tokenizer.stop_tokens, closes_question, tokens)
        return Ending(stop or self._tokenizer.eos, closing, gap[len(closing) :])

    @cached_property
    def call_ending(self) -> Ending:
        call, result = self._tool_round(_NAME, _RESULT, _CALL_IDS[0])
        text = self._render([_ASK, call, result, _REPLY])
        last = _ARGUMENT if _ARGUMENT in text else _NAME
        at_end = _between(self._render([_ASK, call]), last) or ""
        gap = _between(text, last, _RESULT) or at_end
        closing = self._shared(gap, at_end)

        # A token that also lies within a call, or between two, would cut the calls short.
        second = self._tool_round(_OTHER, _RESULT, _CALL_IDS[1])[0]
        both = call | {"tool_calls": call["tool_calls"] + second["tool_calls"]}
        inside = _between(self._render([_ASK, both]), _NAME, _OTHER) or _between(text, _NAME, last)
        tokens = self._tokens_in(gap)
        outside = [token for token in tokens if token not in (inside or "")]
        usual = self.answer_ending.stop
        stop = _first_of(tokens, [*self._tokenizer.stop_tokens, usual], outside)
        return Ending(stop or usual, closing, gap[len(closing) :])

    @cached_property
    def wants_arguments_as_text(self) -> bool:
        """Whether a call's arguments go in as JSON text (DeepSeek V3), and not as an object."""
        arguments = {"n": int(_ARGUMENT)}
        as_object = self._render([_ASK, _call(_NAME, arguments, _CALL_IDS[0])])
        # Python's own spelling shows that the template printed the object as if it were text.
        if _ARGUMENT in as_object and str(arguments) not in as_object:
            return False
        text = json.dumps(arguments)
        return text in self._render([_ASK, _call(_NAME, text, _CALL_IDS[0])])

    @cached_property
    def reasoning_key(self) -> str | None:
        """The key from which the template takes the last answer's reasoning, if any."""
        texts = ((key, self._render([_ASK, _REPLY | {key: _THOUGHT}])) for key in REASONING_KEYS)
        return next((key for key, text in texts if _THOUGHT in text), None)

    @cached_property
    def writes_thinking_block(self) -> bool:
        """Whether a last answer that has no reasoning gets an empty block for it."""
        lead = _between(self._render([_ASK, _REPLY]), _QUESTION, _ANSWER) or ""
        return len(REASONING_TAG.findall(lead)) > 1

    @property
    def keeps_inline_reasoning(self) -> bool:
        """Whether reasoning in the last answer's content is written, or can be put back."""
        return not self.writes_thinking_block or _THOUGHT in self._render([_ASK, _INLINE_REASONING])

    def reasoning_switch(self, *, is_inline: bool) -> dict[str, bool] | None:
        """A variable with which the template would write the last answer's reasoning."""
        answer = _INLINE_REASONING if is_inline else _REPLY | {REASONING_KEYS[0]: _THOUGHT}
        if _THOUGHT in self._render([_ASK, answer]):
            return None
        words = dict.fromkeys(re.findall(r"\w+", self._tokenizer.template_source))
        names = [word for word in words if "think" in word or "reason" in word]
        switches = ({name: value} for name in names for value in (True, False))
        return next((it for it in switches if _THOUGHT in self._render([_ASK, answer], **it)), None)

    @cached_property
    def _has_generation_prompt(self) -> bool:
        return self._render([_ASK]) != self._render([_ASK], add_generation_prompt=True)

    def _openings(self, context: list[Message], last: str) -> list[str]:
        """An answer starts where the generation prompt ends, as far as the two agree."""

        def lead_to(first: str, *answers: Message, **variables: bool) -> str | None:
            return _between(self._render([*context, *answers], **variables), last, first)

        prompt = lead_to("", add_generation_prompt=True) or ""
        unprompted = lead_to("") or ""
        plain = [lead_to(_ANSWER, _REPLY), lead_to(_ANSWER, _REPLY, _FOLLOW_UP, _REPLY)]
        others = [
            lead_to(_THOUGHT, _REPLY | dict.fromkeys(REASONING_KEYS, _THOUGHT)),
            lead_to(_NAME, self._tool_round(_NAME, _RESULT, _CALL_IDS[0])[0]),
        ]
        switched = [
            lead_to("", add_generation_prompt=True, **{switch: value})
            for switch in _THINKING_SWITCHES
            for value in (False, True)
        ]
        if not self._has_generation_prompt and plain[0] is not None:
            # With no generation prompt, the header is what all kinds of answer start with.
            header = reduce(self._shared, filter(None, (*plain, *others)), plain[0])
            prompt = prompt if header.rstrip() == prompt.rstrip() else header
            switched = []
        empty = lead_to("", _REPLY | {"content": ""})
        shared = [self._shared(prompt, lead) for lead in (*plain, *others, empty) if lead]
        leads = [prompt, *_longest_first(switched), *_longest_first([*plain, *shared])]
        # What closes the previous message is left out, since it varies with that message.
        start = self._header_start(prompt, unprompted)
        headers = (lead[min(start, self._header_start(lead, unprompted)) :] for lead in leads)
        return list(dict.fromkeys(filter(None, headers)))

    def _header_start(self, lead: str, unprompted: str) -> int:
        """Where `lead` goes beyond a conversation's end, or else where its last marker is."""
        start = len(self._shared(lead, unprompted))
        if lead[start:].strip():
            return start
        return max((start for start, _ in self._markers_in(lead)), default=0)

    def _tool_round(self, name: str, result: str, call_id: str) -> list[Message]:
        # A number, around which no template writes quotes.
        arguments = {"n": int(_ARGUMENT)}
        given = json.dumps(arguments) if self.wants_arguments_as_text else arguments
        reply = {"role": "tool", "name": "probe", "tool_call_id": call_id, "content": result}
        return [_call(name, given, call_id), reply]

    def _render(self, messages: list[Message], **variables: bool) -> str:
        """Empty if the template refuses the conversation."""
        try:
            return self._tokenizer.render([*self._start, *messages], self._variables | variables)
        except InputError:
            return ""

    def _shared(self, left: str, right: str) -> str:
        """What both start with, short of any marker that only one of them completes."""
        length = common_prefix_length(left, right)
        markers = self._markers_in(left) + self._markers_in(right)
        return left[: min([length, *(start for start, end in markers if start < length < end)])]

    def _markers_in(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in marker_pattern(self._tokens_in(text)).finditer(text)]

    def _tokens_in(self, text: str) -> list[str]:
        """The special tokens of `text`, in its order."""
        tokenizer = self._tokenizer
        found = {it for it in (*tokenizer.added_tokens, *tokenizer.stop_tokens) if it in text}
        return [it for it in marker_pattern(list(found)).findall(text) if it in found]


def turn_format(tokenizer: Tokenizer, variables: dict[str, Any]) -> TurnFormat:
    """Rows that differ only in their tools share one."""
    kept = {name: value for name, value in variables.items() if name != "add_generation_prompt"}
    if kept.get("tools"):
        kept["tools"] = [_TOOL]
    return _cached_format(tokenizer, json.dumps(kept, default=str))


@lru_cache(maxsize=16)
def _cached_format(tokenizer: Tokenizer, variables: str) -> TurnFormat:
    return TurnFormat(tokenizer, json.loads(variables))


def _call(name: str, arguments: object, call_id: str) -> Message:
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def _between(text: str, first: str, second: str = "") -> str | None:
    """Up to the end, without a `second`. None if one of them is missing."""
    _, found, rest = text.partition(first)
    if not found or second not in rest:
        return None
    return rest.partition(second)[0] if second else rest


def _longest_first(texts: Iterable[str | None]) -> list[str]:
    return sorted(filter(None, texts), key=len, reverse=True)


def _first_of(tokens: list[str], *preferences: Iterable[str | None]) -> str | None:
    """The first of `tokens` that is in the first of `preferences` to have any."""
    return next((token for wanted in preferences for token in tokens if token in wanted), None)
