"""The one way in which a command writes its results.

Earlier results stay until there is something to replace them with. An input, or a file that Graft
did not write, is never replaced or deleted.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.errors import GraftError, InputError
from graft.model.folder import CONFIG
from graft.model.weights import MODEL_WEIGHTS
from graft.options.saved import SAVED_OPTIONS
from graft.output.folder_lock import exclusive_use
from graft.output.inputs import Inputs
from graft.output.ownership import (
    METRICS,
    MODEL_SHARDS,
    RESULTS,
    Ownership,
    begins_as,
    is_checkpoint,
)
from graft.output.publishing import (
    STAGING_PREFIX,
    Publication,
    in_the_way,
    refuse_foreign,
    staging_in,
)
from graft.output.room import check_room
from graft.support.files import write_atomically

_RESULTS = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, SAVED_OPTIONS)
_WEIGHTS = (ADAPTER_WEIGHTS, MODEL_WEIGHTS)
_OLD_METRICS = ".graft-old-metrics"
# An exported graph, or a program for a mesh or for one device.
_REPLACEABLE_FILE = (
    rb"module attributes \{(graft\.|\} \{\n  graft\.)"
    rb'|\{\n "(format": "graft-program"|activation_bytes": \d+,\n)'
)


def check_output_dir(folder: Path, *, overwrite: bool, full_finetune: bool = False) -> None:
    """What can be refused before the work starts, for an adapter or a trained model."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot use {folder} as --output-dir: {nearest} is not a folder")
    holds_model = (folder / CONFIG).exists() and (
        any(folder.glob(MODEL_SHARDS)) or any(folder.glob("pytorch_model*.bin"))
    )
    # Only an earlier run's model is replaced, and only by a model: Transformers would load an
    # adapter whenever it is asked for the plain model.
    if holds_model and not (full_finetune and (folder / SAVED_OPTIONS).exists()):
        raise InputError(f"{folder} holds a model; choose another --output-dir")
    ownership = Ownership(folder)
    refuse_foreign(ownership, _RESULTS)
    checkpoints = [path.parent.name for path in folder.glob("checkpoint-*/manifest.json")]
    results = sorted([*filter(ownership.owns, (*_RESULTS, METRICS)), *checkpoints])
    if results and not overwrite:
        raise InputError(
            f"{folder} already holds results ({', '.join(results)}); "
            "choose another --output-dir, or pass --overwrite-output-dir"
            + (", or continue that run with --resume-from-checkpoint auto" if checkpoints else "")
        )


def holds_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in _WEIGHTS)


def check_no_weights(folder: Path) -> None:
    """A job's configs are written long before its weights, and must not meet older ones."""
    for name in _WEIGHTS:
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}; choose another --output-dir")


@contextmanager
def staged_results(folder: Path, inputs: Inputs) -> Iterator[Publication]:
    """Takes `folder`, and publishes what the block has staged if it succeeds.

    Before its long work, the block should stage the small files and call `check`.
    """
    if any(map(is_checkpoint, (folder.resolve(), folder.resolve().parent))):
        raise InputError(f"{folder} would change the checkpoint; choose another --output-dir")
    with exclusive_use(folder):
        _clean_up_after_killed_run(folder)
        with staging_in(folder) as staging:
            results = Publication(folder, staging, inputs, RESULTS, "--output-dir")
            yield results
            try:
                results.publish()
            except BaseException as error:
                name = staging.name.replace(STAGING_PREFIX, "unpublished-")
                kept = staging.rename(folder / name)
                cause = "interrupted" if isinstance(error, KeyboardInterrupt) else error
                raise GraftError(
                    f"cannot move the results into {folder}: {cause}; the rest are in {kept}"
                ) from None
            for action in results.afterwards:
                action()


@contextmanager
def old_metrics_set_aside(folder: Path) -> Iterator[None]:
    """Metrics are written in place, to be watched. The old ones return if no step is taken."""
    if (folder / METRICS).exists():
        (folder / METRICS).replace(folder / _OLD_METRICS)
    try:
        yield
    finally:
        _settle_metrics(folder)


def write_output_file(path: Path, text: str, inputs: Inputs) -> None:
    """For `--output`, which replaces only an earlier graph or program."""
    try:
        size = path.stat().st_size if path.is_file() else 0
        if size == len(text.encode()) and path.read_bytes() == text.encode():
            return
        inputs.refuse_loss_of(path, "--output")
        if size == 0 and path.exists():  # A device, a pipe, or a file that the shell has opened.
            path.write_text(text, encoding="utf-8")
            return
        if size > 0 and not begins_as(path, _REPLACEABLE_FILE):
            raise in_the_way(path, "--output")
        path.parent.mkdir(parents=True, exist_ok=True)
        check_room(path.parent, len(text), path.name, "choose another --output")
        write_atomically(path.resolve(), text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _clean_up_after_killed_run(folder: Path) -> None:
    for staging in folder.glob(f"{STAGING_PREFIX}*"):
        shutil.rmtree(staging, ignore_errors=True)
    if (folder / _OLD_METRICS).exists():
        _settle_metrics(folder)


def _settle_metrics(folder: Path) -> None:
    metrics, old = folder / METRICS, folder / _OLD_METRICS
    if metrics.exists() and metrics.stat().st_size > 0:
        old.unlink(missing_ok=True)
    elif old.exists():
        old.replace(metrics)
    else:
        metrics.unlink(missing_ok=True)
