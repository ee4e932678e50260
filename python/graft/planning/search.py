"""Finds the fastest settings within a budget, for one mesh."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from graft.options import Options
from graft.planning.cost import step_seconds
from graft.planning.needs import Work
from graft.planning.probes import Probe, Prober
from graft.planning.settings import Choices, Settings


class Search:
    def __init__(self, prober: Prober, options: Options, budget: int | None) -> None:
        self._prober = prober
        self._options = options
        self._budget = budget
        self._choices = Choices(prober.task, options)

    @property
    def fastest(self) -> Probe:
        return self._probe(self._choices.fastest)

    @property
    def leanest(self) -> Probe:
        probes = [self._probe(self._leanest_with(it)) for it in self._choices.offloads]
        return min([self.fastest, *probes], key=lambda probe: probe.needs.peak_memory_bytes)

    @property
    def most_offloaded(self) -> Probe:
        return self._probe(self._leanest_with(self._choices.offloads[-1]))

    def slowdown_of(self, probe: Probe) -> float:
        """Its step's time over that of the fastest settings."""

        def seconds(it: Probe) -> float:
            works = [rank.work for rank in it.needs.ranks]
            return step_seconds(it.options, works, self._prober.task.mean_row(it.options))

        return seconds(probe) / (seconds(self.fastest) or 1)

    def best(self, *, may_offload: bool = True) -> Probe | None:
        """None if nothing fits."""
        if self.fastest.fits(self._budget):
            return self.fastest
        offloads = self._choices.offloads
        for offload in offloads if may_offload else offloads[:1]:
            if self._fits(self._leanest_with(offload)):
                return self._probe(self._best_with(offload))
        return None

    def _leanest_with(self, offload: str) -> Settings:
        """A dual batch may hold weights twice, but its kernels need less scratch."""
        leanest = self._choices.leanest(offload)
        both = (
            replace(leanest, dual_batch=it) for it in self._choices.dual_batches(leanest.capacity)
        )
        return min(both, key=lambda it: self._probe(it).needs.peak_memory_bytes)

    def _best_with(self, offload: str) -> Settings:
        """Each capacity and chunk has a ladder of savings, on which memory falls as time rises."""
        choices = self._choices
        leanest = self._leanest_with(offload)
        works = [rank.work for rank in self._probe(leanest).needs.ranks]

        def seconds(settings: Settings) -> float:
            extra = settings.saving.recompute_share - leanest.saving.recompute_share
            options = settings.applied_to(self._options)
            changed = [_recomputing_more(work, extra) for work in works]
            return step_seconds(options, changed, self._prober.task.mean_row(options))

        best, best_seconds = leanest, math.inf
        sizes = [(it, dual) for it in choices.capacities for dual in choices.dual_batches(it)]
        for (capacity, is_dual), chunk in product(sizes, choices.loss_chunks):
            savings = choices.savings(capacity, offload)
            ladder = [Settings(capacity, chunk, saving, offload, is_dual) for saving in savings]
            if found := self._first_fitting([it for it in ladder if seconds(it) < best_seconds]):
                best, best_seconds = found, seconds(found)
        return best

    def _first_fitting(self, ladder: Sequence[Settings]) -> Settings | None:
        if not ladder or not self._fits(ladder[-1]):
            return None
        return ladder[bisect_left(ladder, True, hi=len(ladder) - 1, key=self._fits)]

    def _fits(self, settings: Settings) -> bool:
        return self._probe(settings).fits(self._budget)

    def _probe(self, settings: Settings) -> Probe:
        return self._prober(settings.applied_to(self._options))


def _recomputing_more(work: Work, share: float) -> Work:
    backward = work.flops.backward + share * work.flops.forward
    return replace(work, flops=replace(work.flops, backward=backward))
