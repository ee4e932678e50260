"""Finds a `--max-length` with which a run fits its budget."""

from bisect import bisect_left
from dataclasses import replace

from graft.options import Options
from graft.planning.probes import Prober
from graft.planning.settings import Choices

# Shorter rows save next to nothing, and teach little.
_LEAST_LENGTH = 64


def longest_fitting_length(
    prober: Prober, options: Options, offload: str, budget: int
) -> int | None:
    """Among round lengths, since each costs a compilation. None if not even the least fits."""
    task = prober.task
    longest = task.longest_row(options)
    # Below this, a source would have no row with a supervised token.
    least = max([_LEAST_LENGTH, *(it.least_useful_length for it in task.data)])
    rounds = (factor << shift for shift in range(longest.bit_length()) for factor in (4, 5, 6, 7))
    lengths = sorted((it for it in rounds if least <= it < longest), reverse=True)

    def fits(length: int) -> bool:
        shorter = replace(task, data=[it.truncated_to(length) for it in task.data])
        candidate = replace(options, max_length=length)
        leanest = Choices(shorter, candidate).leanest(offload).applied_to(candidate)
        return prober.for_task(shorter)(leanest).fits(budget)

    if not lengths or not fits(lengths[-1]):
        return None
    return lengths[bisect_left(lengths, True, hi=len(lengths) - 1, key=fits)]
