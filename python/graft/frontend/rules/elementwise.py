"""Ops that treat each element alone."""

import math
from dataclasses import replace
from functools import partial

import torch

from graft.frontend.builder import ROWS, Value
from graft.frontend.call import Call, Choices, Symbolic, Tensor, rule
from graft.frontend.distance import ByDistance
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.rules.comparisons import compare
from graft.frontend.rules.key_terms import summand
from graft.frontend.rules.masks import combine_distances
from graft.frontend.rules.rows import combine_positions

aten = torch.ops.aten

_FUNCTIONS = (
    *("neg", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf"),
    *("log1p", "expm1", "sigmoid", "relu", "silu", "floor"),
)


def binary(
    mnemonic: str, call: Call, lhs: Tensor | float, rhs: Tensor | float, alpha: float = 1
) -> Value:
    if alpha != 1:
        raise UnsupportedError("has an alpha other than 1")
    term_of = summand if mnemonic in ("add", "sub") else Term.of
    terms = [term_of(call, lhs), term_of(call, rhs)]
    if call.dtype != torch.bfloat16:
        return terms[0].apply(mnemonic, terms[1]).value
    rounded = call.builder.round_to_bfloat16
    first, second = (Term(call.builder, rounded(term.value)) for term in terms)
    return rounded(first.apply(mnemonic, second).value)


def _arithmetic(
    mnemonic: str, call: Call, lhs: Tensor, rhs: Tensor | float, alpha: float = 1
) -> Value | Symbolic:
    if call.dtype == torch.bool and mnemonic != "mul":
        raise UnsupportedError("adds booleans; use `|`")
    combine = combine_positions if call.layout.key_dim is None else partial(combine_distances, call)
    symbolic = combine(mnemonic, lhs, rhs) if alpha == 1 else None
    return symbolic or binary(mnemonic, call, lhs, rhs, alpha)


def _unary(function: str, call: Call, tensor: Tensor) -> Value:
    value = call.float_value(tensor)
    return call.builder.op(f"unary {function}", [value], value.shape)


for _name in ("add", "sub", "mul", "div"):
    rule(getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(partial(_arithmetic, _name))
for _name in _FUNCTIONS:
    rule(getattr(aten, _name).default)(partial(_unary, _name))


@rule(aten.rsub.Scalar)
def _subtract_from(call: Call, tensor: Tensor, other: float, alpha: float) -> Value:
    return binary("sub", call, other, tensor, alpha)


@rule(aten.reciprocal.default)
def _reciprocal(call: Call, tensor: Tensor) -> Value:
    return binary("div", call, 1.0, tensor)


@rule(aten.gelu.default)
def _gelu(call: Call, tensor: Tensor, approximate: str) -> Value:
    return _unary("gelu_tanh" if approximate == "tanh" else "gelu", call, tensor)


@rule(aten.pow.Tensor_Scalar, aten.square.default)
def _power(call: Call, tensor: Tensor, exponent: float = 2) -> Value:
    value = call.float_value(tensor)
    return call.builder.op("pow", [value], value.shape, exponent=float(exponent))


@rule(aten.clamp.default, aten.clip.default, aten.hardtanh.default)
def _clamp(call: Call, tensor: Tensor, lower: float | None, upper: float | None) -> Value:
    value = call.float_value(tensor)
    bounds = {
        name: float(bound)
        for name, bound, no_limit in (("lower", lower, -math.inf), ("upper", upper, math.inf))
        if bound not in (None, no_limit)
    }
    return call.builder.op("clamp", [value], value.shape, **bounds)


@rule(aten.clamp_min.default)
def _clamp_below(call: Call, tensor: Tensor, lower: float) -> Value:
    return _clamp(call, tensor, lower, None)


@rule(aten.clamp_max.default)
def _clamp_above(call: Call, tensor: Tensor, upper: float) -> Value:
    return _clamp(call, tensor, None, upper)


@rule(aten.to.dtype, aten.to.device, aten.to.dtype_layout, aten._to_copy.default)
@rule(aten.type_as.default, takes_scores=True)
def _convert(call: Call, tensor: Tensor, *_: object) -> Value | Symbolic:
    if isinstance(tensor.source, ByDistance | Choices):
        return replace(tensor.source, values=tensor.source.values.to(call.dtype))
    if call.dtype == torch.bool:
        return compare("ne", call, tensor, 0)
    if isinstance(tensor.source, Symbolic):
        return tensor.source
    if call.dtype.is_floating_point:
        return call.float_value(tensor)
    value = call.value(tensor)
    if value.element == "f32":
        raise UnsupportedError("converts to integers")
    return value


@rule(aten.detach.default)
def _detach(call: Call, tensor: Tensor) -> Value:
    value = call.value(tensor)
    if value.is_learned:
        raise UnsupportedError("stops a gradient")
    return value


@rule(aten.dropout.default, takes_scores=True)
def dropout(call: Call, tensor: Tensor, probability: float, train: bool) -> Value:
    value = call.float_value(tensor)
    if not train or probability == 0:
        return value
    if call.layout.token_dim is None:
        raise UnsupportedError("drops elements of a weight")
    return call.builder.op(
        "dropout",
        [value, ROWS],
        value.shape,
        probability=dropout_probability(probability),
        site=call.builder.next_site(),
    )


def dropout_probability(probability: float) -> float:
    if not 0 <= probability < 1:
        raise UnsupportedError(f"has a dropout probability of {probability}, outside [0, 1)")
    return float(probability)
