"""How far a command takes a run."""

from enum import Enum, auto


class Goal(Enum):
    RUN = auto()
    # All but starting the ranks, which may happen on another machine.
    JOB = auto()
    # These two need no weights.
    PROGRAM = auto()
    PLAN = auto()
