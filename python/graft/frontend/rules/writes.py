"""What an assignment to a tensor, or to a slice of one, leaves there."""

import sys

import numpy as np
import torch

from graft.frontend.builder import Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.rules.shapes import cut_or_pad, with_dim_split

aten = torch.ops.aten


@rule(aten.copy.default, aten.fill.Tensor, aten.fill.Scalar, aten.zero.default)
def _overwrite(call: Call, _: Tensor, source: Tensor | float = 0, *_flags: object) -> Value:
    if not call.dtype.is_floating_point:
        raise UnsupportedError("assigns to a tensor of integers or booleans")
    return call.builder.broadcast(Term.of(call, source).value, call.layout.shape)


@rule(aten.slice_scatter.default)
def _replace_slice(
    call: Call, whole: Tensor, part: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Value:
    layout, builder = whole.layout, call.builder
    dim %= len(layout.sizes)
    if dim == layout.token_dim and (start or end not in (None, sys.maxsize)):
        raise MixesTokensError
    if part.source is None or part.layout == layout:
        return call.float_value(whole if part.source is None else part)
    along = layout.dims.index(dim)
    size, count = layout.sizes[dim], part.layout.sizes[dim]
    first, _, _ = slice(start, None).indices(size)

    value = builder.reshape(call.float_value(part), part.layout.shape_within(layout))
    if step > 1:
        spaced = (*value.shape[:along], count * step, *value.shape[along + 1 :])
        column = builder.reshape(value, with_dim_split(value, along, count, 1))
        value = builder.reshape(cut_or_pad(call, column, along + 1, 0, step), spaced)
    placed = Term(builder, cut_or_pad(call, value, along, -first, size))
    is_replaced = np.zeros((size, *(1 for _ in layout.shape[along + 1 :])))
    is_replaced[start:end:step] = 1
    return (
        Term(builder, builder.constant(is_replaced)).select(placed, Term.whole(call, whole)).value
    )


@rule(aten.select_scatter.default)
def _replace_index(call: Call, whole: Tensor, part: Tensor, dim: int, index: int) -> Value:
    sizes = list(whole.layout.sizes)
    if sizes[dim] == TOKENS:
        raise MixesTokensError
    index %= sizes[dim]
    sizes[dim] = 1
    layout = Layout(tuple(sizes))
    value = call.builder.reshape(call.float_value(part), layout.shape)
    return _replace_slice(call, whole, Tensor(layout, value), dim, index, index + 1, 1)
