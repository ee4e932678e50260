"""TRL's names for other options, which `resolve` translates."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import ON_A_MODEL, RUNNING, Spec


@dataclass(frozen=True, kw_only=True)
class TrlOptions:
    GROUP: ClassVar[str] = "TRL's names"

    per_device_train_batch_size: Annotated[
        int | None, Spec(kinds.COUNT, "Times accumulation steps and --dp, gives the global size.")
    ] = None
    gradient_accumulation_steps: Annotated[
        int | None, Spec(kinds.COUNT, "Times the per-device size and --dp, gives the global size.")
    ] = None
    model_revision: Annotated[str | None, Spec(kinds.text("NAME"), "--revision.", ON_A_MODEL)] = (
        None
    )
    bf16: Annotated[
        bool | None, Spec(kinds.FLAG, "--dtype bfloat16; float32 if false.", RUNNING)
    ] = None
