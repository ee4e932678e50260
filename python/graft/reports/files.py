"""Adds the plot and the model card to a finished run's results."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from graft.data import Statistics
from graft.model.towers import Towers
from graft.options import Options
from graft.output.ownership import METRICS, MODEL_CARD, PLOT, Ownership
from graft.reports.metrics import read_steps
from graft.reports.model_card import model_card
from graft.reports.plot import draw
from graft.support.console import warn


def write_reports(
    options: Options, data: Sequence[Statistics], folder: Path, staging: Path, towers: Towers
) -> None:
    """A failure here is only a warning, since the trained weights must still be published."""
    try:
        for last in deque(read_steps(folder / METRICS), maxlen=1):
            ownership = Ownership(folder)
            for name, what, text in (
                (PLOT, "plot", draw(read_steps(folder / METRICS), last.step)),
                (
                    MODEL_CARD,
                    "model card",
                    model_card(options, data, last, PLOT, towers),
                ),
            ):
                if ownership.is_foreign(name):
                    warn(f"{folder / name} is not Graft's, so no {what} was written")
                else:
                    (staging / name).write_text(text, encoding="utf-8")
    except (OSError, ValueError, TypeError) as error:
        warn(f"the plot and the model card were not written: {error}")
        for name in (PLOT, MODEL_CARD):
            (staging / name).unlink(missing_ok=True)
