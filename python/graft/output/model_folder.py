"""The folder that a merged or quantized model goes to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graft.adapter.config import ADAPTER_CONFIG
from graft.errors import InputError
from graft.model.folder import (
    CONFIG,
    GENERATION_CONFIG,
    GIVEN_GRAPH,
    copy_code,
    copy_side_files,
    copy_tokenizer,
)
from graft.options import Options
from graft.options.saved import SAVED_OPTIONS
from graft.output.inputs import Inputs
from graft.output.ownership import Ownership
from graft.output.publishing import refuse_foreign
from graft.output.results import staged_results
from graft.support.files import write_json

_WEIGHT_PATTERNS = ("model*.safetensors", "model.safetensors.index.json")


def check_model_output(options: Options) -> Path:
    folder = options.output_dir
    assert folder is not None
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot use {folder} as --output-dir: it is not a folder")
    model = Path(options.model).expanduser()
    if folder.exists() and model.exists() and folder.samefile(model):
        raise InputError(f"{folder} is the model itself; choose another --output-dir")
    # Transformers would load that adapter on top of the new model.
    if (folder / ADAPTER_CONFIG).exists():
        raise InputError(f"{folder} holds an adapter; choose another --output-dir")
    # Its options, metrics and card would describe another model.
    if (folder / SAVED_OPTIONS).exists():
        raise InputError(f"{folder} holds a training run; choose another --output-dir")
    refuse_foreign(Ownership(folder), [CONFIG, *(path.name for path in _weights_in(folder))])
    if ((folder / CONFIG).exists() or _weights_in(folder)) and not options.overwrite_output_dir:
        raise InputError(
            f"{folder} already holds a model; choose another --output-dir, or pass "
            "--overwrite-output-dir"
        )
    return folder


@contextmanager
def staged_model(options: Options, model_dir: Path, config: dict[str, Any]) -> Iterator[Path]:
    """Yields a folder with all but the weights. If the block succeeds, it is published."""
    folder = check_model_output(options)
    with staged_results(folder, Inputs.of(options)) as results:
        staging = results.staging
        write_json(staging / CONFIG, config)
        copy_companions(model_dir, staging)
        copy_tokenizer(model_dir, staging)
        results.check()
        yield staging


def copy_companions(model_dir: Path, destination: Path) -> None:
    """All that a model needs besides its config, its weights and its tokenizer."""
    copy_code(model_dir, destination)
    copy_side_files(model_dir, destination)
    for name in (GENERATION_CONFIG, GIVEN_GRAPH):
        if (model_dir / name).is_file():
            shutil.copyfile(model_dir / name, destination / name)


def _weights_in(folder: Path) -> list[Path]:
    return [path for pattern in _WEIGHT_PATTERNS for path in folder.glob(pattern)]
