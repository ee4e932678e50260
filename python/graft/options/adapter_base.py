"""The base model that an adapter names, for a command that is given no `--model`."""

from pathlib import Path

from graft.errors import InputError
from graft.support.files import read_json_object

_CHECKPOINT_MANIFEST = "manifest.json"


def is_checkpoint(folder: Path) -> bool:
    return (folder / _CHECKPOINT_MANIFEST).is_file() and (folder / "files").is_dir()


def configs_folder(result: Path) -> Path:
    """Where a run's output folder, or one of its checkpoints, has all but the weights."""
    return result / "files" if is_checkpoint(result) else result


def require_adapter_config(folder: Path) -> Path:
    path = configs_folder(folder) / "adapter_config.json"
    if path.exists():
        return path
    if not folder.is_dir():
        raise InputError(f"the adapter folder {folder} does not exist")
    hint = ""
    if (path.parent / "config.json").exists():
        hint = "; it is a whole model, which --model takes"
        if is_checkpoint(folder):
            hint += " once `graft checkpoint consolidate` has gathered it"
    elif steps := sorted(folder.glob("checkpoint-*"), key=lambda it: (len(it.name), it.name)):
        hint = f"; for a run that has not finished, name a checkpoint, as {steps[-1]}"
    raise InputError(f"{folder} has no {path.name}{hint}")


def base_of(folder: Path) -> str:
    path = require_adapter_config(folder)
    name = read_json_object(path).get("base_model_name_or_path")
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{path} names no base model; pass --model")
    if name.startswith(("/", ".")) and not Path(name).exists():
        raise InputError(f"the base model of {folder} is no longer at {name}; pass --model")
    return name
