"""What the declaration of an option says, besides its name, its type and its default."""

from dataclasses import KW_ONLY, dataclass
from enum import Flag, auto

from graft.options.kinds import Kind

# Which commands take an option.
TRAINING = ("train", "plan", "compile")
RUNNING = (*TRAINING, "eval")
READING = (*RUNNING, "data")
CONVERTING = ("merge", "quantize")
QUANTIZING = (*RUNNING, *CONVERTING)
ON_A_MODEL = (*READING, *CONVERTING, "export")


class OnResume(Flag):
    """What a resumed run does about the value that its checkpoint was trained with."""

    IGNORE = 0
    # Takes it, unless the option is given.
    KEEP = auto()
    # Allows another value, which more often than not means that the option was forgotten.
    WARN = auto()
    # With another value, the saved weights would mean something else, or a step other rows.
    REFUSE = auto()
    REFUSE_IF_QUANTIZED = auto()
    # Reads it, to make the same automatic choices on the same hardware.
    CONSULT = auto()


@dataclass(frozen=True)
class Spec:
    kind: Kind
    help: str
    commands: tuple[str, ...] = TRAINING
    _: KW_ONLY
    # The option of `graft-opt --graft-train-pipeline` that gets the value, unless that is None.
    pipeline: str | None = None
    # Likewise the key in `graft-run`'s job. `a.b` is the key `b` of the object `a`.
    job: str | None = None
    on_resume: OnResume = OnResume.IGNORE
    # Whether `eval` and `--init-adapter` take it from the run, as they do all of the groups "data"
    # and "precision".
    is_inherited: bool = False
    # The heading in `--help`. The table fills it in from the class that declares the option.
    group: str = ""
