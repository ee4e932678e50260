"""Which rows make a step, and how many tokens are computed at once."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import READING, RUNNING, OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    GROUP: ClassVar[str] = "batches"

    global_batch_size: Annotated[
        int,
        Spec(
            kinds.COUNT, "Rows a step.", RUNNING, job="global_batch_size", on_resume=OnResume.REFUSE
        ),
    ] = 8
    max_length: Annotated[
        int | None,
        Spec(
            kinds.integer(2),
            "Longer rows lose their end. By default rows stay whole, up to the model's positions.",
            READING,
            is_inherited=True,
            on_resume=OnResume.KEEP,
        ),
    ] = None
    micro_batch_tokens: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.integer(2)),
            "The most tokens computed at once, at least the longest row; auto is up to 1024, or "
            "512 with --quant or --gradient-checkpointing, or 4096 times --tp on a GPU, and less "
            "where that fills a pipeline or fits the memory.",
            RUNNING,
            pipeline="token-capacity",
            on_resume=OnResume.CONSULT,
        ),
    ] = None
    shuffle: Annotated[
        bool,
        Spec(
            kinds.FLAG, "Take rows in the file's order.", job="shuffle", on_resume=OnResume.REFUSE
        ),
    ] = True
    seed: Annotated[
        int,
        Spec(
            kinds.integer(0, 2**63 - 1),
            "Decides row order, held-out rows, new adapters and dropout.",
            job="seed",
            on_resume=OnResume.REFUSE,
        ),
    ] = 42
