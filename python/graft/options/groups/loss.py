"""What is added to the cross-entropy."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class LossOptions:
    GROUP: ClassVar[str] = "loss"

    label_smoothing: Annotated[
        float,
        Spec(
            kinds.PROBABILITY,
            "The share of each label that is spread over all tokens.",
            pipeline="label-smoothing",
            on_resume=OnResume.WARN,
        ),
    ] = 0
    z_loss: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "The weight of the logits' squared logsumexp.",
            pipeline="z-loss",
            on_resume=OnResume.WARN,
        ),
    ] = 0
    router_aux_loss_coef: Annotated[
        float,
        Spec(
            kinds.NON_NEGATIVE,
            "The weight of the loss that balances experts, which is taken over each sequence.",
            pipeline="router-aux-loss-coef",
            on_resume=OnResume.WARN,
        ),
    ] = 0
