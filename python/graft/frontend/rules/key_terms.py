"""Terms of attention's scores that follow from the key's position and the head, as ALiBi's do."""

import math

import torch

from graft.frontend.builder import POSITIONS, ROWS, Value
from graft.frontend.call import Call, Positions, Ramp, Tensor
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.layout import KEYS, TOKENS

aten = torch.ops.aten

_RESHAPES = (aten.view.default, aten.reshape.default, aten.unsqueeze.default)


def summand(call: Call, operand: Tensor | float) -> Term:
    """As `Term.of`, for an operand that may be added to scores."""
    if not isinstance(operand, Tensor) or not operand.layout.lies_along_keys_of(call.layout):
        return Term.of(call, operand)
    builder = call.builder
    flat = (TOKENS, -math.prod(operand.layout.sizes))
    if isinstance(operand.source, Ramp):
        positions = builder.reshape(builder.op("cast", [POSITIONS], (TOKENS,)), (TOKENS, 1))
        value = builder.op("mul", [positions, builder.constant(operand.source.slopes)], flat)
    else:
        value = builder.reshape(call.float_value(operand), flat)
    if not value.is_positional:
        # It refuses such an operand.
        return Term.of(call, operand)
    term = builder.op("by_key", [value, ROWS], (*flat, KEYS))
    heads = operand.layout.sizes_within(call.layout)[1:-1]
    return Term(builder, builder.reshape(term, (TOKENS, *heads, KEYS)))


def last_rows(call: Call, table: Tensor, dim: int) -> Ramp:
    """`table[-length:]`. If the table rises evenly, the length only adds a number to them all."""
    values = table.source
    if isinstance(values, torch.Tensor) and values.is_floating_point() and not values.is_meta:
        rows = values.movedim(dim, 0).reshape(values.shape[dim], -1).double()
        slopes = (rows[-1] - rows[0]) / (len(rows) - 1)
        line = rows[0] + slopes * torch.arange(len(rows))[:, None]
        # The table has been rounded.
        if ((rows - line).abs() <= rows.abs().amax(0) * 2**-22).all():
            call.builder.limit_positions(len(rows))
            return Ramp(tuple(slopes.tolist()))
    raise UnsupportedError("depends on the length of the row")


def is_rounded_term(op: object, dtype: torch.dtype, operands: list[Tensor]) -> bool:
    """Whether it scales positions in bfloat16. The rounding is then part of the model."""
    return (
        dtype == torch.bfloat16
        and (op in _RESHAPES or (op is aten.mul.Tensor and len(operands) == 2))
        and all(it.layout.sizes and _is_positional(it.source) for it in operands)
    )


def _is_positional(source: object) -> bool:
    if isinstance(source, Value):
        return source.is_positional
    return isinstance(source, Positions | torch.Tensor)
