"""Choosing some of a token's features, as a router does, and reading or writing those."""

import math

import torch

from graft.frontend.builder import Result, Value
from graft.frontend.call import Call, Choices, Tensor, rule
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term

aten = torch.ops.aten


def _require_last_dim(tensor: Tensor, dim: int) -> None:
    layout = tensor.layout
    if layout.token_dim is None or layout.feature_dim(dim) != len(layout.shape) - 1:
        raise UnsupportedError("is supported only along the last dim of an activation")


def chosen_ids(indices: Tensor, options: int) -> Value:
    """For an op that takes indices below `options`. Only dims of 1 differ from their layout."""
    choices, shape = indices.source, indices.layout.shape
    if not isinstance(choices, Choices) or choices.ids.shape[-1] != shape[-1]:
        raise UnsupportedError("takes indices other than those that `topk` gave")
    if choices.options > options:
        raise UnsupportedError(f"takes indices of {choices.options} things, and has {options}")
    return choices.ids


@rule(aten.topk.default)
def _top_k(
    call: Call, tensor: Tensor, count: int, dim: int, is_largest: bool, _: bool
) -> list[Value | Choices]:
    _require_last_dim(tensor, dim)
    scores = Term.whole(call, tensor)
    *outer, options = scores.value.shape
    shape = (*outer, count)
    ranked = scores if is_largest else -scores
    (ids,) = call.builder.op_with_results("top_k", [ranked.value], [Result(shape, "i32")])
    return [call.builder.op("gather", [scores.value, ids], shape), Choices(ids, options)]


def _ids_along(tensor: Tensor, dim: int, indices: Tensor) -> Value:
    _require_last_dim(tensor, dim)
    ids = chosen_ids(indices, tensor.layout.shape[-1])
    if indices.layout.shape[:-1] != tensor.layout.shape[:-1]:
        raise UnsupportedError("has indices for only a part of the tensor")
    return ids


def _lined_up(call: Call, tensor: Tensor, ids: Value) -> Value:
    value = call.float_value(tensor)
    return call.builder.reshape(value, (*ids.shape[:-1], value.shape[-1]))


def gather_chosen(call: Call, tensor: Tensor, dim: int, indices: Tensor) -> Value:
    ids = _ids_along(tensor, dim, indices)
    return call.builder.op("gather", [_lined_up(call, tensor, ids), ids], ids.shape)


def look_up_chosen(call: Call, vector: Tensor, indices: Tensor) -> Value:
    """`vector[indices]`"""
    ids = chosen_ids(indices, math.prod(vector.layout.sizes))
    return call.builder.op("gather", [call.float_value(vector), ids], ids.shape)


@rule(aten.scatter.src, aten.scatter.value)
def _scatter(
    call: Call, tensor: Tensor, dim: int, indices: Tensor, source: Tensor | float
) -> Value:
    """A token's choices differ from each other, so adding into zeros is writing."""
    ids = _ids_along(tensor, dim, indices)
    builder = call.builder

    def spread(values: Value) -> Term:
        wide = builder.op("scatter", [values, ids], (*ids.shape[:-1], call.layout.shape[-1]))
        return Term(builder, builder.reshape(wide, call.layout.shape))

    is_chosen = spread(builder.broadcast(builder.constant(1), ids.shape))
    written: Term | float
    if not isinstance(source, Tensor):
        written = bool(source) if call.dtype == torch.bool else source
    elif source.layout == indices.layout:
        written = spread(_lined_up(call, source, ids))
    else:
        raise UnsupportedError("has more values than indices")
    return is_chosen.select(written, Term.whole(call, tensor)).value


@rule(aten.empty_like.default, aten.uniform.default)
def _noise(*_: object) -> Value:
    raise UnsupportedError(
        "is not supported; if it is for a router's jitter, set that to 0 in the model's config"
    )
