"""The device, and the optimizations that can be turned off."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import RUNNING, OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class HardwareOptions:
    GROUP: ClassVar[str] = "hardware"

    device: Annotated[
        str,
        Spec(
            kinds.choice("auto", "cpu", "cuda"),
            "Where to compute; auto is a GPU if there is a usable one.",
            (*RUNNING, "selftest"),
            job="device",
            on_resume=OnResume.CONSULT,
        ),
    ] = "auto"
    fuse_products: Annotated[
        bool, Spec(kinds.FLAG, "Run each matmul alone.", RUNNING, pipeline="fuse-products")
    ] = True
    prune_tokens: Annotated[
        bool,
        Spec(
            kinds.FLAG, "Take every token through the last layer.", RUNNING, pipeline="prune-tokens"
        ),
    ] = True
    round_attention: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Take bf16 attention's products in fp32 on a CPU.",
            RUNNING,
            is_inherited=True,
            pipeline="round-attention",
        ),
    ] = True
    cuda_graphs: Annotated[
        bool, Spec(kinds.FLAG, "Launch each kernel on a GPU by itself.", RUNNING, job="cuda_graphs")
    ] = True
    profile: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Print a step's time and share of the hardware's limit, by op and by module, and write "
            "a trace for Perfetto to --output-dir.",
        ),
    ] = False
    threads: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.integer(1, 4096)),
            "CPU threads for each rank; auto divides a machine's cores among its ranks.",
            RUNNING,
            job="threads",
        ),
    ] = None
