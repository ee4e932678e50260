"""Ops that combine the elements along some of a token's dims."""

import math
from collections.abc import Collection
from functools import partial

import numpy as np
import torch

from graft.frontend.builder import Value
from graft.frontend.call import Call, Indices, Tensor, rule
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term

aten = torch.ops.aten

_LARGEST = torch.finfo(torch.float32).max

# Graft's dims. None is the batch dim.
Dims = Collection[int | None]


def _along(call: Call, tensor: Tensor, dims: list[int] | None) -> tuple[Term, Dims]:
    """No `dims` are all of them."""
    layout = tensor.layout
    reduced = {layout.feature_dim(dim) for dim in dims or range(len(layout.sizes))}
    return Term.whole(call, tensor), reduced


def _along_one(call: Call, tensor: Tensor, dim: int) -> tuple[Term, int]:
    along = tensor.layout.feature_dim(dim) if tensor.layout.sizes else None
    if along is None:
        raise UnsupportedError("works along the batch, whose rows are packed")
    return Term.whole(call, tensor), along


def _reduce(
    mnemonic: str, call: Call, tensor: Tensor, dims: list[int] | None = None, *_: object
) -> Value:
    x, reduced = _along(call, tensor, dims)
    return x.reduce(mnemonic, reduced).value


rule(aten.mean.dim)(partial(_reduce, "mean"))
rule(aten.sum.dim_IntList, takes_scores=True)(partial(_reduce, "sum"))
rule(aten.amax.default, takes_scores=True)(partial(_reduce, "max"))


@rule(aten.amin.default)
def _smallest(call: Call, tensor: Tensor, dims: list[int], _: bool) -> Value:
    x, reduced = _along(call, tensor, dims)
    return (-(-x).reduce("max", reduced)).value


def _first_largest(x: Term, dim: int) -> Term:
    """Of the elements that tie, only the first gets the gradient."""
    largest = x.reduce("max", [dim])
    size, *inner = x.value.shape[dim:]
    countdown = x.builder.constant(np.arange(size, 0, -1).reshape(size, *(1 for _ in inner)))
    ranks = (largest - x).select(0, Term(x.builder, countdown))
    first = (ranks.reduce("max", [dim]) - ranks).select(-math.inf, x).reduce("max", [dim])
    return largest.select_unless_nan(first, math.nan)


@rule(aten.max.dim, takes_scores=True)
def _max_and_index(call: Call, tensor: Tensor, dim: int, _: bool) -> list[Value | Indices]:
    x, along = _along_one(call, tensor, dim)
    # The largest score can only be a softmax's shift, whose gradient is 0.
    is_shift = tensor.layout.key_dim is not None
    return [(x.reduce("max", [along]) if is_shift else _first_largest(x, along)).value, Indices()]


@rule(aten.min.dim)
def _min_and_index(call: Call, tensor: Tensor, dim: int, _: bool) -> list[Value | Indices]:
    x, along = _along_one(call, tensor, dim)
    return [(-_first_largest(-x, along)).value, Indices()]


@rule(aten.softmax.int, aten._softmax.default, aten.special_softmax.default, takes_scores=True)
def _softmax(call: Call, tensor: Tensor, dim: int, _: object) -> Value:
    x, along = _along_one(call, tensor, dim)
    swap = list(range(len(x.value.shape)))
    swap[along], swap[-1] = swap[-1], swap[along]
    return x.transpose(swap).apply("softmax").transpose(swap).value


def _log_of_sum(exponents: Term, dims: Dims) -> Term:
    return exponents.function("exp").reduce("sum", dims).function("log")


@rule(aten.log_softmax.int, aten._log_softmax.default, aten.special_log_softmax.default)
def _log_softmax(call: Call, tensor: Tensor, dim: int, _: object) -> Value:
    x, along = _along_one(call, tensor, dim)
    shifted = x - x.reduce("max", [along])
    return (shifted - _log_of_sum(shifted, [along])).value


@rule(aten.logsumexp.default)
def _log_sum_exp(call: Call, tensor: Tensor, dims: list[int], _: bool) -> Value:
    x, reduced = _along(call, tensor, dims)
    # An infinite shift would give NaN, where the result is infinite.
    shift = x.reduce("max", reduced).clamp(-_LARGEST, _LARGEST)
    return (_log_of_sum(x - shift, reduced) + shift).value


def _variance(call: Call, tensor: Tensor, dims: list[int] | None, correction: float | None) -> Term:
    """A flag for the unbiased form is a correction of 0 or 1."""
    x, reduced = _along(call, tensor, dims)
    variance = ((x - x.reduce("mean", reduced)) ** 2).reduce("mean", reduced)
    count = math.prod(x.value.shape) // math.prod(variance.value.shape)
    freedom = count - (1 if correction is None else correction)
    if freedom <= 0:
        raise UnsupportedError("has too few elements")
    return variance * (count / freedom)


def _root(powers: Term, degree: float) -> Term:
    """Of a sum of powers. PyTorch gives a gradient of 0 where that sum is 0."""
    positive = powers.select(powers, 1)
    return powers.select(
        positive.function("sqrt") if degree == 2 else positive ** (1 / degree), powers
    )


@rule(aten.var.dim, aten.var.correction)
def _var(
    call: Call, tensor: Tensor, dims: list[int] | None, correction: float | None, _: bool
) -> Value:
    return _variance(call, tensor, dims, correction).value


@rule(aten.std.dim, aten.std.correction)
def _std(
    call: Call, tensor: Tensor, dims: list[int] | None, correction: float | None, _: bool
) -> Value:
    return _root(_variance(call, tensor, dims, correction), 2).value


@rule(aten.linalg_vector_norm.default, aten.norm.ScalarOpt_dim)
def _norm(
    call: Call, tensor: Tensor, order: float | None, dims: list[int] | None, *_: object
) -> Value:
    x, reduced = _along(call, tensor, dims)
    if order is None or order == 2:
        return _root((x**2).reduce("sum", reduced), 2).value
    if order in (1, math.inf):
        return abs(x).reduce("sum" if order == 1 else "max", reduced).value
    if order < 1:
        raise UnsupportedError(f"has the order {order}, and only orders from 1 on are supported")
    return _root((abs(x) ** order).reduce("sum", reduced), order).value


@rule(aten.linalg_norm.default)
def _linalg_norm(
    call: Call, tensor: Tensor, order: float | None, dims: list[int] | None, *_: object
) -> Value:
    if order is not None and len(dims or tensor.layout.sizes) != 1:
        raise UnsupportedError("is the norm of a matrix, which is not supported")
    return _norm(call, tensor, order, dims)
