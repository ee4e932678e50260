"""The memory budget, and the settings that trade time for memory."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import RUNNING, OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class MemoryOptions:
    GROUP: ClassVar[str] = "memory"

    max_memory: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.SIZE),
            "Each rank's budget, as in 450MiB or 24GB; auto is the GPU's memory, or a share of the "
            "machine's. The options below are chosen to fit it, unless they are set.",
            RUNNING,
            on_resume=OnResume.CONSULT,
        ),
    ] = None
    gradient_checkpointing: Annotated[
        bool, Spec(kinds.FLAG, "Recompute every block in the backward pass.", pipeline="recompute")
    ] = False
    recompute_share: Annotated[
        float | None,
        Spec(
            kinds.or_auto(kinds.FRACTION),
            "Recompute this share of the blocks.",
            pipeline="recompute-share",
        ),
    ] = None
    loss_chunk: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.COUNT),
            "Hold no more logits than so many tokens have.",
            RUNNING,
            pipeline="loss-chunk",
        ),
    ] = None
    feed_forward_tile: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.integer(0)),
            "The tokens that pass a feed-forward block at once, or 0 for all. In training it "
            "implies --gradient-checkpointing.",
            RUNNING,
            pipeline="feed-forward-tile",
        ),
    ] = None
    offload: Annotated[
        str,
        Spec(
            kinds.choice("auto", "none", "activations", "weights", "all"),
            "Keep the blocks' inputs, the frozen weights or both in a GPU's host memory, or on the "
            "CPU in a file.",
            RUNNING,
        ),
    ] = "auto"
    fuse_loss: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Compute all logits at once instead of in chunks.",
            RUNNING,
            pipeline="fuse-loss",
        ),
    ] = True
    rebuild_inputs: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Save the inputs of quantized linears for the backward pass.",
            pipeline="rebuild-inputs",
        ),
    ] = True
    rebuild_all_inputs: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Compute the inputs of all linears again, quantized or not.",
            pipeline="rebuild-all-inputs",
        ),
    ] = False
