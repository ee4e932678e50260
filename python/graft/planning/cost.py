"""The time of a step on nominal hardware. It only ranks settings and meshes against each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from graft.options import Options
from graft.options.mesh import Mesh, micro_batches_at_once, zero_shards
from graft.planning.batches import micro_batches_to_fill
from graft.planning.needs import Traffic, Work


@dataclass(frozen=True)
class Hardware:
    """Of one rank. Rates are for a second."""

    flops: dict[str, float]
    # A product over n tokens reaches n / (n + half_speed_tokens) of that rate.
    half_speed_tokens: int
    ranks_a_node: int
    bytes_within_node: float
    bytes_between_nodes: float
    offloaded_bytes: float


_HARDWARE = {
    "cpu": Hardware({"float32": 2e11, "bfloat16": 4e11}, 32, 8, 4e9, 1e9, 2e9),
    "cuda": Hardware({"float32": 5e13, "bfloat16": 5e14}, 256, 8, 3e11, 4e10, 2.5e10),
}
_FEED_FORWARD_SHARE = 2 / 3
_REBUILDING_COST = 1.02
# About what the timeline model hides of tensor-parallel collectives within a machine.
_HIDDEN_BY_DUAL_BATCH = 0.8


@dataclass(frozen=True)
class Step:
    """What one data-parallel rank takes in a step of average rows."""

    tokens: int
    micro_batches: int
    # The share of the step that a stage of the pipeline idles.
    pipeline_bubble: float

    @staticmethod
    def of(options: Options, row_tokens: int) -> "Step":
        assert options.micro_batch_tokens is not None
        mesh = Mesh.of(options)
        rows = math.ceil(options.global_batch_size / mesh.dp)
        at_once = micro_batches_at_once(options)
        rows_a_batch = max(options.micro_batch_tokens // at_once // row_tokens, 1)
        rounds = max(math.ceil(rows / (at_once * rows_a_batch)), micro_batches_to_fill(mesh))
        micro_batches = min(rows, at_once * rounds)
        bubble = (mesh.pp - 1) / (math.ceil(micro_batches / at_once) * mesh.chunks + mesh.pp - 1)
        return Step(rows * row_tokens, micro_batches, bubble)

    def bytes_of(self, traffic: Traffic) -> int:
        repeated = traffic.per_token * self.tokens + traffic.per_micro_batch * self.micro_batches
        return round(repeated + traffic.per_step)


def step_seconds(options: Options, ranks: Sequence[Work], row_tokens: int) -> float:
    """The slowest rank sets the pace. Only dual-batch overlap is credited."""
    step = Step.of(options, row_tokens)
    busy = max(_computing(options, it, step) + _sending(options, it, step) for it in ranks)
    return busy / (1 - step.pipeline_bubble)


def _computing(options: Options, work: Work, step: Step) -> float:
    hardware = _HARDWARE[options.device]

    def slowdown(tokens: int | None) -> float:
        at_once = min(tokens or math.inf, step.tokens / step.micro_batches)
        return 1 + hardware.half_speed_tokens / at_once

    blocks = (work.flops.forward + work.flops.backward) * (
        _FEED_FORWARD_SHARE * slowdown(options.feed_forward_tile)
        + (1 - _FEED_FORWARD_SHARE) * slowdown(None)
    )
    blocks *= _REBUILDING_COST if options.rebuild_all_inputs else 1
    loss = work.flops.loss * slowdown(options.loss_chunk)
    return step.tokens * (blocks + loss) / hardware.flops[options.dtype]


def _sending(options: Options, work: Work, step: Step) -> float:
    hardware, mesh = _HARDWARE[options.device], Mesh.of(options)
    # Ranks are numbered along tp first, then dp, then pp.
    spans = {"tp": mesh.tp, "dp_shard": mesh.tp * zero_shards(options)}
    spans |= dict.fromkeys(("dp", "dp_replica"), mesh.tp * mesh.dp)

    def rate(axis: str) -> float:
        if axis == "offload":
            return hardware.offloaded_bytes
        # A product of axes names the outermost first.
        is_local = spans.get(axis.partition("*")[0], mesh.ranks) <= hardware.ranks_a_node
        return hardware.bytes_within_node if is_local else hardware.bytes_between_nodes

    seconds = {axis: step.bytes_of(traffic) / rate(axis) for axis, traffic in work.traffic.items()}
    hidden = 0.0
    if options.device == "cuda" and options.dual_batch:
        hidden = _HIDDEN_BY_DUAL_BATCH * min(seconds.get("tp", 0), _computing(options, work, step))
    return sum(seconds.values()) - hidden
