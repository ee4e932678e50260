"""AdamW, its learning rate's schedule, and the length of a run."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class OptimizerOptions:
    GROUP: ClassVar[str] = "optimizer"

    learning_rate: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "AdamW's peak learning rate; 2e-5 with --full-finetune.",
            job="learning_rate",
            on_resume=OnResume.KEEP | OnResume.WARN,
        ),
    ] = 2e-4
    weight_decay: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "AdamW's decoupled weight decay.",
            pipeline="weight-decay",
            on_resume=OnResume.WARN,
        ),
    ] = 0
    max_grad_norm: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "Clip gradients to this norm; 0 does not.",
            pipeline="max-grad-norm",
            on_resume=OnResume.WARN,
        ),
    ] = 1
    lr_scheduler_type: Annotated[
        str,
        Spec(
            kinds.choice("constant", "linear", "cosine"),
            "How the learning rate falls after the warm-up.",
            job="lr_scheduler_type",
            on_resume=OnResume.WARN,
        ),
    ] = "linear"
    warmup_steps: Annotated[
        int,
        Spec(
            kinds.integer(0),
            "Steps over which the learning rate rises from 0.",
            job="warmup_steps",
            on_resume=OnResume.WARN,
        ),
    ] = 0
    num_train_epochs: Annotated[
        float, Spec(kinds.POSITIVE, "Passes over the data; may be a fraction.")
    ] = 1
    max_steps: Annotated[
        int | None,
        Spec(kinds.COUNT, "Train this many steps, whatever the epochs.", job="max_steps"),
    ] = None
    disable_dropout: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Turn off the model's and the adapters' dropout.",
            pipeline="disable-dropout",
            on_resume=OnResume.WARN,
        ),
    ] = False
