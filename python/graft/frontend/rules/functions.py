"""Elementwise functions that are written as several ops. Their slopes at kinks are PyTorch's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from graft.frontend.builder import Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.formula import Term

aten = torch.ops.aten

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _softplus(x: Term, beta: float = 1, threshold: float = 20) -> Term:
    scaled = x * beta
    return (scaled - threshold).select(x, scaled.function("softplus") / beta)


def _elu(x: Term, alpha: float, scale: float, input_scale: float) -> Term:
    return x.select(x, (x.select(0, x) * input_scale).function("expm1") * alpha) * scale


def _hardsigmoid(x: Term) -> Term:
    return (x + 3).clamp(0, 6) / 6


_FORMULAS: dict[Any, Callable[..., Term]] = {
    aten.abs: abs,
    aten.sign: lambda x: x.select(1, (-x).select(-1, 0)),
    aten.ceil: lambda x: -(-x).function("floor"),
    aten.leaky_relu: lambda x, slope: x.select(x, x * slope),
    aten.elu: _elu,
    aten.selu: lambda x: _elu(x, _SELU_ALPHA, _SELU_SCALE, 1),
    aten.celu: lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    aten.softplus: _softplus,
    aten.log_sigmoid: lambda x: -_softplus(-x),
    aten.mish: lambda x: x * _softplus(x).function("tanh"),
    aten.relu6: lambda x: x.clamp(0, 6),
    aten.hardsigmoid: _hardsigmoid,
    aten.hardswish: lambda x: x * _hardsigmoid(x),
}


def _evaluate(formula: Callable[..., Term], call: Call, tensor: Tensor, *settings: float) -> Value:
    return formula(Term.whole(call, tensor), *settings).value


for _op, _formula in _FORMULAS.items():
    rule(_op.default)(partial(_evaluate, _formula))
