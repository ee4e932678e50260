"""The tensors in the folder of a PEFT adapter."""

import re
from pathlib import Path

from graft.errors import InputError
from graft.model.conversion import adapter_as_safetensors
from graft.model.outline import Outline
from graft.model.selection import is_saved
from graft.model.weights import read_header, stored_tensors, tensors_in

ADAPTER_WEIGHTS = "adapter_model.safetensors"
PICKLED_ADAPTER_WEIGHTS = "adapter_model.bin"
# What PEFT puts in the name of one of the model's tensors, or of a copy of it.
WRAPPER = re.compile(r"\.(?:modules_to_save|token_adapter|base_layer)(?=\.)")
TOKEN_ROWS = ".token_adapter.trainable_tokens_delta"
PEFT_PREFIX = "base_model.model."
_CHANGE_OF_A_WEIGHT = re.compile(
    r"\.(?:lora_(?:[AB]\.weight|embedding_[AB]|magnitude_vector)|trainable_tokens_delta)$"
)


def model_name(key: str) -> str:
    """That of the model's tensor which an adapter's tensor changes or replaces."""
    name = WRAPPER.sub("", key.removeprefix(PEFT_PREFIX)).replace(".original_module.", ".")
    return _CHANGE_OF_A_WEIGHT.sub(".weight", name)


def weights_file(folder: Path) -> Path:
    """As safetensors, which PEFT too prefers where there are both."""
    if (folder / ADAPTER_WEIGHTS).exists():
        return folder / ADAPTER_WEIGHTS
    if (folder / PICKLED_ADAPTER_WEIGHTS).exists():
        return adapter_as_safetensors(folder / PICKLED_ADAPTER_WEIGHTS, ADAPTER_WEIGHTS)
    raise InputError(f"{folder} has no {ADAPTER_WEIGHTS} or {PICKLED_ADAPTER_WEIGHTS}")


def tensor_shapes(folder: Path) -> dict[str, tuple[int, ...]]:
    return {
        key.removeprefix(PEFT_PREFIX): tensor.shape
        for key, tensor in read_header(weights_file(folder)).items()
        if key.startswith(PEFT_PREFIX)
    }


def stored_vocabulary(folder: Path, graph: Path) -> int | None:
    """The rows of an embedding or a head that the adapter holds whole, as after a resize."""
    rows = {
        WRAPPER.sub("", name): shape[0]
        for name, shape in tensor_shapes(folder).items()
        if ".lora_" not in name and len(shape) == 2 and type(shape[0]) is int
    }
    if not rows:
        return None
    outline = Outline.read(graph)
    return rows.get(f"{outline.embedding}.weight") or rows.get(f"{outline.head}.weight")


def replaces_in_another_type(folder: Path, model: Path, graph: Path, saved: str) -> bool:
    """Whether the adapter brings a frozen matrix of its own, in a type that the model's has not.

    `saved` is its `modules_to_save`, whose copies are trained, and so fp32.
    """
    matrices = {
        WRAPPER.sub("", key.removeprefix(PEFT_PREFIX)): tensor
        for key, tensor in tensors_in(weights_file(folder)).items()
        if key.endswith(".weight") and ".lora_" not in key and len(tensor.header.shape) == 2
    }
    if not matrices:
        return False
    bases = stored_tensors(model)
    for keys in Outline.read(graph).parameter_keys:
        base = next((bases[key] for key in keys if key in bases), None)
        for key in matrices.keys() & keys:
            if base is None or is_saved(saved, key):
                continue
            own = matrices[key]
            if own.header.dtype != base.header.dtype and not own.has_values_of(base):
                return True
    return False
