"""Tensor, context, pipeline, data and expert parallelism."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import RUNNING, OnResume, Spec

_AXIS_SIZE = kinds.integer(1, 4096)


@dataclass(frozen=True, kw_only=True)
class MeshOptions:
    GROUP: ClassVar[str] = "mesh"

    devices: Annotated[
        int | None,
        Spec(
            _AXIS_SIZE,
            "Choose the fastest mesh of so many ranks that fits. Axes that are set stay.",
            RUNNING,
        ),
    ] = None
    tp: Annotated[
        int,
        Spec(
            _AXIS_SIZE,
            "Tensor-parallel ranks, up to the query heads.",
            RUNNING,
            pipeline="tp",
            on_resume=OnResume.CONSULT,
        ),
    ] = 1
    cp: Annotated[
        int,
        Spec(
            _AXIS_SIZE,
            "Context-parallel ranks, which split the tokens of each micro-batch.",
            RUNNING,
            pipeline="cp",
            on_resume=OnResume.CONSULT,
        ),
    ] = 1
    pp: Annotated[
        int,
        Spec(_AXIS_SIZE, "Pipeline stages.", RUNNING, pipeline="pp", on_resume=OnResume.CONSULT),
    ] = 1
    pp_schedule: Annotated[
        str,
        Spec(
            kinds.choice("1f1b", "interleaved"),
            "Interleaved stages idle less, and send more.",
            RUNNING,
        ),
    ] = "1f1b"
    pp_chunks: Annotated[
        int,
        Spec(
            _AXIS_SIZE,
            "Virtual stages in each stage; 2 if interleaved.",
            RUNNING,
            pipeline="pp-chunks",
            on_resume=OnResume.CONSULT,
        ),
    ] = 1
    dp: Annotated[
        int,
        Spec(
            _AXIS_SIZE, "Data-parallel ranks.", RUNNING, pipeline="dp", on_resume=OnResume.CONSULT
        ),
    ] = 1
    ep: Annotated[
        int,
        Spec(
            _AXIS_SIZE,
            "Split the experts over so many of the --dp ranks. It adds no ranks.",
            RUNNING,
            pipeline="ep",
            on_resume=OnResume.CONSULT,
        ),
    ] = 1
    zero: Annotated[
        int,
        Spec(
            kinds.integer(0, 3),
            "What --dp and --cp ranks shard: 1 optimizer state, 2 gradients too, 3 weights too.",
            RUNNING,
            pipeline="zero",
            on_resume=OnResume.CONSULT,
        ),
    ] = 0
    zero_pattern: Annotated[
        str | None,
        Spec(
            kinds.ZERO_PATTERNS,
            "Another ZeRO level for a module and all below it, or for a regex over module paths. "
            "May be repeated; later entries win.",
            RUNNING,
            pipeline="zero-pattern",
        ),
    ] = None
    dp_shard_size: Annotated[
        int | None,
        Spec(
            _AXIS_SIZE,
            "ZeRO shards within groups of so many data-parallel ranks, such as a machine's, and "
            "each group holds a copy; by default over all of --dp.",
            RUNNING,
            pipeline="dp-shard-size",
        ),
    ] = None
    overlap: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Wait for collectives and transfers as they start.",
            RUNNING,
            pipeline="overlap",
            job="overlap",
        ),
    ] = True
    dual_batch: Annotated[
        bool | None,
        Spec(
            kinds.FLAG,
            "With --tp, run --micro-batch-tokens as two halves, each computing while the other "
            "communicates. It is on where it should speed up GPUs, unless --no-dual-batch.",
            RUNNING,
            pipeline="dual-batch",
            on_resume=OnResume.CONSULT,
        ),
    ] = None
    hostfile: Annotated[
        Path | None, Spec(kinds.FILE, "Run on the machines in this Open MPI host file.", RUNNING)
    ] = None
    timeout: Annotated[
        int,
        Spec(
            kinds.COUNT,
            "Seconds that a rank may stall before the run fails.",
            RUNNING,
            job="timeout_seconds",
        ),
    ] = 600
