"""The embedding and head that came with `--init-adapter`, in a run's checkpoints.

The run is trained on them and leaves them frozen. Its result repeats them, but a checkpoint holds
only what is trained, and so records their keys.
"""

from pathlib import Path

from graft.adapter.tensors import ADAPTER_WEIGHTS, PEFT_PREFIX, WRAPPER, weights_file
from graft.errors import InputError
from graft.model.weights import StoredTensor, stored_tensors, tensors_in, write_tensors
from graft.options.saved import SAVED_OPTIONS, read_saved_options
from graft.support.files import read_json_object
from graft.toolchain.compiler import Program

_SETTING = "embedding from --init-adapter"
_NONE = "none"


def checkpoint_setting(program: Program, model: Path, adapter: Path | None) -> dict[str, str]:
    """A resume must have the same. `adapter` is the file of weights that the run starts from."""
    if adapter is None:
        return {_SETTING: _NONE}
    parameters = program.parameters.values()
    copied = {WRAPPER.sub("", it.name) for it in parameters if it.is_in_adapter}
    # A tied weight may be in the model's files under only one of its keys.
    frozen = {
        key: it.model_keys
        for it in parameters
        for key in it.model_keys
        if not it.is_in_adapter and key not in copied
    }
    bases = stored_tensors(model)
    keys = [
        key
        for key, tensor in tensors_in(adapter).items()
        if (name := WRAPPER.sub("", key.removeprefix(PEFT_PREFIX))) in frozen
        # PEFT saves an adapted embedding even if it is the model's own.
        and not any(tensor.has_values_of(bases[it]) for it in frozen[name] if it in bases)
    ]
    return {_SETTING: ",".join(sorted(keys)) or _NONE}


def add_to_gathered(checkpoint: Path, folder: Path) -> None:
    """Completes the adapter that was gathered into `folder`."""
    listed = read_json_object(checkpoint / "manifest.json").get("settings", {}).get(_SETTING)
    if listed in (None, _NONE):
        return
    origin = read_saved_options(folder / SAVED_OPTIONS, ["init_adapter"])["init_adapter"]
    try:
        available = tensors_in(weights_file(origin))
        kept = {key: _find(key, available) for key in listed.split(",")}
    except (InputError, ValueError):
        raise InputError(
            f"{checkpoint} needs the embedding of the adapter that its run started from, "
            f"which is no longer at {origin}; put it back there"
        ) from None
    partial = folder / f".{ADAPTER_WEIGHTS}"
    write_tensors(tensors_in(folder / ADAPTER_WEIGHTS) | kept, partial)
    partial.replace(folder / ADAPTER_WEIGHTS)


def _find(key: str, tensors: dict[str, StoredTensor]) -> StoredTensor:
    """The run may have given the adapter the names of its wrapper's class."""
    if key in tensors:
        return tensors[key]
    end = "." + ".".join(WRAPPER.sub("", key).split(".")[-2:])
    (found,) = (it for name, it in tensors.items() if WRAPPER.sub("", name).endswith(end))
    return found
