"""What a compiled program needs, as the planner reports it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CurvePoint:
    function: str
    bytes: int


@dataclass(frozen=True)
class LiveBuffer:
    op: str
    location: str
    bytes: int


@dataclass(frozen=True)
class Peak:
    """The instruction at which most activations are live."""

    function: str
    op: str
    location: str
    micro_batches_in_flight: int
    buffers: list[LiveBuffer]


@dataclass(frozen=True)
class RankNeeds:
    """Data-parallel replicas need the same."""

    stage: int
    tp_index: int
    cp_index: int
    # Bytes by purpose: on the device, which for the CPU is the process, and beside a GPU.
    memory: dict[str, int]
    host_memory: dict[str, int]
    offloaded_bytes: int
    # The activation arena, and the most of it that is live at once.
    arena_bytes: int
    live_bytes: int
    # In a step, if every token is supervised.
    flops: int
    # In a step, by axis of the mesh, and as "offload" to and from offloaded memory.
    bytes_sent: dict[str, int]
    curve: list[CurvePoint]
    peak: Peak

    @staticmethod
    def of(entry: dict[str, Any], work: dict[str, Any]) -> "RankNeeds":
        buffers = [LiveBuffer(**buffer) for buffer in entry["peak"]["buffers"]]
        return RankNeeds(
            stage=entry["stage"],
            tp_index=entry["tp_index"],
            cp_index=entry["cp_index"],
            memory=entry["memory"],
            host_memory=entry["host_memory"],
            offloaded_bytes=entry["offloaded_bytes"],
            arena_bytes=entry["arena_bytes"],
            live_bytes=entry["live_bytes"],
            flops=round(work["flops"]),
            bytes_sent={axis: round(size) for axis, size in work["bytes_sent"].items()},
            curve=[CurvePoint(**point) for point in entry["curve"]],
            peak=Peak(**entry["peak"] | {"buffers": buffers}),
        )

    @property
    def peak_memory_bytes(self) -> int:
        return sum(self.memory.values())

    @property
    def host_memory_bytes(self) -> int:
        return sum(self.host_memory.values())


@dataclass(frozen=True)
class Needs:
    trainable_parameters: int
    frozen_parameters: int
    ranks: list[RankNeeds]
    # Of each rank, as the plan assumes.
    threads: int

    @staticmethod
    def of(event: dict[str, Any]) -> "Needs":
        needs = event["needs"]
        ranks = list(map(RankNeeds.of, needs["ranks"], event["work"]))
        trainable, frozen = needs["trainable_parameters"], needs["frozen_parameters"]
        return Needs(trainable, frozen, ranks, event["threads"])

    @property
    def largest(self) -> RankNeeds:
        return max(self.ranks, key=lambda rank: rank.peak_memory_bytes)

    @property
    def peak_memory_bytes(self) -> int:
        return self.largest.peak_memory_bytes
