"""The settings that a command takes over from the run that made its adapter or model."""

from pathlib import Path
from typing import Any

from graft.model.quantization import QUANTIZATION_OPTIONS
from graft.options import Options, Settings
from graft.options.adapter_base import configs_folder
from graft.options.resolve import columns_go_together
from graft.options.saved import SAVED_OPTIONS, read_saved_options
from graft.options.table import SPECS

# They decide which tokens a row becomes, or which numbers the model computes from them.
INHERITED = tuple(
    name
    for name, spec in SPECS.items()
    if "train" in spec.commands and (spec.group in ("data", "precision") or spec.is_inherited)
)
# These say where the rows are, which means nothing for another data set.
_OF_THE_DATA_SET = ("dataset_config", "dataset_train_split", "dataset_test_split")
_COLUMNS = frozenset(name for name in INHERITED if name.endswith("_column"))


def inherited_settings(options: Options, command: str, checkpoint: Path | None = None) -> Settings:
    """The run's value for each such setting that the user has not given.

    `checkpoint` is the one that training resumes from.
    """
    folder = options.adapter or options.init_adapter
    if folder is None and command == "eval":
        folder = Path(options.model)
    elif folder is not None and checkpoint is not None:
        # It has what was taken over when the run started, and the adapter may have changed since.
        folder = checkpoint
    if folder is None or not (path := configs_folder(folder) / SAVED_OPTIONS).is_file():
        return {}

    saved = read_saved_options(path, (*INHERITED, "data", "eval_data"))
    names = {name for name in INHERITED if command in SPECS[name].commands} - options.given
    names -= _unsuited(options, saved)
    if command == "merge":  # There it is the type of the files.
        names.discard("dtype")
    has_columns = names >= _COLUMNS and any(saved[name] for name in _COLUMNS)
    return {name: saved[name] for name in names} | {"has_inherited_columns": has_columns}


def _unsuited(options: Options, saved: dict[str, Any]) -> set[str]:
    """The run's settings that do not go with what the user has given."""
    names: set[str] = set()
    # Another format is another base, to which the saved pattern and sizes do not belong.
    if "quant" in options.given and (options.quant == "none" or options.quant != saved["quant"]):
        names |= set(QUANTIZATION_OPTIONS) - {"double_quant"}
    if not set(options.data) <= {*saved["data"], *saved["eval_data"]}:
        names.update(_OF_THE_DATA_SET)
    named = {name for name in _COLUMNS if saved[name] is not None}
    if not columns_go_together(named | (options.given & _COLUMNS)):
        names |= _COLUMNS
    return names
