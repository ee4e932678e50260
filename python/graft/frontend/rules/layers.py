"""Matmuls, lookups and norms."""

import math
import re

import torch

from graft.frontend.builder import Operand, Value
from graft.frontend.call import Call, Choices, Positions, Tensor, rule
from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.rules.choices import look_up_chosen
from graft.frontend.rules.contractions import contract, contract_as_matmul, involves_scores
from graft.frontend.rules.elementwise import binary
from graft.frontend.rules.key_terms import summand
from graft.frontend.rules.rows import look_up_positions

aten = torch.ops.aten


def _features(call: Call, tensor: Tensor, weight: Tensor) -> Value:
    """The left operand of a product with a weight."""
    if tensor.layout.sizes[-1] == TOKENS or weight.layout.token_dim is not None:
        raise MixesTokensError
    features = (TOKENS, tensor.layout.sizes[-1])
    if math.prod(tensor.layout.sizes) != math.prod(features) or len(weight.layout.sizes) != 2:
        raise UnsupportedError("is not a product of [tokens, features] with a matrix")
    return call.builder.reshape(call.float_value(tensor), features)


@rule(aten.linear.default)
def _linear(call: Call, tensor: Tensor, weight: Tensor, bias: Tensor | None) -> Value:
    return call.builder.op(
        "linear",
        [
            _features(call, tensor, weight),
            call.float_value(weight),
            ("bias", call.optional_value(bias)),
        ],
        (TOKENS, weight.layout.sizes[0]),
        module=call.owning_module(weight),
    )


@rule(aten.matmul.default, aten.mm.default, aten.bmm.default, takes_scores=True)
def _matmul(call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    if involves_scores(call, lhs, rhs):
        return contract_as_matmul(call, lhs, rhs)
    # Rotary angles may be written as an outer product.
    if len(lhs.layout.sizes) > 1 and len(rhs.layout.sizes) > 1 and lhs.layout.sizes[-1] == 1:
        return binary("mul", call, lhs, rhs)
    operands = [_features(call, lhs, rhs), call.float_value(rhs)]
    shape = (TOKENS, rhs.layout.sizes[1])
    # `x @ self.weight.T` is a linear written out.
    if isinstance(rhs.source, Value) and rhs.source.transpose_of:
        rhs = Tensor(rhs.layout, rhs.source.transpose_of)
    return call.builder.op("matmul", operands, shape, module=call.owning_module(rhs))


@rule(aten.outer.default)
def _outer(call: Call, lhs: Tensor, rhs: Tensor) -> Value:
    column = Layout((*lhs.layout.sizes, 1))
    value = call.builder.reshape(call.float_value(lhs), column.shape)
    return binary("mul", call, Tensor(column, value), rhs)


@rule(aten.einsum.default, takes_scores=True)
def _einsum(call: Call, equation: str, operands: list[Tensor], _: object) -> Value:
    if involves_scores(call, *operands):
        return contract(equation, call, operands)
    if not re.fullmatch(r"(\w),(?!\1)(\w)->\1\2", equation.replace(" ", "")):
        raise UnsupportedError(
            f"is supported only in attention and as an outer product, not as {equation!r}"
        )
    return _outer(call, *operands)


@rule(aten.addmm.default, aten.baddbmm.default, takes_scores=True)
def _add_product(
    call: Call, bias: Tensor, tensor: Tensor, weight: Tensor, beta: float, alpha: float
) -> Value:
    value = call.builder.reshape(_matmul(call, tensor, weight), call.layout.shape)
    product = Term(call.builder, value) * alpha
    # PyTorch then does not read the addend, which may be uninitialized.
    return (product if beta == 0 else product + summand(call, bias) * beta).value


@rule(aten.embedding.default)
def _embedding(
    call: Call, table: Tensor, indices: Tensor, padding_index: int, scale_gradient: bool, _: bool
) -> Value:
    if table.layout.token_dim is not None:
        raise MixesTokensError
    if not indices.layout.is_one_per_token:
        raise UnsupportedError("looks up something other than one index a token")
    if scale_gradient:
        raise UnsupportedError("scales gradients by frequency")
    matrix, module = call.float_value(table), call.owning_module(table)
    if isinstance(indices.source, Positions) and indices.layout.is_one_per_token:
        return look_up_positions(call, matrix, indices.source, padding_index, module)
    ids = call.value(indices)
    if ids.element != "i32":
        raise UnsupportedError("looks up by a mask")
    return call.builder.op(
        "embedding",
        [matrix, ids],
        (TOKENS, matrix.shape[1]),
        padding_index=padding_index if padding_index >= 0 else None,
        module=module,
    )


@rule(aten.index.Tensor)
def _index(call: Call, table: Tensor, indices: list[Tensor | None]) -> Value:
    index = indices[0] if len(indices) == 1 else None
    is_vector = len(table.layout.sizes) == 1 and table.layout.token_dim is None
    if index is not None and is_vector and isinstance(index.source, Choices):
        return look_up_chosen(call, table, index)
    if index is None or len(table.layout.sizes) != 2:
        raise UnsupportedError("is supported only as a lookup of a matrix's rows")
    return _embedding(call, table, index, -1, False, False)


@rule(aten.index_select.default)
def _index_select(call: Call, table: Tensor, dim: int, indices: Tensor) -> Value:
    is_first = dim in (0, -len(table.layout.sizes))
    return _index(call, table, [indices] if is_first else [None, indices])


def _normalized(call: Call, tensor: Tensor, normalized_shape: list[int]) -> Value:
    if TOKENS in tensor.layout.sizes[-len(normalized_shape) :]:
        raise MixesTokensError
    if len(normalized_shape) != 1 or tensor.layout.token_dim is None:
        raise UnsupportedError("normalizes something other than the last dim of an activation")
    return call.float_value(tensor)


@rule(aten.layer_norm.default)
def _layer_norm(
    call: Call,
    tensor: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    *_: object,
) -> Value:
    operands: list[Operand] = [
        _normalized(call, tensor, normalized_shape),
        ("weight", call.optional_value(weight)),
        ("bias", call.optional_value(bias)),
    ]
    return call.builder.op("layer_norm", operands, call.layout.shape, epsilon=float(epsilon))


@rule(aten.rms_norm.default)
def _rms_norm(
    call: Call,
    tensor: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None,
    epsilon: float | None,
) -> Value:
    operands: list[Operand] = [
        _normalized(call, tensor, normalized_shape),
        ("weight", call.optional_value(weight)),
    ]
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    return call.builder.op("rms_norm", operands, call.layout.shape, epsilon=float(epsilon))
