"""Tells from a few rows of a model's embedding or head which tokens it never learnt.

A token that was in no training text has a row that weight decay took to nothing, or that got the
same gradients as every other such token's, and so is its twin.
"""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from graft.model.weights import FLOAT_BYTES, StoredTensor, TensorHeader, stored_tensors

# Both are shares of a norm. In SmolLM2-135M the ChatML tokens are within 0.02 of a twin, and in its
# Instruct model 0.12 from any.
_TWIN_DISTANCE = 0.05
_VANISHED_NORM = 0.05
_SAMPLED_ROWS = 16
_NEIGHBOURS = 24

_Row = Sequence[float]


def unlearnt_ids(
    model_dir: Path, keys: Sequence[str], ids: Iterable[int], reserved: Collection[int]
) -> set[int]:
    """`keys` name the table. Twins are looked for among the `reserved` ids and the last rows."""
    tensors = stored_tensors(model_dir)
    for tensor in (tensors[key] for key in keys if key in tensors):
        if _is_float_matrix(tensor.header):
            return _Table(tensor).unlearnt(ids, reserved)
    return set()


def _is_float_matrix(tensor: TensorHeader) -> bool:
    """The runtime says what is wrong with a tensor that is damaged."""
    if tensor.dtype not in FLOAT_BYTES or [type(size) for size in tensor.shape] != [int, int]:
        return False
    size = math.prod(tensor.shape) * FLOAT_BYTES[tensor.dtype]
    return min(tensor.shape) > 0 and tensor.start >= 0 and size == tensor.end - tensor.start


class _Table:
    def __init__(self, tensor: StoredTensor) -> None:
        self._tensor = tensor
        self._count, self._width = tensor.header.shape
        self._rows: dict[int, _Row] = {}

    def unlearnt(self, ids: Iterable[int], reserved: Collection[int]) -> set[int]:
        sample = range(0, self._count, max(1, self._count // _SAMPLED_ROWS))
        usual_norm = statistics.median(math.hypot(*self._row(index)) for index in sample)
        spare = {*reserved, self._count - 1}
        return {
            index
            for index in ids
            if index < self._count
            and (
                math.hypot(*self._row(index)) < _VANISHED_NORM * usual_norm
                or self._has_twin(index, spare)
            )
        }

    def _has_twin(self, index: int, spare: set[int]) -> bool:
        others = (it for it in spare if it != index and it < self._count)
        nearest = sorted(others, key=lambda it: abs(it - index))
        row = self._row(index)
        limit = _TWIN_DISTANCE * math.hypot(*row)
        candidates = {*nearest[:_NEIGHBOURS], *nearest[-1:]}
        return any(math.dist(row, self._row(other)) < limit for other in candidates)

    def _row(self, index: int) -> _Row:
        if index not in self._rows:
            self._rows[index] = self._tensor.floats(index * self._width, self._width)
        return self._rows[index]
