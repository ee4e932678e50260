"""What a step is, and what can come of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class CheckError(Exception):
    """Fails one step. The first line of the message is its result, and the rest its details."""


class NotApplicableError(Exception):
    """This machine has no use for the step, which is no failure."""


class Status(StrEnum):
    PASS = "pass"
    FAIL = "FAIL"
    # For lack of time, or because a step that it needs did not pass.
    NOT_RUN = "not run"
    NOT_APPLICABLE = "n/a"
    # Stays in the report if the whole check is killed.
    RUNNING = "running"


@dataclass(frozen=True)
class Result:
    line: str
    status: Status = Status.PASS
    # A few more lines, such as a table or the end of a failed command's output.
    details: str = ""
    # For results.json, and for later steps.
    figures: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0

    @property
    def is_good(self) -> bool:
        return self.status in (Status.PASS, Status.NOT_APPLICABLE)


# By the titles of the steps, those of earlier calls included.
Results = Mapping[str, Result]


@dataclass(frozen=True)
class Step:
    name: str
    # Runs in a process of its own, whose output is the step's log.
    action: Callable[[], Result]
    limit_seconds: float
    # Earlier steps, without which this one cannot run.
    needs: tuple[str, ...] = ()
    # It times nothing, so it may run beside other such steps.
    is_concurrent: bool = False
    # What it writes depends only on the bundle, so a later call need not repeat it.
    is_lasting: bool = False
    # Set if it does only a part of its work. Its result then leaves that of the whole in place.
    part: str = ""

    @property
    def title(self) -> str:
        """What its result goes by."""
        return f"{self.name} {self.part}".rstrip()


def passed_figures(results: Results, name: str) -> dict[str, Any] | None:
    result = results.get(name)
    return result.figures if result and result.status == Status.PASS else None
