"""Shows a run's events: a bar on a terminal, plain lines in a log."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from graft.support.activity import SECONDS_BETWEEN_LINES, new_bar
from graft.support.console import count, format_bytes, format_duration, is_terminal, say, warn
from graft.toolchain.runtime import Event

if TYPE_CHECKING:
    from rich.progress import Progress

_STEPS_AVERAGED = 20
_SECONDS_BETWEEN_STEP_LINES = 1.0


class Reporter:
    """Takes the runtime's events, and keeps the latest of each kind."""

    def __init__(self, bar: "Progress | None", *, training: bool, ranks: int) -> None:
        self.latest: dict[str, Event] = {}
        self._training = training
        self._ranks = ranks
        self._bar = bar
        self._recent_steps: deque[Event] = deque(maxlen=_STEPS_AVERAGED)
        self._last_line_time = time.monotonic()
        if bar is None:
            say("Loading the model")
        else:
            bar.add_task("Loading", total=None, status="")

    def __call__(self, event: Event) -> None:
        self.latest[event["event"]] = event
        match event["event"]:
            case "load":
                self._on_load(event["done"], event["total"])
            case "start":
                self._on_start(event)
            case "step":
                self._on_step(event)
            case "skip_checkpoint":
                warn(f"skipped {event['path']}: {event['cause']}")
            case "resume":
                say(f"Resuming after step {event['step']}, from {event['path']}")
                for path in event["set_aside"]:
                    say(f"Set a later checkpoint aside: {path}")
            case "checkpoint":
                say(
                    f"Saved {event['path']}: {format_bytes(event['bytes'])} in "
                    f"{event['write_seconds']:.2f} s (paused for {event['pause_seconds']:.2f} s)"
                )

    def _on_load(self, done: int, total: int) -> None:
        self._update_bar("Loading", done, total)
        if self._bar is None and time.monotonic() - self._last_line_time >= SECONDS_BETWEEN_LINES:
            say(f"Loading the model: {done:,} of {total:,} tensors")
            self._last_line_time = time.monotonic()

    def _on_start(self, event: Event) -> None:
        parts = {name: event[f"{name}_bytes"] for name in ("state", "activation", "workspace")}
        if event.get("checkpoint_bytes"):
            parts["checkpoint snapshot"] = event["checkpoint_bytes"]
        breakdown = ", ".join(f"{name} {format_bytes(size)}" for name, size in parts.items())
        if self._training:
            say(
                f"Parameters: {event['trainable_parameters']:,} trainable, "
                f"{event['frozen_parameters']:,} frozen"
            )
        processors = "a GPU" if event["device"] == "cuda" else count(event["threads"], "thread")
        label, hardware = "Allocated", f"{processors} ({event['simd']})"
        if self._ranks > 1:
            label, hardware = "Allocated on the largest rank", f"{self._ranks} ranks of {hardware}"
        say(f"{label}: {format_bytes(sum(parts.values()))} ({breakdown})")
        if self._training:
            say(f"Training for {count(event['total_steps'], 'step')} on {hardware}")
            self._update_bar("Training", event.get("resumed_step", 0), event["total_steps"])
        else:
            say(f"Evaluating on {hardware}")
            if self._bar is not None:
                self._bar.remove_task(self._bar.task_ids[0])
                self._bar.add_task("Evaluating", total=None, status="")

    def _on_step(self, event: Event) -> None:
        self._recent_steps.append(event)
        step, total = event["step"], self.latest["start"]["total_steps"]
        status = self._status(event, steps_left=total - step)
        self._update_bar(f"Step {step}/{total}", step, total, status)

        now = time.monotonic()
        is_due = step in (1, total) or now - self._last_line_time >= _SECONDS_BETWEEN_STEP_LINES
        if self._bar is None and is_due:
            say(f"step {step}/{total}  {status}")
            self._last_line_time = now
        if event.get("skipped"):
            warn(f"step {step} was skipped, because its gradient is not finite")
        if "eval_loss" in event:
            say(f"step {step}/{total}  held-out loss {_format_loss(event['eval_loss'])}")

    def _status(self, event: Event, steps_left: int) -> str:
        seconds = max(sum(step["step_seconds"] for step in self._recent_steps), 1e-9)
        tokens = sum(step["tokens"] for step in self._recent_steps)
        time_left = format_duration(steps_left * seconds / len(self._recent_steps))
        return (
            f"loss {_format_loss(event['loss'])}  {tokens / seconds:,.0f} tokens/s  "
            f"{format_bytes(event['peak_memory_bytes'])}  {time_left} left"
        )

    def _update_bar(self, description: str, done: int, total: int, status: str = "") -> None:
        if self._bar is not None:
            task = self._bar.task_ids[0]
            self._bar.update(
                task, description=description, completed=done, total=total, status=status
            )


@contextmanager
def report_progress(*, training: bool, ranks: int = 1) -> Iterator[Reporter]:
    if not is_terminal():
        yield Reporter(None, training=training, ranks=ranks)
        return

    with new_bar(transient=not training) as bar:
        yield Reporter(bar, training=training, ranks=ranks)


def _format_loss(loss: float | None) -> str:
    return "not finite" if loss is None else f"{loss:.4f}"
