"""The marks with which data says what is to be trained on: a row, a turn or a part of one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from graft.data.records.fields import Fields
from graft.errors import InputError
from graft.options.kinds import TRUTH_WORDS

# OpenAI's, Axolotl's two, ms-swift's two and LLaMA-Factory's.
TURN_MARKS = ("weight", "train", "training", "loss", "loss_scale", "loss_weight")
# Axolotl's marks on ranges of a turn's characters.
RANGE_MARKS = (
    "train_detail",
    "training_detail",
    "reasoning_train_detail",
    "reasoning_training_detail",
)
_ROW_MARKS = ("label", "kto_tag", "loss_scale", "loss_weight")


def is_on(value: object, name: str) -> bool:
    """Takes text too, which is all that a table's cell can hold."""
    if (truth := truth_of(value)) is not None:
        return truth
    if (number := _number(value)) in (0, 1):
        return number == 1
    raise InputError(
        f"{name} is {value!r:.40}, but Graft gives a token all of its loss or none; write 1 or 0"
    )


def truth_of(value: object) -> bool | None:
    return TRUTH_WORDS.get(str(value).strip().lower())


def mark_of(entry: Mapping[str, Any], name: str) -> bool | None:
    """Whether a turn or a part is to be trained on. None if it does not say."""
    marks = [is_on(entry[key], f"{name}'s {key}") for key in TURN_MARKS if key in entry]
    return all(marks) if marks else None


def unwanted_mark(fields: Fields) -> str | None:
    """The column, if any, which says that the row's answer is not one to learn."""
    for name in fields.filled(_ROW_MARKS):
        value = fields.get(name)
        if name == "label" and truth_of(value) is None:
            # Any other label is a class, which says nothing about the answer.
            if _number(value) == 0:
                raise InputError(
                    "the label 0 could be a class, or mark the answer as unwanted; write false to "
                    "leave the row out, or rename the column"
                )
        elif not is_on(value, name):
            return name
    return None


def _number(value: object) -> float | None:
    with suppress(ValueError):
        return float(str(value))
    return None
