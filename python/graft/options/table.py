"""The commands, and the table of all options, joined from `groups`.

Parsing, help, saved options, the pipeline's options, the job and a resume's checks derive from it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_type_hints

from graft.options.groups.adapter import AdapterOptions
from graft.options.groups.batches import BatchOptions
from graft.options.groups.data import DataOptions
from graft.options.groups.files import FileOptions
from graft.options.groups.hardware import HardwareOptions
from graft.options.groups.loss import LossOptions
from graft.options.groups.memory import MemoryOptions
from graft.options.groups.mesh import MeshOptions
from graft.options.groups.optimizer import OptimizerOptions
from graft.options.groups.precision import PrecisionOptions
from graft.options.groups.saving import SavingOptions
from graft.options.groups.trl import TrlOptions
from graft.options.parameter_targets import ParameterTargets
from graft.options.spec import Spec


@dataclass(frozen=True)
class Command:
    summary: str
    required: tuple[str, ...]


COMMANDS = {
    "train": Command("Fine-tune an adapter or a whole model", ("model", "data", "output_dir")),
    "eval": Command("Print a model's loss on a data file", ("model", "data")),
    "plan": Command("Print the memory and the work that `train` would need", ("model",)),
    "data": Command("Show how a data file is tokenized and masked", ("model", "data")),
    "export": Command("Write a model's graph, with its loss, as MLIR", ("model",)),
    "compile": Command("Write the program that `train` would run", ("model",)),
    "merge": Command("Write a model with an adapter merged in", ("model", "adapter", "output_dir")),
    "quantize": Command("Write a model with quantized weights", ("model", "quant", "output_dir")),
    "selftest": Command("Check this machine's kernels and collectives against references", ()),
}

# Of the rules that decide which tokens of a conversation carry loss.
LABELS_VERSION = 2

# The values that a source other than the user, such as an adapter's config, has for some options.
Settings = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Options(
    FileOptions,
    AdapterOptions,
    PrecisionOptions,
    BatchOptions,
    DataOptions,
    OptimizerOptions,
    LossOptions,
    MemoryOptions,
    HardwareOptions,
    MeshOptions,
    SavingOptions,
    TrlOptions,
):
    """The checked options of one command."""

    # The options that the user set, as opposed to those left at their defaults.
    given: frozenset[str] = frozenset()
    # Whether the run that made the adapter named the columns, and not this command.
    has_inherited_columns: bool = False
    # Whether the options of quantization are those that the model was saved with.
    is_prequantized: bool = False
    # Whether its experts were left as floats then, which those options do not say.
    has_plain_experts: bool = False
    # The weights that the files hold in MXFP4 or FP8, as the compiler's `quant-stored`. The options
    # of quantization then apply to the others.
    stored_formats: str = ""
    stored_tile_columns: int = 0
    # The rows of the embedding and the head, if the model's files have another number.
    resized_vocabulary: int | None = None
    # Lower only in a run that resumes one from an earlier release.
    labels_version: int = LABELS_VERSION
    # What the targets select in the model, once that is known.
    parameter_targets: ParameterTargets = field(default_factory=ParameterTargets)

    @property
    def ranks(self) -> str:
        """`rank_pattern`, with what follows from the targets."""
        return self.parameter_targets.with_fused(self.rank_pattern, self.lora_r)

    @property
    def alphas(self) -> str:
        return self.parameter_targets.with_fused(self.alpha_pattern, self.lora_alpha)


def _declarations() -> Iterator[tuple[str, Spec]]:
    for group in Options.__bases__:
        for name, hint in get_type_hints(group, include_extras=True).items():
            if name != "GROUP":
                yield name, replace(hint.__metadata__[0], group=vars(group)["GROUP"])


SPECS = dict(_declarations())


def default_of(name: str) -> object:
    return getattr(Options, name, None)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def usual_flag_of(name: str) -> str:
    """The spelling that changes something: `--no-shuffle` for a switch that starts on."""
    return flag_of(f"no_{name}" if default_of(name) is True else name)
