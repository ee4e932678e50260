"""The mesh and the settings that the planner has chosen."""

from dataclasses import dataclass, replace
from typing import Any

from graft.options import Options
from graft.options.mesh import describe_mesh
from graft.planning.budget import Budget
from graft.planning.needs import Needs
from graft.support.console import format_bytes, format_table
from graft.toolchain.diagnostics import Diagnostic


@dataclass(frozen=True)
class Step:
    """What one data-parallel rank takes in a step of average rows."""

    tokens: int
    micro_batches: int
    # The share of the step that a stage of the pipeline idles.
    pipeline_bubble: float


@dataclass(frozen=True)
class RankedMesh:
    tp: int
    cp: int
    pp: int
    dp: int
    ep: int
    zero: int
    dp_shard_size: int | None
    # By the cost model. If it was compiled, with the settings that fit.
    step_seconds: float
    # None unless it was compiled.
    peak_memory_bytes: int | None

    def __str__(self) -> str:
        options = Options(
            tp=self.tp,
            cp=self.cp,
            pp=self.pp,
            dp=self.dp,
            ep=self.ep,
            zero=self.zero,
            dp_shard_size=self.dp_shard_size,
        )
        return describe_mesh(options)


@dataclass(frozen=True)
class Shortfall:
    """What would make a run fit that does not."""

    leanest: Options
    # Of its largest rank, by purpose.
    memory: dict[str, int]
    # The leanest, had the user set none of the settings.
    unconstrained: Options
    fitting_length: int | None


@dataclass(frozen=True)
class Choice:
    # With nothing left on auto.
    options: Options
    # None if there was nothing to choose, or to plan for.
    needs: Needs | None
    step: Step
    budget: Budget | None
    # With `--devices`, the best few, from the one that was taken.
    meshes: list[RankedMesh]
    # If nothing fits. The options are then the fastest.
    shortfall: Shortfall | None
    # The compiler's warnings and remarks.
    diagnostics: list[Diagnostic]

    @staticmethod
    def of(
        event: dict[str, Any], given: Options, budget: Budget | None, diagnostics: list[Diagnostic]
    ) -> "Choice":
        mesh = event["mesh"] if given.devices and given.devices > 1 else {}

        def options_with(settings: dict[str, Any]) -> Options:
            share = float(settings["recompute_share"])
            recomputation = {"recompute_share": share, "gradient_checkpointing": share > 0}
            return replace(given, **mesh | settings | recomputation)

        shortfall = None
        if short := event.get("shortfall"):
            shortfall = Shortfall(
                leanest=options_with(short["settings"]),
                memory=short["memory"],
                unconstrained=options_with(short["unconstrained_settings"]),
                fitting_length=short["fitting_length"],
            )
        meshes = [
            RankedMesh(
                **it["mesh"],
                dp_shard_size=given.dp_shard_size,
                step_seconds=float(it["step_seconds"]),
                peak_memory_bytes=it["peak_memory_bytes"],
            )
            for it in event["meshes"]
        ]
        step = event["step"]
        return Choice(
            options=options_with(event["settings"]),
            needs=Needs.of(event) if "needs" in event else None,
            step=Step(step["tokens"], step["micro_batches"], float(step["pipeline_bubble"])),
            budget=budget,
            meshes=meshes,
            shortfall=shortfall,
            diagnostics=diagnostics,
        )


def describe_ranking(meshes: list[RankedMesh]) -> str:
    rows = [["Meshes, by estimate", "step time", "peak memory"]]
    for mesh in meshes:
        time = f"{mesh.step_seconds / (meshes[0].step_seconds or 1):.2f}x"
        peak = format_bytes(mesh.peak_memory_bytes) if mesh.peak_memory_bytes else ""
        rows.append([f"  {mesh}", time, peak])
    return format_table(rows)
