"""Turns SIGINT, SIGTERM and SIGHUP into a request to save and stop.

The request is a file that the runtime watches, since mpirun would kill the ranks on a signal.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from graft.support.console import say

# `timeout` and other wrappers signal the process and then its group, which is one request.
ECHO_SECONDS = 0.2


@dataclass
class StopRequest:
    # If the ranks alone were signalled, this process does not learn with what.
    signal_number: int = signal.SIGTERM
    time: float | None = None


@contextmanager
def stop_on_signal(stop_file: Path, has_started: Callable[[], bool]) -> Iterator[StopRequest]:
    """A signal before training has started, or a second one, interrupts as usual."""
    request = StopRequest()

    def on_signal(number: int, _frame: object) -> None:
        is_echo = request.time is not None and time.monotonic() - request.time < ECHO_SECONDS
        # A terminal that closes sends SIGHUP more than once, and never means "at once".
        if is_echo or (request.time is not None and number == signal.SIGHUP):
            return
        if request.time is not None or not has_started():
            raise KeyboardInterrupt(number)
        request.signal_number, request.time = number, time.monotonic()
        stop_file.touch()
        # The signal may have come in the middle of another message.
        with suppress(RuntimeError):
            say("Stopping after this step, with a checkpoint. Signal again to stop at once")

    with handling((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), on_signal):
        yield request


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay so. Only the main thread can handle any."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handler)
        for number in numbers
        if is_main_thread and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
