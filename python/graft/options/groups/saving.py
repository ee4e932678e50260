"""Held-out evaluation, logs and checkpoints."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import CONVERTING, TRAINING, Spec


@dataclass(frozen=True, kw_only=True)
class SavingOptions:
    GROUP: ClassVar[str] = "saving"

    eval_data: Annotated[
        tuple[str, ...], Spec(kinds.SOURCES, "Held-out rows, evaluated after the last step.")
    ] = ()
    eval_share: Annotated[
        float | None, Spec(kinds.SHARE, "Hold out this share of --data instead.")
    ] = None
    eval_steps: Annotated[
        int | None,
        Spec(kinds.COUNT, "Also evaluate the held-out rows every so many steps.", job="eval_steps"),
    ] = None
    report_to: Annotated[
        str,
        Spec(
            kinds.choice("none", "tensorboard"),
            "Also log the metrics for TensorBoard, in --output-dir.",
        ),
    ] = "none"
    overwrite_output_dir: Annotated[
        bool, Spec(kinds.FLAG, "Replace the results of an earlier run.", (*TRAINING, *CONVERTING))
    ] = False
    save_steps: Annotated[
        int | None,
        Spec(
            kinds.COUNT,
            "Steps between checkpoints; a stop always saves one.",
            job="checkpoints.save_steps",
        ),
    ] = None
    save_minutes: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "Keep one checkpoint that is at most this old until the run succeeds; 0 keeps none.",
        ),
    ] = 10.0
    save_total_limit: Annotated[
        int | None,
        Spec(
            kinds.COUNT,
            "Keep only so many of the newest checkpoints.",
            job="checkpoints.save_total_limit",
        ),
    ] = None
    resume_from_checkpoint: Annotated[
        str | None,
        Spec(
            kinds.text("auto|DIR"),
            "Continue a run, on any mesh; auto takes the newest valid checkpoint in --output-dir.",
        ),
    ] = None
    parallel_save: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Let only one rank of each data-parallel group write shards.",
            job="checkpoints.parallel",
        ),
    ] = True
