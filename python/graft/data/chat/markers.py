"""The markers that a chat template writes between the turns, such as `<|im_end|>`."""

import re
from contextlib import suppress

from graft.data.records.messages import Message
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError

# What looks like a special token, whether or not a tokenizer has it.
TAG = re.compile(r"<[^\s<>]{1,64}>|\[/?[A-Za-z_]{2,32}\]")

# Digits, so that a template's filters (trim, upper, tojson) leave them as they are.
_QUESTION, _ANSWER = "7302819465501", "7302819465502"


def template_markers(tokenizer: Tokenizer) -> tuple[str, ...]:
    """All that open or close a turn of a plain conversation, in order. The tokenizer may lack any.

    Raises `InputError` if there is no template, or if it refuses such a conversation.
    """
    exchange: list[Message] = [
        {"role": "user", "content": _QUESTION},
        {"role": "assistant", "content": _ANSWER},
    ]
    texts = [tokenizer.render(exchange, {})]
    for messages, variables in (
        ([*exchange, exchange[0]], {"add_generation_prompt": True}),
        ([{"role": "system", "content": _QUESTION}, *exchange], {}),
    ):
        with suppress(InputError):
            texts.append(tokenizer.render(messages, variables))
    text = "\n".join(texts)
    pattern = marker_pattern([token for token in tokenizer.added_tokens if token in text])
    return tuple(dict.fromkeys(pattern.findall(text)))


def marker_pattern(tokens: list[str]) -> re.Pattern[str]:
    """Matches `tokens`, the longest first as a tokenizer does, and whatever looks like one."""
    longest_first = sorted(tokens, key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), TAG.pattern]))
