"""Finds out whether the weights that a model's config ties are really one in its files."""

from collections import Counter
from pathlib import Path

from graft.model.config import TIE, config_parts
from graft.model.folder import CONFIG
from graft.model.outline import Outline
from graft.model.weights import FLOAT_BYTES, StoredTensor, quantized_keys, stored_tensors
from graft.support.files import read_json_object


def may_store_ties_apart(model_dir: Path) -> bool:
    """A quick look, which spares most models the question that needs their graph."""
    parts = config_parts(read_json_object(model_dir / CONFIG))
    settings = [part[TIE] for part in parts if TIE in part]
    sizes = [part["vocab_size"] for part in parts if "vocab_size" in part]
    if len(settings) == len(parts) and not any(settings):
        return False
    # A wrapper's config may leave its text model's sizes at their defaults.
    if not sizes:
        return len(parts) > 1
    shapes = Counter(tensor.header.shape for tensor in stored_tensors(model_dir).values())
    return any(len(shape) == 2 and shape[0] in sizes and n > 1 for shape, n in shapes.items())


def stores_ties_apart(model_dir: Path, graph: Path) -> bool:
    """Whether the files hold different tensors for one parameter. Transformers then unties it."""
    tensors = stored_tensors(model_dir)
    quantized = quantized_keys(tensors)
    for keys in Outline.read(graph).parameter_keys:
        stored = [tensors[key] for key in keys if key in tensors and key not in quantized]
        if any(_differ(stored[0], other) for other in stored[1:]):
            return True
    return False


def _differ(first: StoredTensor, second: StoredTensor) -> bool:
    dtypes = {first.header.dtype, second.header.dtype}
    # The runtime refuses these, with a better message.
    if first.header.shape != second.header.shape or not dtypes <= FLOAT_BYTES.keys():
        return False
    return not first.has_values_of(second)
