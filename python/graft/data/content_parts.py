"""Templates that read a message's content only as a list of parts, as some processors' do."""

from collections.abc import Callable
from contextlib import suppress

from graft.data.records.messages import Message
from graft.errors import InputError

_PROBE = "Graft asks"


def in_parts(messages: list[Message]) -> list[Message]:
    return [
        message | {"content": [{"type": "text", "text": content}]}
        if isinstance(content := message.get("content"), str)
        else message
        for message in messages
    ]


def ignores_plain_text(render: Callable[[list[Message]], str]) -> bool:
    def shows(messages: list[Message]) -> bool:
        with suppress(InputError):
            return _PROBE in render(messages)
        return False

    plain: list[Message] = [{"role": "user", "content": _PROBE}]
    return not shows(plain) and shows(in_parts(plain))
