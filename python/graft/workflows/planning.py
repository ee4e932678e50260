"""What a run would need, from the model's config alone."""

from dataclasses import dataclass

from graft.options import Options
from graft.planning.choice import RankedMesh, Step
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


def plan(options: Options) -> Plan:
    with open_build(options, Goal.PLAN, train=True) as build:
        needs, budget = build.choice.needs, build.choice.budget
        assert needs is not None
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
