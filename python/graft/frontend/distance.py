"""Attention masks, as functions of the distance from a key to its query: query - key position."""

import bisect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch


@dataclass(frozen=True, eq=False)
class ByDistance:
    """A step function: `values[0]` below `starts[0]`, and `values[i + 1]` from `starts[i]` on."""

    starts: tuple[int, ...]
    values: torch.Tensor

    @staticmethod
    def sample(
        starts: Iterable[int], function: Callable[[list[int]], torch.Tensor]
    ) -> "ByDistance":
        """`function` gives the values at some distances, and may change only at `starts`."""
        ordered = sorted(set(starts))
        values = function([ordered[0] - 1, *ordered] if ordered else [0])
        changes = (values[1:] != values[:-1]).nonzero().flatten().tolist()
        kept = values[[0, *(index + 1 for index in changes)]]
        return ByDistance(tuple(ordered[index] for index in changes), kept)

    @staticmethod
    def of_table(table: torch.Tensor) -> "ByDistance | None":
        """None unless it is one square matrix, in which each diagonal has one value."""
        size = table.shape[-1] if table.dim() >= 2 else 0
        if table.is_meta or size < 2 or table.shape[-2] != size or table.numel() != size**2:
            return None
        matrix = table.detach().cpu().reshape(size, size)
        if not torch.equal(matrix[1:, 1:], matrix[:-1, :-1]):
            return None
        diagonals = torch.cat([matrix[0].flip(0), matrix[1:, 0]])
        return ByDistance.sample(range(2 - size, size), lambda _: diagonals)

    def at(self, distances: list[int]) -> torch.Tensor:
        return self.values[[bisect.bisect_right(self.starts, each) for each in distances]]

    def shifted(self, offset: int) -> "ByDistance":
        """Has at each distance what this has `offset` further."""
        return ByDistance(tuple(start - offset for start in self.starts), self.values)

    def transposed(self) -> "ByDistance":
        return ByDistance(tuple(1 - start for start in reversed(self.starts)), self.values.flip(0))


@dataclass(frozen=True)
class Distances:
    """`step * distance + start`, which a comparison turns into a mask. `step` is not 0."""

    step: int
    start: int

    def compared(self, compare: Callable[..., torch.Tensor], bound: float) -> ByDistance:
        crossing = math.floor((bound - self.start) / self.step) if math.isfinite(bound) else 0
        return ByDistance.sample(
            [crossing, crossing + 1],
            lambda distances: compare(torch.tensor(distances) * self.step + self.start, bound),
        )

    def transposed(self) -> "Distances":
        return Distances(-self.step, self.start)


def is_causal_mask(table: torch.Tensor) -> bool:
    """Whether it tells later keys from the nearest ones, as no identity or constant matrix does."""
    steps = ByDistance.of_table(table)
    if steps is None:
        return False
    later, own, earlier = steps.at([-1, 0, 1]).tolist()
    return bool(later != own == earlier)
