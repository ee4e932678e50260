"""Comparisons, and choices between elements. A tensor of booleans is a value of zeros and ones."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from graft.frontend.builder import Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.distance import ByDistance
from graft.frontend.formula import Term
from graft.frontend.rules.key_terms import summand
from graft.frontend.rules.masks import compare_distances

aten = torch.ops.aten


def _is_at_least(lhs: Term, rhs: Term) -> Term:
    # Equal infinities differ by NaN too, so each side is asked whether it is a number.
    are_numbers = lhs.select_unless_nan(rhs.select_unless_nan(1, 0), 0)
    return (rhs - lhs).select(0, are_numbers)


def _is_equal(lhs: Term, rhs: Term) -> Term:
    return (lhs - rhs).select(0, _is_at_least(lhs, rhs))


_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "gt": lambda lhs, rhs: (lhs - rhs).select(1, 0),
    "lt": lambda lhs, rhs: (rhs - lhs).select(1, 0),
    "ge": _is_at_least,
    "le": lambda lhs, rhs: _is_at_least(rhs, lhs),
    "eq": _is_equal,
    "ne": lambda lhs, rhs: 1 - _is_equal(lhs, rhs),
}


def compare(name: str, call: Call, lhs: Tensor, rhs: Tensor | float) -> Value | ByDistance:
    if mask := compare_distances(getattr(torch, name), call, lhs, rhs):
        return mask
    outcome = _COMPARISONS[name](Term.of(call, lhs), Term.of(call, rhs))
    return replace(outcome.value, is_learned=False)


for _name in _COMPARISONS:
    rule(getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(partial(compare, _name))

_CONNECTIVES: dict[str, Callable[[Term, Term], Term]] = {
    "and": lambda lhs, rhs: lhs.select(rhs, 0),
    "or": lambda lhs, rhs: lhs.select(1, rhs),
    "xor": lambda lhs, rhs: lhs.select(1 - rhs, rhs),
}


def _connect(name: str, call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    return _CONNECTIVES[name](Term.of(call, lhs), Term.of(call, rhs)).value


def _connect_truths(name: str, call: Call, *operands: Tensor) -> Value:
    """Its operands may be numbers."""
    truths = (_COMPARISONS["ne"](x := Term.of(call, it), x.number(0)) for it in operands)
    return _CONNECTIVES[name](*truths).value


for _name in _CONNECTIVES:
    _overloads = (
        getattr(aten, spelling).Tensor for spelling in (f"__{_name}__", f"bitwise_{_name}")
    )
    rule(*_overloads)(partial(_connect, _name))
    rule(getattr(aten, f"logical_{_name}").default)(partial(_connect_truths, _name))


@rule(aten.bitwise_not.default)
def _invert(call: Call, tensor: Tensor) -> Value:
    return (1 - Term.of(call, tensor)).value


@rule(aten.logical_not.default)
def _is_zero(call: Call, tensor: Tensor) -> Value | ByDistance:
    return compare("eq", call, tensor, 0)


@rule(aten.where.self, aten.where.ScalarSelf, aten.where.ScalarOther, aten.where.Scalar)
def _where(call: Call, condition: Tensor, chosen: Tensor | float, other: Tensor | float) -> Value:
    return Term.of(call, condition).select(summand(call, chosen), summand(call, other)).value


@rule(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(call: Call, tensor: Tensor, mask: Tensor, filler: Tensor | float) -> Value:
    return _where(call, mask, filler, tensor)


def _extremum(first: Term, second: Term, lead: Term) -> Value:
    """`first` where its `lead` is positive. Ties share the gradient, and NaN stays NaN."""
    return lead.select(first, (-lead).select(second, first * 0.5 + second * 0.5)).value


@rule(aten.maximum.default, aten.max.other, takes_scores=True)
def _maximum(call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    # A floor under scores only keeps the masked ones finite, so ties with it need no gradient.
    if call.layout.key_dim is not None and rhs.number is not None and math.isfinite(rhs.number):
        return Term.of(call, lhs).apply("clamp", lower=float(rhs.number)).value
    first, second = Term.of(call, lhs), Term.of(call, rhs)
    return _extremum(first, second, first - second)


@rule(aten.minimum.default, aten.min.other)
def _minimum(call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    first, second = Term.of(call, lhs), Term.of(call, rhs)
    return _extremum(first, second, second - first)
