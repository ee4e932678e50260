"""A download's progress as plain lines. On a terminal, the Hub's library draws its own bars."""

import io
import threading
import time
from typing import Any

from graft.support import activity
from graft.support.console import format_bytes, say


def lines_for(name: str) -> type:
    """A `tqdm_class` for the Hub's library. It says nothing if the cache has every file."""
    from tqdm import tqdm

    lock, last_line = threading.Lock(), None

    class Lines(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings | {"file": io.StringIO(), "disable": False})

        def display(self, *_: object, **__: object) -> None:
            pass

        def update(self, n: float | None = 1) -> None:
            nonlocal last_line
            super().update(n)
            # Other bars count files, or bytes on the wire, whose total is not known.
            if self.unit != "B" or "total" not in (self.bar_format or "total"):
                return
            with lock:
                now = time.monotonic()
                if last_line is None:
                    say(f"Downloading {name}")
                elif now - last_line < activity.SECONDS_BETWEEN_LINES:
                    return
                else:
                    say(f"Downloading {name}: {format_bytes(self.n)} of {format_bytes(self.total)}")
                last_line = now

    return Lines
