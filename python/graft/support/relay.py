"""Lets a worker's messages and progress appear in the process that started it."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from graft.support import activity, console

_SECONDS_BETWEEN_UPDATES = 0.1


def send_to_parent() -> None:
    """Takes standard output for the purpose. What libraries print there goes to standard error."""
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(*message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    @contextmanager
    def relayed(label: str, total: float | None, unit: str) -> Iterator[activity.AdvanceTo]:
        last_update = 0.0

        def advance_to(done: float) -> None:
            nonlocal last_update
            if time.monotonic() - last_update >= _SECONDS_BETWEEN_UPDATES:
                last_update = time.monotonic()
                send("advance", done)

        send("begin", label, total, unit)
        try:
            yield advance_to
        finally:
            send("end")

    console.write_line = lambda text: send("say", text)
    activity.display = relayed


def show_from_worker(lines: Iterable[str]) -> None:
    with ExitStack() as unfinished:
        running: list[tuple[ExitStack, activity.AdvanceTo]] = []
        for line in lines:
            match json.loads(line) if line.startswith('["') and line.endswith("]\n") else None:
                case ["say", text]:
                    console.say(text)
                case ["begin", label, total, unit]:
                    scope = unfinished.enter_context(ExitStack())
                    advance_to = scope.enter_context(activity.activity(label, total, unit=unit))
                    running.append((scope, advance_to))
                case ["advance", done]:
                    running[-1][1](done)
                case ["end"]:
                    running.pop()[0].close()
