"""What is to be planned, whatever the mesh and the settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from graft.data import Statistics
from graft.model.export_cache import Graph
from graft.options import Options
from graft.planning.batches import longest_row, token_capacity


@dataclass(frozen=True)
class Task:
    graph: Graph
    train: bool
    stored_dtype: str
    # The rows that make the steps come first. Without any, every row has the greatest length.
    data: Sequence[Statistics]
    # The options of the run that this one resumes, if it ran on the same hardware.
    earlier: Options | None = None

    @cached_property
    def rows(self) -> int:
        return sum(statistics.rows for statistics in self.data)

    def longest_row(self, options: Options) -> int:
        return longest_row(options, self.data, self.graph.limits)

    def mean_row(self, options: Options) -> int:
        if not self.data:
            return self.longest_row(options)
        return math.ceil(self.data[0].tokens / self.data[0].rows)

    def preferred_capacity(self, options: Options) -> int:
        return token_capacity(options, self.data, self.graph.limits, self.earlier)
