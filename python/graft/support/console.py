"""Messages for the user. They go to standard error, which leaves standard output to results."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TextIO


class QuietStream:
    """A stream that drops what it cannot take, since no run should fail for its console."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.encoding = getattr(stream, "encoding", None) or "utf-8"

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError):  # The latter is for a stream that is closed.
            if self._stream is not None:
                self._stream.write(text)
                self._stream.flush()
        return len(text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        with suppress(OSError, ValueError):
            return self._stream is not None and self._stream.isatty()
        return False


def is_terminal() -> bool:
    return QuietStream(sys.stderr).isatty()


def announce(summary: str) -> None:
    """Prints where a command's results are. They are on disk, whether or not anyone reads this."""
    with suppress(OSError, ValueError):
        print(summary, flush=True)
    drop_unwritten_output()


def open_closed_streams() -> None:
    """Or the next file to be opened would get their numbers, and what is printed to them."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name, number in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(number, "w", closefd=False))


def drop_unwritten_output() -> None:
    """Python would try again as it exits, and then change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(message: str) -> None:
    QuietStream(sys.stderr).write(f"{message}\n")


# A worker replaces this, to speak through its parent.
write_line: Callable[[str], None] = _print


def say(message: str) -> None:
    write_line(message)


def warn(message: str) -> None:
    say(f"graft: warning: {message}")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_bytes(size: float) -> str:
    if size >= 2**30:
        return f"{size / 2**30:.2f} GiB"
    return f"{size / 2**20:.1f} MiB"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
