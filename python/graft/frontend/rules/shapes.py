"""Ops that move elements within a token."""

import math
import sys
from dataclasses import replace

import torch

from graft.frontend.builder import Parameter, Value
from graft.frontend.call import LENGTH, Call, HalfSlicedMask, Positions, Symbolic, Tensor, rule
from graft.frontend.distance import ByDistance, Distances
from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.layout import KEYS, TOKENS, Layout, Shape, keeps_order
from graft.frontend.rules.key_terms import last_rows
from graft.frontend.rules.masks import slice_mask
from graft.frontend.rules.rows import slice_tokens

aten = torch.ops.aten


VIEWS = (
    *(aten.alias.default, aten.clone.default, aten.contiguous.default),
    *(aten.view.default, aten.reshape.default, aten._unsafe_view.default),
    *(aten.flatten.using_ints, aten.unflatten.int, aten.unsqueeze.default, aten.squeeze.dim),
    *(aten.squeeze.default, aten.squeeze.dims, aten.view_as.default, aten.reshape_as.default),
)
SPLITS = (
    *(aten.split.Tensor, aten.split_with_sizes.default, aten.chunk.default),
    aten.tensor_split.indices,
)


@rule(*VIEWS, takes_scores=True)
def _view(call: Call, tensor: Tensor, *_: object) -> Value | Symbolic:
    if not tensor.layout.keeps_tokens_apart_as(call.layout):
        raise MixesTokensError
    return call.unchanged(tensor)


@rule(aten.permute.default, takes_scores=True)
def _permute(call: Call, tensor: Tensor, order: list[int]) -> Value | Symbolic:
    layout = tensor.layout
    order = [dim % len(order) for dim in order]
    long_dims = [layout.sizes[dim] for dim in order if layout.sizes[dim] < 0]
    swaps_keys = long_dims == [KEYS, TOKENS]
    if isinstance(tensor.source, ByDistance | Distances):
        return tensor.source.transposed() if swaps_keys else tensor.source
    if swaps_keys:
        raise MixesTokensError
    places = {layout.token_dim: -1, layout.key_dim: len(order)}
    dims = sorted(layout.dims, key=lambda dim: places.get(dim, order.index(dim)))
    permutation = [layout.dims.index(dim) for dim in dims]
    if keeps_order(layout.shape, permutation):
        return call.unchanged(tensor)
    value = call.builder.transpose(call.float_value(tensor), permutation)
    if isinstance(tensor.source, Parameter):
        return replace(value, transpose_of=tensor.source)
    return value


@rule(aten.transpose.int, aten.t.default, takes_scores=True)
def _transpose(call: Call, tensor: Tensor, first: int = 0, second: int = -1) -> Value | Symbolic:
    order = list(range(len(tensor.layout.sizes)))
    order[first], order[second] = order[second], order[first]
    return _permute(call, tensor, order)


@rule(aten.mT.default, takes_scores=True)
def _transpose_matrices(call: Call, tensor: Tensor) -> Value | Symbolic:
    return _transpose(call, tensor, -2, -1)


@rule(aten.numpy_T.default, takes_scores=True)
def _reverse_dims(call: Call, tensor: Tensor) -> Value | Symbolic:
    return _permute(call, tensor, list(reversed(range(len(tensor.layout.sizes)))))


@rule(aten.expand.default, aten.expand_as.default, takes_scores=True)
def _expand(call: Call, tensor: Tensor, *_: object) -> Value | Symbolic:
    if tensor.layout.shape == call.layout.shape or isinstance(
        tensor.source, ByDistance | Distances
    ):
        return call.unchanged(tensor)
    if _has_positions(tensor) and call.layout.key_dim is None:
        return call.unchanged(tensor)
    value = call.builder.reshape(call.float_value(tensor), tensor.layout.shape_within(call.layout))
    return call.builder.op("broadcast", [value], call.layout.shape)


def _has_positions(tensor: Tensor) -> bool:
    """All of a token's features are then the same."""
    return isinstance(tensor.source, Positions)


@rule(aten.repeat.default, takes_scores=True)
def _repeat(call: Call, tensor: Tensor, counts: list[object]) -> Value | Symbolic:
    if LENGTH in counts:
        raise UnsupportedError("repeats a tensor for each token")
    if math.prod(tensor.layout.sizes) == math.prod(call.layout.sizes):
        return call.unchanged(tensor)
    if isinstance(tensor.source, ByDistance | Distances):
        return tensor.source
    once: list[int] = []
    repeated: list[int] = []
    for own, total in zip(tensor.layout.shape_within(call.layout), call.layout.shape, strict=True):
        once += [own] if own == total else [1, own]
        repeated += [own] if own == total else [total // own, own]
    value = call.builder.reshape(call.float_value(tensor), tuple(once))
    return call.builder.op("broadcast", [value], tuple(repeated))


def with_dim_split(value: Value, dim: int, outer: int, inner: int) -> Shape:
    return (*value.shape[:dim], outer, inner, *value.shape[dim + 1 :])


@rule(aten.repeat_interleave.self_int)
def _repeat_each(call: Call, tensor: Tensor, repeats: int, dim: int | None, _: object) -> Value:
    if dim is None:
        raise MixesTokensError
    value = call.float_value(tensor)
    along = tensor.layout.feature_dim(dim)
    if repeats == 1:
        return value
    if along is None:
        raise UnsupportedError("repeats the row")
    size = value.shape[along]
    column = call.builder.reshape(value, with_dim_split(value, along, size, 1))
    return call.builder.op("broadcast", [column], with_dim_split(value, along, size, repeats))


def cut_or_pad(call: Call, value: Value, dim: int, start: int, length: int) -> Value:
    """`length` elements of a dim from `start`, with zeros for those that lie outside it."""

    def resized(mnemonic: str, size: int, offset: int) -> Value:
        shape = (*value.shape[:dim], size, *value.shape[dim + 1 :])
        if shape == value.shape:
            return value
        return call.builder.op(mnemonic, [value], shape, dim=dim, start=offset)

    first = max(start, 0)
    value = resized("slice", min(start + length, value.shape[dim]) - first, first)
    return resized("pad", length, first - start)


def _range(call: Call, tensor: Tensor, dim: int, start: int, result: Layout) -> Value | Symbolic:
    if result == tensor.layout or _has_positions(tensor):
        return call.unchanged(tensor)
    return call.builder.op(
        "slice",
        [call.float_value(tensor)],
        result.shape_within(tensor.layout),
        dim=tensor.layout.feature_dim(dim),
        start=start,
    )


@rule(aten.slice.Tensor, takes_length=True, takes_scores=True)
def _slice(
    call: Call, tensor: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Value | Symbolic | HalfSlicedMask:
    is_along_tokens = call.layout.sizes[dim] in (TOKENS, KEYS)
    if start is LENGTH and is_along_tokens and end in (None, sys.maxsize) and step == 1:
        return last_rows(call, tensor, dim)
    if start is LENGTH or step is LENGTH or (end is LENGTH and not is_along_tokens):
        raise UnsupportedError("depends on the length of the row")
    if is_along_tokens and step != 1:
        raise MixesTokensError
    if is_along_tokens and call.layout.key_dim is not None:
        return slice_mask(call, tensor, dim, start or 0)
    if tensor.layout.key_dim is not None and tensor.layout != call.layout:
        raise MixesTokensError
    if is_along_tokens:
        return slice_tokens(call, tensor, dim, start or 0)
    along = tensor.layout.feature_dim(dim)
    size = tensor.layout.sizes[dim]
    first, _, _ = slice(start, None).indices(size)
    if step == 1 or along is None:
        return _range(call, tensor, dim, first, call.layout)

    count = call.layout.sizes[dim]
    value = call.float_value(tensor)
    if count * step != size or first >= step:
        value = cut_or_pad(call, value, along, first, count * step)
        first = 0
    groups = call.builder.reshape(value, with_dim_split(value, along, count, step))
    shape = with_dim_split(value, along, count, 1)
    return call.builder.op("slice", [groups], shape, dim=along + 1, start=first)


@rule(aten.select.int)
def _select(call: Call, tensor: Tensor, dim: int, index: int) -> Value | Symbolic:
    sizes = tensor.layout.sizes
    along = tensor.layout.feature_dim(dim)
    if along is None or sizes[dim] == 1 or _has_positions(tensor):
        return call.unchanged(tensor)
    value = call.float_value(tensor)
    shape = (*value.shape[:along], 1, *value.shape[along + 1 :])
    return call.builder.op("slice", [value], shape, dim=along, start=index % sizes[dim])


@rule(aten.unbind.int)
def _unbind(call: Call, tensor: Tensor, dim: int) -> list[Value | Symbolic]:
    return [_select(call, tensor, dim, index) for index in range(len(call.layouts))]


@rule(*SPLITS)
def _split(call: Call, tensor: Tensor, _sizes: object, dim: int) -> list[Value | Symbolic]:
    if sum(layout.sizes[dim] for layout in call.layouts) != tensor.layout.sizes[dim]:
        raise UnsupportedError("gives parts that overlap, or depend on the length of the row")
    parts, start = [], 0
    for layout in call.layouts:
        parts.append(_range(call, tensor, dim, start, layout))
        start += layout.sizes[dim]
    return parts


@rule(aten.glu.default)
def _gated_halves(call: Call, tensor: Tensor, dim: int) -> Value:
    values, gates = (
        Term.whole(call, Tensor(call.layout, _range(call, tensor, dim, start, call.layout)))
        for start in (0, call.layout.sizes[dim])
    )
    return (values * gates.function("sigmoid")).value


@rule(aten.cat.default, aten.concat.default, aten.concatenate.default)
def _concatenate(call: Call, tensors: list[Tensor], dim: int) -> Value:
    tensors = [tensor for tensor in tensors if tensor.source is not None]
    if len(tensors) == 1:
        return call.value(tensors[0])
    values = [
        call.builder.reshape(call.float_value(tensor), tensor.layout.shape_within(call.layout))
        for tensor in tensors
    ]
    return call.builder.op("concat", values, call.layout.shape, dim=call.layout.feature_dim(dim))


@rule(aten.stack.default)
def _stack(call: Call, tensors: list[Tensor], dim: int) -> Value:
    dim %= len(call.layout.sizes)
    layers = []
    for tensor in tensors:
        layout = Layout((*tensor.layout.sizes[:dim], 1, *tensor.layout.sizes[dim:]))
        layers.append(Tensor(layout, call.builder.reshape(call.float_value(tensor), layout.shape)))
    return _concatenate(call, layers, dim)
