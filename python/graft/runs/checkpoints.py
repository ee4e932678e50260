"""Checks, describes and gathers checkpoints with `graft-checkpoint`."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.model.folder import NAMED_TEMPLATES
from graft.model.weights import MODEL_WEIGHTS
from graft.output.inputs import Inputs
from graft.output.results import check_output_dir, staged_results
from graft.output.room import check_file_size, check_room
from graft.runs import kept_embeddings
from graft.support.files import files_under
from graft.support.processes import failure, find_tool, run_to_end

# The keys are in docs/reference/checkpoint-format.md.
Description = dict[str, Any]

_TOOL = "graft-checkpoint"
# Its tensors join the trained ones.
_UNTRAINED = "files/untrained.safetensors"
_NAME = re.compile(r"checkpoint-([1-9][0-9]*)")


def newest_first(folder: Path) -> list[Path]:
    steps = {
        path: int(match[1])
        for path in folder.glob("checkpoint-*")
        if (match := _NAME.fullmatch(path.name)) and path.is_dir()
    }
    return sorted(steps, key=steps.__getitem__, reverse=True)


def write_attachments(results: Path, folder: Path) -> None:
    """Fills `folder` with what each checkpoint carries. That has no folders, so `a/b` is `a.b`."""
    folder.mkdir()
    for name in files_under(results):
        shutil.copyfile(results / name, folder / ".".join(name.parts))


def inspect(checkpoint: Path) -> Description:
    """Checks all but the tensors' bytes."""
    return dict(json.loads(_run_tool("inspect", checkpoint)))


def verify(checkpoint: Path) -> Description:
    return dict(json.loads(_run_tool("verify", checkpoint)))


def consolidate(checkpoint: Path, output_dir: Path, *, overwrite: bool) -> Description:
    description = inspect(checkpoint)
    if output_dir.resolve().is_relative_to(checkpoint.resolve()):
        raise InputError(f"{output_dir} would change the checkpoint; choose another --output-dir")
    check_output_dir(output_dir, overwrite=overwrite, full_finetune=holds_model(description))
    with staged_results(output_dir, Inputs()) as results:
        # The tool writes these too, but only after the weights.
        size = 4 * description["trainable_parameters"]
        for path in checkpoint.glob("files/*"):
            if path == checkpoint / _UNTRAINED:
                size += path.stat().st_size
            else:
                shutil.copyfile(path, results.staging / path.name)
        _restore_named_templates(results.staging)
        results.check(description["weights_file"])
        check_file_size(size)
        check_room(output_dir, size, "the weights", "choose another --output-dir")
        gather(checkpoint, results.staging)
    return description


def gather(checkpoint: Path, folder: Path) -> None:
    """Writes the checkpoint's adapter or model into an empty folder."""
    _run_tool("consolidate", checkpoint, folder)
    kept_embeddings.add_to_gathered(checkpoint, folder)
    _restore_named_templates(folder)


def holds_model(description: Description) -> bool:
    """Whether the checkpoint is of a whole model, as opposed to an adapter."""
    return bool(description["weights_file"] == MODEL_WEIGHTS)


def _restore_named_templates(folder: Path) -> None:
    prefix = f"{NAMED_TEMPLATES}."
    for path in sorted(folder.glob(f"{prefix}*.jinja")):
        (folder / NAMED_TEMPLATES).mkdir(exist_ok=True)
        path.rename(folder / NAMED_TEMPLATES / path.name.removeprefix(prefix))


def _run_tool(action: str, *folders: Path) -> str:
    if inside := newest_first(folders[0]):
        raise InputError(
            f"{folders[0]} is a run's folder; name one of its checkpoints, as {inside[0]}"
        )
    result = run_to_end([find_tool(_TOOL), action, *(folder.absolute() for folder in folders)])
    if result.returncode != 0:
        cause = result.stderr.strip().replace(f"{_TOOL}: error: ", "")
        raise failure(_TOOL, result.returncode, cause)
    return result.stdout
