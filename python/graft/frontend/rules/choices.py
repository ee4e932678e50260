"""Choosing some of a token's features, as a router does, and reading or writing those."""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from graft.frontend.builder import Result, Value
from graft.frontend.call import Call, Choices, Tensor, rule
from graft.frontend.constants import on_the_host
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.rules.masks import is_elementwise, is_uniform

aten = torch.ops.aten


def _require_last_dim(tensor: Tensor, dim: int) -> None:
    layout = tensor.layout
    if layout.token_dim is None or layout.feature_dim(dim) != len(layout.shape) - 1:
        raise UnsupportedError("is supported only along the last dim of an activation")


def map_choices(op: Any, args: Any, kwargs: Any) -> Choices | None:
    """The result of an elementwise op on one tensor's choices and numbers."""
    arguments = tree_leaves((args, kwargs))
    chosen = [it for it in arguments if _are_choices(it)]
    if not is_elementwise(op) or len({(it.source.ids, it.layout) for it in chosen}) != 1:
        return None
    if not all(_are_choices(it) or is_uniform(it) for it in arguments):
        return None

    def table(argument: Any) -> object:
        return argument.source.values if _are_choices(argument) else on_the_host(argument)

    values = op(*tree_map(table, args), **tree_map(table, kwargs))
    return Choices(chosen[0].source.ids, values.flatten())


def _are_choices(argument: object) -> bool:
    return isinstance(argument, Tensor) and isinstance(argument.source, Choices)


def chosen_ids(call: Call, indices: Tensor, options: int) -> Value:
    """For an op that takes indices below `options`. Only dims of 1 differ from their layout."""
    choices, shape = indices.source, indices.layout.shape
    if not isinstance(choices, Choices) or choices.ids.shape[-1] != shape[-1]:
        raise UnsupportedError("takes indices other than those that `topk` gave")
    ids, values = choices.ids, choices.values.tolist()
    if choices.values.dtype == torch.bool or not 0 <= min(values) <= max(values) < options:
        raise UnsupportedError(f"takes indices that may lie outside its {options} options")
    if values == list(range(len(values))):
        return ids
    # No op computes with integers, so this chooses the option that is nearest to each index.
    builder = call.builder
    column = Term(builder, builder.reshape(call.value(indices), (*ids.shape, 1)))
    nearness = -((column - Term(builder, builder.constant(np.arange(options)))) ** 2)
    return builder.reshape(_largest(nearness, 1), ids.shape)


def _largest(scores: Term, count: int) -> Value:
    result = Result((*scores.value.shape[:-1], count), "i32")
    return scores.builder.op_with_results("top_k", [scores.value], [result])[0]


@rule(aten.topk.default)
def _top_k(
    call: Call, tensor: Tensor, count: int, dim: int, is_largest: bool, _: bool
) -> list[Value | Choices]:
    _require_last_dim(tensor, dim)
    scores = Term.whole(call, tensor)
    ids = _largest(scores if is_largest else -scores, count)
    choices = Choices(ids, torch.arange(scores.value.shape[-1]))
    return [call.builder.op("gather", [scores.value, ids], ids.shape), choices]


def _ids_along(call: Call, tensor: Tensor, dim: int, indices: Tensor) -> Value:
    _require_last_dim(tensor, dim)
    ids = chosen_ids(call, indices, tensor.layout.shape[-1])
    if indices.layout.shape[:-1] != tensor.layout.shape[:-1]:
        raise UnsupportedError("has indices for only a part of the tensor")
    return ids


def _lined_up(call: Call, tensor: Tensor, ids: Value) -> Value:
    value = call.float_value(tensor)
    return call.builder.reshape(value, (*ids.shape[:-1], value.shape[-1]))


def gather_chosen(call: Call, tensor: Tensor, dim: int, indices: Tensor) -> Value:
    ids = _ids_along(call, tensor, dim, indices)
    return call.builder.op("gather", [_lined_up(call, tensor, ids), ids], ids.shape)


def look_up_chosen(call: Call, vector: Tensor, indices: Tensor) -> Value:
    """`vector[indices]`"""
    ids = chosen_ids(call, indices, vector.layout.sizes[0])
    return call.builder.op("gather", [call.float_value(vector), ids], ids.shape)


@rule(aten.scatter.src, aten.scatter.value)
def _scatter(
    call: Call, tensor: Tensor, dim: int, indices: Tensor, source: Tensor | float
) -> Value:
    ids = _ids_along(call, tensor, dim, indices)
    # Adding into zeros is writing only if a token's indices differ from each other.
    assert isinstance(indices.source, Choices)
    if len(indices.source.values.unique()) < len(indices.source.values):
        raise UnsupportedError("takes indices that may repeat")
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
