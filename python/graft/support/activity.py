"""Shows how far a slow piece of work has come: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TextIO, cast

from graft.support.console import QuietStream, format_bytes, format_duration, is_terminal, say

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 5.0

AdvanceTo = Callable[[float], None]


def activity(
    label: str, total: float | None = None, *, unit: str = ""
) -> AbstractContextManager[AdvanceTo]:
    """Yields a function that takes how much of `total` is done. `unit` may be "bytes"."""
    return display(label, total, unit)


@contextmanager
def _on_standard_error(label: str, total: float | None, unit: str) -> Iterator[AdvanceTo]:
    last_line = time.monotonic()
    # The rate is measured from the first report, since loading a library may come before it.
    first: tuple[float, float] | None = None

    def status(done: float) -> str:
        nonlocal first
        started, done_at_start = first = first or (time.monotonic(), done)
        amounts = [done] if total is None else [done, total]
        shown = (format_bytes(n) if unit == "bytes" else f"{n:,.0f}" for n in amounts)
        text = " of ".join(shown) + (f" {unit}" if unit not in ("", "bytes") else "")
        if not total or done <= done_at_start:
            return text
        seconds_left = (time.monotonic() - started) * max(total - done, 0) / (done - done_at_start)
        return f"{text}  {format_duration(seconds_left)} left"

    def write_line(done: float) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            say(f"{label}: {status(done)}")
            last_line = time.monotonic()

    if not is_terminal():
        say(label)
        yield write_line
        return
    with new_bar(transient=True) as bar:
        task = bar.add_task(label, total=total, status="")
        yield lambda done: bar.update(task, completed=done, status=status(done))


# A worker replaces this, to be shown by its parent.
display: Callable[[str, float | None, str], AbstractContextManager[AdvanceTo]] = _on_standard_error


def new_bar(*, transient: bool) -> "Progress":
    """Its tasks have a field `status`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    # Without markup, since brackets in a file's name are not styles.
    label, status = (
        TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[status]}")
    )
    # Few refreshes, since they compete with the work for its cores.
    return Progress(
        label,
        BarColumn(),
        status,
        console=Console(file=cast(TextIO, QuietStream(sys.stderr))),
        refresh_per_second=2,
        transient=transient,
        redirect_stdout=False,
    )
