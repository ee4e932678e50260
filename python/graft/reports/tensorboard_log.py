"""`--report-to tensorboard`: the metrics as TensorBoard's events, under Transformers' tags."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.output.ownership import EVENTS_FOLDER, EVENTS_SUFFIX, METRICS
from graft.reports.metrics import Step, read_steps

_SECONDS_BETWEEN_FLUSHES = 2


def check_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise InputError("--report-to tensorboard needs `pip install tensorboard`")


@contextmanager
def tensorboard_log(output_dir: Path) -> Iterator[Callable[[Step], None]]:
    """The events mirror the metrics' file: a resumed run has each step once."""
    writer: Any = None
    last_flush = 0.0

    def log(step: Step) -> None:
        nonlocal writer, last_flush
        if writer is None:
            writer = _new_writer(output_dir / EVENTS_FOLDER)
            for earlier in takewhile(lambda it: it.step < step.step, read_steps(metrics)):
                _write(writer, earlier)
        _write(writer, step)
        if time.monotonic() - last_flush >= _SECONDS_BETWEEN_FLUSHES:
            writer.flush()
            last_flush = time.monotonic()

    metrics = output_dir / METRICS
    try:
        yield log
    finally:
        if writer is not None:
            writer.close()


def _new_writer(folder: Path) -> Any:
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    # The suffix tells these from the events of other programs.
    for events in folder.glob(f"events.out.tfevents.*{EVENTS_SUFFIX}"):
        events.unlink()
    return EventFileWriter(str(folder.absolute()), filename_suffix=EVENTS_SUFFIX)


def _write(writer: Any, step: Step) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb

    for name, value in (asdict(step) | {"tokens_a_second": step.tokens_a_second}).items():
        if value is not None and name not in ("step", "skipped"):
            tag = name.replace("_", "/", 1) if name.startswith("eval_") else f"train/{name}"
            summary = scalar_pb(tag, float(value))
            writer.add_event(Event(wall_time=time.time(), step=step.step, summary=summary))
