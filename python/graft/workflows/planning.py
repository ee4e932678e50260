"""What a run would need, from the model's config alone."""

from dataclasses import dataclass

from graft.options import Options
from graft.planning.cost import Step
from graft.planning.mesh_search import RankedMesh
from graft.planning.needs import RankNeeds
from graft.runs.build import open_build
from graft.runs.goal import Goal


@dataclass(frozen=True)
class Plan:
    # With every choice made, as `train` would make it here.
    options: Options
    # A bound for the largest rank: its resident memory on the CPU, or else its GPU's.
    peak_memory_bytes: int
    budget_bytes: int | None
    trainable_parameters: int
    frozen_parameters: int
    # One for each stage and tensor-parallel index.
    ranks: list[RankNeeds]
    step: Step
    # With `devices`, the best few, from the one that was taken.
    meshes: list[RankedMesh]

    @property
    def largest(self) -> RankNeeds:
        return max(self.ranks, key=lambda rank: rank.peak_memory_bytes)

    def flops(self, rank: RankNeeds) -> int:
        """In a step, if every token is supervised."""
        return round(rank.work.flops.total * self.step.tokens)

    def bytes_sent(self, rank: RankNeeds) -> dict[str, int]:
        """In a step, by axis of the mesh."""
        return {axis: self.step.bytes_of(sent) for axis, sent in rank.work.traffic.items()}


def plan(options: Options) -> Plan:
    with open_build(options, Goal.PLAN, train=True) as build:
        assert build.choice is not None
        needs, budget = build.choice.probe.needs, build.choice.budget
        return Plan(
            options=build.options,
            peak_memory_bytes=needs.peak_memory_bytes,
            budget_bytes=budget.bytes if budget else None,
            trainable_parameters=needs.trainable_parameters,
            frozen_parameters=needs.frozen_parameters,
            ranks=needs.ranks,
            step=build.choice.step,
            meshes=build.choice.meshes,
        )
