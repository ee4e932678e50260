"""The two matmuls of attention that is written out: queries by keys, and weights by values.

`--graft-raise` joins them, and what lies between them, into one attention.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from graft.frontend.builder import ROWS, Value
from graft.frontend.call import Call, Tensor
from graft.frontend.errors import MixesTokensError
from graft.frontend.layout import KEYS, TOKENS

# Names a dim, as a letter does in an einsum. Batch dims are counted from their end.
Label = str | int


@dataclass(frozen=True)
class _Factor:
    tensor: Tensor
    labels: Sequence[Label]

    def size_of(self, label: Label) -> int:
        return self.tensor.layout.sizes[self.labels.index(label)] if label in self.labels else 1

    def labels_outside(self, others: Sequence[Label]) -> list[Label]:
        return [label for label in self.labels if label not in others]


def involves_scores(call: Call, *operands: Tensor) -> bool:
    return any(it.key_dim is not None for it in (call.layout, *(it.layout for it in operands)))


def contract_as_matmul(call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    return contract("...ik,...kj->...ij", call, [lhs, rhs])


def contract(equation: str, call: Call, operands: Sequence[Tensor]) -> Value:
    """An einsum that gives scores, or takes them."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if len(operands) != 2 or not arrow:
        raise MixesTokensError
    first, second = (
        _Factor(tensor, _labels(letters, len(tensor.layout.sizes)))
        for tensor, letters in zip(operands, inputs.split(","), strict=True)
    )
    labels = _labels(output, len(call.layout.sizes))
    sizes = dict(zip(labels, call.layout.sizes, strict=True))
    queries = next((label for label, size in sizes.items() if size == TOKENS), None)
    if queries not in first.labels:
        first, second = second, first
    if queries is None or first.size_of(queries) != TOKENS or queries in second.labels:
        raise MixesTokensError
    return (_scores if KEYS in sizes.values() else _mix)(call, first, second, sizes)


def _labels(letters: str, rank: int) -> list[Label]:
    before, _, after = letters.partition("...")
    labels: list[Label] = [*before, *range(len(before) + len(after) - rank, 0), *after]
    if len(set(labels)) != len(labels) or len(labels) != rank:
        raise MixesTokensError
    return labels


def _scores(call: Call, query: _Factor, key: _Factor, sizes: dict[Label, int]) -> Value:
    features = query.labels_outside([*sizes])
    keys = next(label for label, size in sizes.items() if size == KEYS)
    is_dot_product = set(features) == set(key.labels_outside([*sizes])) and all(
        query.size_of(label) == key.size_of(label) > 0 for label in features
    )
    if not is_dot_product or keys in query.labels or key.size_of(keys) != TOKENS:
        raise MixesTokensError
    heads = {label: size for label, size in sizes.items() if size > 0}
    queries = _as_heads(call, query, heads, features, is_shared=False)
    operands = (queries, _as_heads(call, key, heads, features, is_shared=True), ROWS)
    return call.builder.op("scores", operands, (*queries.shape[:2], KEYS))


def _mix(call: Call, weights: _Factor, value: _Factor, sizes: dict[Label, int]) -> Value:
    summed = weights.labels_outside([*sizes])
    if summed != value.labels_outside([*sizes]) or [
        (weights.size_of(label), value.size_of(label)) for label in summed
    ] != [(KEYS, TOKENS)]:
        raise MixesTokensError
    static = {label: size for label, size in sizes.items() if size > 0}
    heads = {label: size for label, size in static.items() if label in weights.labels}
    features = [label for label in static if label not in heads]
    shares = _as_heads(call, weights, heads, summed, is_shared=False)
    values = _as_heads(call, value, heads, features, is_shared=True)
    mixed = call.builder.op("mix", [shares, values, ROWS], (*shares.shape[:2], values.shape[2]))
    order = [*heads, *features]
    if order == [*static]:
        return mixed
    mixed = call.builder.reshape(mixed, (TOKENS, *(static[label] for label in order)))
    return call.builder.transpose(mixed, [0, *(1 + order.index(label) for label in static)])


def _as_heads(
    call: Call, factor: _Factor, heads: dict[Label, int], last: list[Label], is_shared: bool
) -> Value:
    """As `[tokens, heads, last]`. If it `is_shared`, it need not repeat along the last heads."""
    builder = call.builder
    order = [*heads, *last]
    own = [factor.labels[dim] for dim in factor.tensor.layout.dims]
    permutation = sorted(range(1, len(own)), key=lambda dim: order.index(own[dim]))
    value = builder.transpose(call.float_value(factor.tensor), [0, *permutation])

    present, needed = [factor.size_of(label) for label in heads], [*heads.values()]
    while is_shared and present[-1:] == [1]:
        del present[-1], needed[-1]
    width = math.prod(map(factor.size_of, last))
    if present != needed:
        value = builder.reshape(value, (TOKENS, *present, width))
        value = builder.op("broadcast", [value], (TOKENS, *needed, width))
    return builder.reshape(value, (TOKENS, math.prod(needed), width))
