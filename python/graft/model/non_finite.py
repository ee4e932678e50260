"""Finds the weight to blame for a loss that is not finite.

Looking means reading every weight once more, so it waits until a run has failed.
"""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from graft.errors import GraftError, InputError
from graft.model.weights import (
    FLOAT_BYTES,
    StoredTensor,
    quantized_keys,
    stored_tensors,
    tensors_in,
)
from graft.support.activity import activity

_PIECE_BYTES = 2**24
# A value is infinite or NaN if its exponent, which lies in its upper two bytes, is all ones.
_EXPONENT = {"F32": 0x7F80, "BF16": 0x7F80, "F16": 0x7C00}
_SUSPECT_TOP_BYTE = re.compile(rb"[\x7c-\x7f\xfc-\xff]")


@contextmanager
def stored_weights_blamed(
    model_dir: Path, adapter_weights: Path | None, unused: Container[str]
) -> Iterator[None]:
    """If the block fails for a number that is not finite, and a weight is not, says that."""
    try:
        yield
    except GraftError as error:
        if isinstance(error, InputError) or "not finite" not in str(error):
            raise
        tensors = stored_tensors(model_dir) | (
            tensors_in(adapter_weights) if adapter_weights else {}
        )
        if key := _first_non_finite({key: it for key, it in tensors.items() if key not in unused}):
            raise InputError(
                f"{tensors[key].path}: {key} has a value that is not finite, so the loss is not"
            ) from None
        raise


def _first_non_finite(tensors: dict[str, StoredTensor]) -> str | None:
    quantized = quantized_keys(tensors)
    with activity("Checking the stored weights", len(tensors), unit="tensors") as advance:
        for done, (key, tensor) in enumerate(tensors.items()):
            advance(done)
            dtype = tensor.header.dtype
            # The masks that old checkpoints hold may be infinite, and are not loaded.
            if dtype not in FLOAT_BYTES or key in quantized or key.endswith(".masked_bias"):
                continue
            if any(_has_non_finite(piece, dtype) for piece in tensor.pieces(_PIECE_BYTES)):
                return key
    return None


def _has_non_finite(content: bytes, dtype: str) -> bool:
    width, exponent = FLOAT_BYTES[dtype], _EXPONENT[dtype]
    for suspect in _SUSPECT_TOP_BYTE.finditer(content[width - 1 :: width]):
        end = suspect.end() * width
        if int.from_bytes(content[end - 2 : end], "little") & exponent == exponent:
            return True
    return False
