"""Ops along the token dim that keep their meaning when rows are packed, and the loss."""

import math
from functools import partial

import torch

from graft.frontend.builder import LABELS, POSITIONS, TOKEN_IDS, Value
from graft.frontend.call import (
    LENGTH,
    Call,
    Choices,
    HalfSlicedMask,
    Labels,
    Loss,
    Positions,
    Symbolic,
    Tensor,
    rule,
)
from graft.frontend.distance import ByDistance
from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.layout import TOKENS
from graft.frontend.rules.choices import gather_chosen

aten = torch.ops.aten

_MEAN = 1


@rule(aten.arange.default, takes_length=True)
def _count(call: Call, *_: object) -> Positions:
    return _count_from(call, 0)


@rule(aten.arange.start, takes_length=True)
def _count_from(call: Call, start: object, *_: object) -> Positions:
    return _count_in_steps(call, start, LENGTH, 1)


@rule(aten.arange.start_step, takes_length=True)
def _count_in_steps(call: Call, start: object, _end: object, step: object, *_: object) -> Positions:
    if not (isinstance(start, int) and isinstance(step, int) and call.layout.is_one_per_token):
        raise UnsupportedError("depends on the length of the row")
    return Positions(step, start)


@rule(aten.cumsum.default)
def _cumulative_sum(call: Call, tensor: Tensor, dim: int, _: object) -> Positions:
    """Some models count positions by adding up a mask of ones."""
    if tensor.layout.sizes[dim] != TOKENS:
        raise UnsupportedError("is not supported")
    if not isinstance(tensor.source, Positions) or tensor.source.step != 0:
        raise MixesTokensError
    return Positions(tensor.source.start, tensor.source.start)


@rule(aten.gather.default)
def _gather(call: Call, table: Tensor, dim: int, indices: Tensor, _: bool) -> Value | Positions:
    if isinstance(indices.source, Choices):
        return gather_chosen(call, table, dim, indices)
    # BERT and its kin take each position's token type from a constant.
    values, positions = table.source, indices.source
    if not (
        isinstance(values, torch.Tensor)
        and not (values.is_meta or values.is_floating_point())
        and len(values.unique()) == 1
        and isinstance(positions, Positions)
        and positions.step == 1
    ):
        raise UnsupportedError(
            "is supported only by the indices of `topk`, or by position on a constant of equal "
            "integers"
        )
    call.builder.limit_positions(values.shape[dim] - positions.start)
    return Positions(step=0, start=int(values.max()))


def combine_positions(mnemonic: str, *operands: Tensor | float) -> Positions | None:
    """The result of arithmetic on positions and whole numbers, if it is of the same form."""
    lhs, rhs = map(_as_positions, operands)
    if lhs is None or rhs is None:
        return None
    if mnemonic in ("add", "sub"):
        sign = 1 if mnemonic == "add" else -1
        return Positions(lhs.step + sign * rhs.step, lhs.start + sign * rhs.start)
    if mnemonic == "mul" and 0 in (lhs.step, rhs.step):
        return Positions(lhs.step * rhs.start + rhs.step * lhs.start, lhs.start * rhs.start)
    return None


def _as_positions(operand: Tensor | float) -> Positions | None:
    if isinstance(operand, Tensor):
        return operand.source if isinstance(operand.source, Positions) else None
    return Positions(step=0, start=operand) if isinstance(operand, int) else None


def slice_tokens(
    call: Call, tensor: Tensor, dim: int, start: int
) -> Value | Symbolic | HalfSlicedMask:
    """A slice whose length is the row's, or one less."""
    if tensor.layout.token_dim is None:
        return _rows_by_position(call, tensor, dim, start)
    # No token sees the last one of its row, and that has no label, so it may as well stay.
    if start == 0:
        return call.unchanged(tensor)
    is_token_ids = isinstance(tensor.source, Value) and tensor.source == TOKEN_IDS
    if start == 1 and (is_token_ids or isinstance(tensor.source, Labels)):
        return Labels()
    raise MixesTokensError


def _rows_by_position(
    call: Call, table: Tensor, dim: int, start: int
) -> Value | Positions | HalfSlicedMask:
    """`table[start : start + length]`."""
    sizes = table.layout.sizes
    dim %= len(sizes)
    values = table.source
    if isinstance(values, torch.Tensor) and start >= 0:
        if steps := ByDistance.of_table(values):
            return HalfSlicedMask(steps, start, partial(_look_up_rows, call, table, dim, start))
        if values.numel() == sizes[dim] and values.flatten().tolist() == list(range(sizes[dim])):
            call.builder.limit_positions(sizes[dim] - start)
            return Positions(start=start)
    return _look_up_rows(call, table, dim, start)


def _look_up_rows(call: Call, table: Tensor, dim: int, start: int) -> Value:
    sizes = table.layout.sizes
    if start < 0 or math.prod(sizes[:dim]) != 1:
        raise UnsupportedError("depends on the length of the row")
    shape = (sizes[dim], math.prod(sizes[dim + 1 :]))
    matrix = call.builder.reshape(call.float_value(table), shape)
    return look_up_positions(call, matrix, Positions(start=start))


def look_up_positions(
    call: Call,
    table: Value,
    positions: Positions,
    padding_index: int = -1,
    module: str | None = None,
) -> Value:
    entries, features = table.shape
    start = positions.start
    if positions.step == 0 and 0 <= start < entries and start != padding_index:
        row = call.builder.op("slice", [table], (1, features), dim=0, start=start)
        return call.builder.op("broadcast", [row], (TOKENS, features))
    if positions.step != 1 or not 0 <= start < entries:
        raise UnsupportedError("looks up something other than a token or its position")
    call.builder.limit_positions(entries - start)
    if start > 0:
        table = call.builder.op("slice", [table], (entries - start, features), dim=0, start=start)
    return call.builder.op(
        "embedding",
        [table, POSITIONS],
        (TOKENS, features),
        padding_index=padding_index - start if padding_index >= start else None,
        module=None if start else module,
    )


@rule(aten.cross_entropy_loss.default)
def _cross_entropy(
    call: Call,
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    label_smoothing: float,
) -> Loss:
    sizes = logits.layout.sizes
    if len(sizes) < 2 or logits.layout.shape != (TOKENS, sizes[1]):
        raise UnsupportedError("takes something other than a vector of logits for each token")
    if not isinstance(target.source, Labels):
        raise UnsupportedError("has a target other than the labels or the next tokens")
    if weight is not None:
        raise UnsupportedError("has a `weight` for each class")
    if reduction != _MEAN:
        raise UnsupportedError("has a `reduction` other than the mean, which a step's loss is")
    if ignore_index >= 0:
        raise UnsupportedError(f"has an `ignore_index` of {ignore_index}; label such tokens -100")
    if label_smoothing:
        raise UnsupportedError("has `label_smoothing`; give that as an option of training")
    loss = call.builder.op("cross_entropy", [call.float_value(logits), LABELS], ())
    return Loss(loss, classes=sizes[1])
