"""A plan as tables and a chart, or as JSON."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby, pairwise

from graft.options.mesh import Mesh, describe_ranks, zero_shards
from graft.planning.choice import describe_ranking
from graft.planning.needs import CurvePoint, Peak, RankNeeds
from graft.planning.settings import describe_settings, settings_of
from graft.support.console import count, format_bytes, format_table
from graft.workflows.planning import Plan

_RANKS_SHOWN = 6
_BUFFERS_SHOWN = 8
_CHART_WIDTH = 72
_CHART_HEIGHT = 8


def plan_as_json(plan: Plan) -> dict[str, object]:
    options = plan.options
    return {
        "peak_memory_bytes": plan.peak_memory_bytes,
        "breakdown": plan.largest.memory,
        "host_memory_bytes": max(rank.host_memory_bytes for rank in plan.ranks),
        "budget_bytes": plan.budget_bytes,
        "device": options.device,
        "dtype": options.dtype,
        "mesh": asdict(Mesh.of(options))
        | {"ep": options.ep, "zero": options.zero, "dp_shard_size": zero_shards(options)},
        "settings": settings_of(options),
        "trainable_parameters": plan.trainable_parameters,
        "frozen_parameters": plan.frozen_parameters,
        **asdict(plan.step),
        "ranks": [_rank_as_json(plan, rank) for rank in plan.ranks],
        "meshes": [asdict(mesh) for mesh in plan.meshes],
    }


def _rank_as_json(plan: Plan, rank: RankNeeds) -> dict[str, object]:
    return {
        "ranks": _numbers_of(rank, Mesh.of(plan.options)),
        "stage": rank.stage,
        "tp_index": rank.tp_index,
        "cp_index": rank.cp_index,
        "peak_memory_bytes": rank.peak_memory_bytes,
        "breakdown": rank.memory,
        "host_breakdown": rank.host_memory,
        "offloaded_bytes": rank.offloaded_bytes,
        "arena_bytes": rank.arena_bytes,
        "live_bytes": rank.live_bytes,
        "flops": rank.flops,
        "bytes_sent": rank.bytes_sent,
        "curve": [asdict(point) for point in rank.curve],
        "peak": asdict(rank.peak),
    }


def _numbers_of(rank: RankNeeds, mesh: Mesh) -> list[int]:
    replicas = (rank.stage * mesh.dp + it for it in range(mesh.dp))
    return [(it * mesh.cp + rank.cp_index) * mesh.tp + rank.tp_index for it in replicas]


def plan_as_text(plan: Plan) -> str:
    sections = [describe_ranking(plan.meshes)] if plan.meshes else []
    sections += [_summary(plan), _ranks_table(plan), _chart(plan.largest.curve)]
    return "\n\n".join([*sections, _live_at(plan.largest.peak)])


def _summary(plan: Plan) -> str:
    options, step, mesh = plan.options, plan.step, Mesh.of(plan.options)
    budget = f", of {format_bytes(plan.budget_bytes)}" if plan.budget_bytes else ""
    lines = [
        f"Peak memory: {format_bytes(plan.peak_memory_bytes)} a rank{budget}",
        f"Hardware: {options.device}, {options.dtype}, {describe_ranks(options)}",
        f"Settings: {describe_settings(options)}",
        f"Parameters: {plan.trainable_parameters:,} trainable, {plan.frozen_parameters:,} frozen",
        f"Step: {count(step.tokens, 'token')} a rank, in {step.micro_batches:,} micro-batch"
        + ("" if step.micro_batches == 1 else "es"),
    ]
    if mesh.pp > 1:
        lines.append(f"Pipeline bubble: {step.pipeline_bubble:.1%} of the step")
    return "\n".join(lines)


def _ranks_table(plan: Plan) -> str:
    by_size = sorted(plan.ranks, key=lambda rank: -rank.peak_memory_bytes)
    ranks = sorted(by_size[:_RANKS_SHOWN], key=lambda it: (it.stage, it.cp_index, it.tp_index))
    columns = [_column(rank) for rank in ranks]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(column.get(label, "") for column in columns)] for label in labels]
    if plan.options.cp > 1:
        places = (f"{it.stage}, {it.cp_index}, {it.tp_index}" for it in ranks)
        rows.insert(0, ["stage, cp index, tp index", *places])
    elif len(plan.ranks) > 1:
        rows.insert(0, ["stage, tp index", *(f"{it.stage}, {it.tp_index}" for it in ranks)])
    table = format_table(rows)
    if len(ranks) < len(plan.ranks):
        table += f"\nThese are the largest {len(ranks)} of {len(plan.ranks)}; --json has all."
    return table


def _column(rank: RankNeeds) -> dict[str, str]:
    sizes = {part.replace("_", " "): size for part, size in rank.memory.items()}
    sizes["libraries (allowance)"] = sizes.pop("libraries")
    sizes["total"] = rank.peak_memory_bytes
    if rank.host_memory:
        sizes["host memory"] = rank.host_memory_bytes
    elif rank.offloaded_bytes:
        sizes["offloaded to a file"] = rank.offloaded_bytes
    for axis, size in rank.bytes_sent.items():
        sizes["copied for offload, a step" if axis == "offload" else f"sent on {axis}, a step"] = (
            size
        )
    column = {label: format_bytes(size) for label, size in sizes.items()}
    return column | {"FLOPs, a step": f"{rank.flops:.3g}"}


def _chart(curve: Sequence[CurvePoint]) -> str:
    width = min(_CHART_WIDTH, len(curve))
    edges = [column * len(curve) // width for column in range(width + 1)]
    points = [max(curve[a:b], key=lambda it: it.bytes) for a, b in pairwise(edges)]
    top = max(1, *(point.bytes for point in points))
    heights = [math.ceil(_CHART_HEIGHT * point.bytes / top) for point in points]

    margin = len(format_bytes(top))
    lines = ["Live activations of the largest rank, over one micro-batch:"]
    for level in range(_CHART_HEIGHT, 0, -1):
        label = format_bytes(top) if level == _CHART_HEIGHT else ""
        bars = "".join("#" if height >= level else " " for height in heights)
        lines.append(f"{label:>{margin}} |{bars}".rstrip())
    spans = [(name, len(list(run))) for name, run in groupby(it.function for it in points)]
    names = "".join(f"{name[: span - 1]:<{span}}" for name, span in spans)
    lines += [f"{0:>{margin}} +{'-' * width}", f"{'':{margin}}  {names}".rstrip()]
    return "\n".join(lines)


def _live_at(peak: Peak) -> str:
    """Buffers of the same kind in different blocks share a line."""
    sizes: Counter[tuple[str, str]] = Counter()
    numbers: Counter[tuple[str, str]] = Counter()
    for buffer in peak.buffers:
        module = ".".join("*" if it.isdigit() else it for it in buffer.location.split("."))
        sizes[buffer.op, module] += buffer.bytes
        numbers[buffer.op, module] += 1
    rows = [
        [f"  {module} ({op})", count(numbers[op, module], "buffer"), format_bytes(size)]
        for (op, module), size in sizes.most_common(_BUFFERS_SHOWN)
    ]
    if rest := sizes.most_common()[_BUFFERS_SHOWN:]:
        rows.append(["  the rest", "", format_bytes(sum(size for _, size in rest))])
    title = f"Live at the peak, in {peak.function} at {peak.op} {peak.location}".rstrip()
    if peak.micro_batches_in_flight > 1:
        title += f" (one of {peak.micro_batches_in_flight} micro-batches in flight)"
    return f"{title}:\n{format_table(rows)}"
