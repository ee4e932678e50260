"""What a command reads, and so must not replace or delete, even where Graft wrote it."""

import os
from collections.abc import Iterator
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG
from graft.adapter.tensors import ADAPTER_WEIGHTS, PICKLED_ADAPTER_WEIGHTS
from graft.errors import InputError
from graft.model.conversion import weights_beside
from graft.model.folder import CONFIG, GENERATION_CONFIG, GIVEN_GRAPH, tokenizer_files
from graft.model.weights import MODEL_WEIGHTS, WEIGHT_INDEX
from graft.options import Options
from graft.options.saved import SAVED_OPTIONS
from graft.options.table import flag_of
from graft.output.ownership import MODEL_SHARDS, without_outputs

_PATH_OPTIONS = ("model", "adapter", "init_adapter", "chat_template", "hostfile")
_PATH_LIST_OPTIONS = ("data", "eval_data")
# A folder is read differently once it has one of these, so they count even if it has not.
_READ_IN_A_FOLDER = (
    *(CONFIG, GENERATION_CONFIG, MODEL_WEIGHTS, WEIGHT_INDEX),
    *(ADAPTER_CONFIG, ADAPTER_WEIGHTS, PICKLED_ADAPTER_WEIGHTS, SAVED_OPTIONS),
)


class Inputs:
    def __init__(self, *named: tuple[str, str | Path]) -> None:
        """Each is a file or a folder, after what messages call it."""
        self._roles = {
            Path(os.path.realpath(path)): role for role, name in named for path in _paths_of(name)
        }

    @staticmethod
    def of(options: Options) -> "Inputs":
        values = {name: [getattr(options, name)] for name in _PATH_OPTIONS}
        for name in _PATH_LIST_OPTIONS:
            named = list(map(Path, getattr(options, name)))
            values[name] = without_outputs(named) or named
        # To go on training an adapter in its own folder is to ask for its replacement.
        if _is_same(options.init_adapter, options.output_dir):
            del values["init_adapter"]
        return Inputs(*((flag_of(name), it) for name in values for it in values[name] if it))

    def refuse_loss_of(self, path: Path, flag: str) -> None:
        """`path` is a file or a folder that writing to `flag` would replace or delete."""
        real = Path(os.path.realpath(path))
        for read, role in self._roles.items():
            if read.is_relative_to(real):
                raise InputError(
                    f"{path} is an input, through {role}, and would be lost; choose another {flag}"
                )


def _paths_of(name: str | Path) -> Iterator[Path]:
    """Nothing for what is no path, such as a name on the Hub or a template's text."""
    expanded = os.path.expanduser(name)  # noqa: PTH111
    # Unlike `Path.exists`, this takes text that is too long for a name.
    if not os.path.exists(expanded):  # noqa: PTH110
        return
    path = Path(expanded)
    yield path
    if path.suffix == ".mlir":
        yield weights_beside(path)
    if path.is_dir():
        yield from (path / file for file in _READ_IN_A_FOLDER)
        yield from (path / file for file in tokenizer_files(path))
        yield from (file for pattern in (MODEL_SHARDS, GIVEN_GRAPH) for file in path.glob(pattern))


def _is_same(first: Path | None, second: Path | None) -> bool:
    return first is not None and second is not None and first.resolve() == second.resolve()
