"""Chooses the steps of one call."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from devtool.shell import DevError

from gpu_check.step import Results, Step, passed_figures


def select_steps(steps: Sequence[Step], patterns: Sequence[str], results: Results) -> list[Step]:
    """Those that match, or all if there is no pattern, and those that they need, in order.

    A lasting step that has passed runs again only if a pattern asks for it.
    """
    names = [step.name for step in steps]
    asked: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if fnmatchcase(name, pattern)}
        if not matches:
            raise DevError(f"no step matches {pattern}; the steps are {', '.join(names)}")
        asked |= matches

    wanted = set(asked or names)
    chosen = []
    for step in reversed(steps):
        is_kept = step.is_lasting and passed_figures(results, step.name) is not None
        if step.name in asked or (step.name in wanted and not is_kept):
            chosen.append(step)
            wanted.update(step.needs)
    return chosen[::-1]
