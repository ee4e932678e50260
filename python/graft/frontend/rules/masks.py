"""Ops that make an attention mask, which stays a function of distance until scores meet it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from graft.frontend.builder import Value
from graft.frontend.call import Call, HalfSlicedMask, Positions, Tensor, rule
from graft.frontend.constants import is_known, on_the_host
from graft.frontend.distance import ByDistance, Distances
from graft.frontend.errors import UnsupportedError
from graft.frontend.layout import Layout

aten = torch.ops.aten

# They treat each element alone, though PyTorch does not tag them so.
_UNTAGGED = {
    *(aten.to, aten._to_copy, aten.detach, aten.fill, aten.masked_fill, aten.where, aten.rsub),
    *(aten.__and__, aten.__or__, aten.__xor__, aten.floor_divide),
}


def is_elementwise(op: object) -> bool:
    return isinstance(op, torch._ops.OpOverload) and (
        torch.Tag.pointwise in op.tags or op.overloadpacket in _UNTAGGED
    )


def map_masks(op: Any, args: Any, kwargs: Any) -> ByDistance | None:
    """The result of an elementwise op on masks and numbers. PyTorch computes it for each step."""
    if not is_elementwise(op):
        return None
    arguments = tree_leaves((args, kwargs))
    masks = [it.source for it in arguments if _is_mask(it)]
    if not masks or not all(_is_mask(it) or is_uniform(it) for it in arguments):
        return None

    def evaluate(distances: list[int]) -> torch.Tensor:
        def at(argument: Any) -> object:
            return argument.source.at(distances) if _is_mask(argument) else on_the_host(argument)

        values: torch.Tensor = op(*tree_map(at, args), **tree_map(at, kwargs))
        return values.flatten()

    return ByDistance.sample((start for mask in masks for start in mask.starts), evaluate)


def _is_mask(argument: object) -> bool:
    return isinstance(argument, Tensor) and isinstance(argument.source, ByDistance)


def is_uniform(argument: object) -> bool:
    return argument.number is not None if isinstance(argument, Tensor) else is_known(argument)


def _filled(call: Call, number: float) -> Value | ByDistance | Positions:
    if call.layout.key_dim is not None:
        return ByDistance((), torch.tensor([number]).to(call.dtype))
    if call.layout.is_one_per_token and number in (0, 1):
        return Positions(step=0, start=int(number))
    if call.dtype == torch.bool:
        number = bool(number)
    return call.builder.op("broadcast", [call.float_value(number)], call.layout.shape)


for _name, _number in (("zeros", 0), ("ones", 1)):
    _ops = (getattr(aten, name).default for name in (_name, f"{_name}_like", f"new_{_name}"))
    rule(*_ops, takes_scores=True)(lambda call, *_, number=_number: _filled(call, number))


@rule(aten.full.default, aten.full_like.default, takes_scores=True)
def _full(call: Call, _like: object, number: float, *_: object) -> Value | ByDistance | Positions:
    return _filled(call, number)


@rule(aten.new_full.default, takes_scores=True)
def _new_full(call: Call, _tensor: Tensor, *arguments: Any) -> Value | ByDistance | Positions:
    return _full(call, *arguments)


@rule(aten.empty.memory_format, aten.new_empty.default, takes_scores=True)
def _empty(call: Call, *_: object) -> Value | ByDistance | Positions:
    """A mask may be filled later, and `baddbmm` may ignore its addend."""
    if call.layout.key_dim is None or not call.dtype.is_floating_point:
        raise UnsupportedError("is not supported")
    return _filled(call, math.nan)


def _triangle(is_lower: bool, call: Call, tensor: Tensor, diagonal: int) -> ByDistance:
    mask, rank = tensor.source, len(tensor.layout.sizes)
    if not isinstance(mask, ByDistance) or tensor.layout.token_dim != rank - 2:
        raise UnsupportedError("is supported only on a mask of [tokens, tokens]")
    edge = -diagonal if is_lower else 1 - diagonal

    def evaluate(distances: list[int]) -> torch.Tensor:
        return mask.at(distances).masked_fill((torch.tensor(distances) >= edge) != is_lower, 0)

    return ByDistance.sample([*mask.starts, edge], evaluate)


rule(aten.tril.default, takes_scores=True)(partial(_triangle, True))
rule(aten.triu.default, takes_scores=True)(partial(_triangle, False))


def slice_mask(call: Call, tensor: Tensor, dim: int, start: int) -> ByDistance | Distances:
    """A slice that is as long as the row, and leaves two such dims."""
    source = tensor.source
    if isinstance(source, ByDistance | Distances) and start == 0:
        return source
    if not isinstance(source, HalfSlicedMask) or start < 0 or tensor.layout.sizes[dim] < 2:
        raise UnsupportedError(
            "mixes tokens: it is no slice of a constant mask that depends only on the distance "
            "from key to query"
        )
    call.builder.limit_positions(tensor.layout.sizes[dim] - max(start, source.start))
    slices_keys = dim % len(tensor.layout.sizes) == call.layout.key_dim
    return source.steps.shifted(source.start - start if slices_keys else start - source.start)


def combine_distances(
    call: Call, mnemonic: str, lhs: Tensor | float, rhs: Tensor | float
) -> Distances | None:
    """A sum or difference of positions and whole numbers, if it follows from the distance."""
    if mnemonic not in ("add", "sub") or call.layout.key_dim is None:
        return None
    left, right = (_coefficients(it, call.layout) for it in (lhs, rhs))
    if left is None or right is None:
        return None
    sign = 1 if mnemonic == "add" else -1
    of_query, of_key, start = (a + sign * b for a, b in zip(left, right, strict=True))
    return Distances(of_query, start) if of_query == -of_key != 0 else None


def _coefficients(operand: Tensor | float, result: Layout) -> tuple[int, int, int] | None:
    """Of the query's position, of the key's, and of 1."""
    if not isinstance(operand, Tensor):
        return (0, 0, operand) if isinstance(operand, int) else None
    match operand.source:
        case Distances(step, start):
            return step, -step, start
        case Positions(step, start):
            return (
                (0, step, start) if operand.layout.lies_along_keys_of(result) else (step, 0, start)
            )
    return None


def compare_distances(
    compare: Callable[..., torch.Tensor], call: Call, lhs: Tensor, rhs: Tensor | float
) -> ByDistance | None:
    bound = rhs.number if isinstance(rhs, Tensor) else rhs
    if isinstance(lhs.source, Distances) and bound is not None:
        return lhs.source.compared(compare, bound)
    difference = combine_distances(call, "sub", lhs, rhs)
    return difference.compared(compare, 0) if difference else None
