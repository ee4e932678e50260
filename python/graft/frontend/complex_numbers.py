"""Turns the ops on complex numbers that rotary embeddings use into ops on their two parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from graft.frontend.call import Complex, Tensor
from graft.frontend.errors import UnsupportedError
from graft.frontend.layout import Layout
from graft.frontend.mutation import Apply

aten = torch.ops.aten

# These treat both parts of their first operand alike.
_MOVES = {
    *(aten.alias, aten.clone, aten.contiguous, aten.view, aten.reshape, aten.flatten),
    *(aten.unsqueeze, aten.squeeze, aten.transpose, aten.permute, aten.expand),
    *(aten.slice, aten.select, aten.index),
}


def split_complex(apply: Apply, op: Any, example: Any, args: Any, kwargs: Any) -> Tensor | None:
    """The result of the call, or None unless it takes or gives complex numbers."""
    if not isinstance(example, torch.Tensor) or not isinstance(op, torch._ops.OpOverload):
        return None
    if not example.is_complex() and not any(map(_is_complex, tree_leaves(args))):
        return None
    if example.dtype not in (torch.complex64, torch.float32):
        raise UnsupportedError(f"gives {example.dtype}, where Graft expects complex64")
    if op is aten.view_as_real.default:
        stacked: Tensor = apply(aten.stack.default, example, (list(_parts(args[0])), -1), {})
        return stacked
    if not example.is_complex():
        raise UnsupportedError("is not supported on complex numbers")

    real_example = example.real
    parts = _compute(lambda op, *args: apply(op, real_example, args, {}), op, *args)
    return Tensor(Layout.of(example), Complex(*parts))


def _compute(real: Callable[..., Tensor], op: Any, first: Tensor, *others: Any) -> list[Tensor]:
    """`real` applies an op whose result is as large as the complex one."""
    times = aten.mul.Tensor
    if op is aten.view_as_complex.default:
        return [real(aten.select.int, first, -1, index) for index in (0, 1)]
    if op is aten.polar.default:
        if others[0].layout != first.layout:
            raise UnsupportedError("takes lengths and angles of different shapes")
        return [real(times, real(it.default, *others), first) for it in (aten.cos, aten.sin)]
    if op is times and not _is_complex(first):
        first, others = others[0], (first,)
    if not _is_complex(first):
        raise UnsupportedError("is not supported on complex numbers")
    a, b = _parts(first)
    if op.overloadpacket is aten.to:
        return [a, b]
    if op is times and _is_complex(others[0]):
        c, d = _parts(others[0])
        return [
            real(aten.sub.Tensor, real(times, a, c), real(times, b, d)),
            real(aten.add.Tensor, real(times, a, d), real(times, b, c)),
        ]
    if (op is times and not isinstance(others[0], complex)) or op.overloadpacket in _MOVES:
        return [real(op, part, *others) for part in (a, b)]
    raise UnsupportedError("is not supported on complex numbers")


def _is_complex(argument: object) -> bool:
    source = getattr(argument, "source", None)
    return isinstance(source, Complex) or (isinstance(source, torch.Tensor) and source.is_complex())


def _parts(tensor: Tensor) -> tuple[Tensor, Tensor]:
    source = tensor.source
    if isinstance(source, torch.Tensor):
        return Tensor(tensor.layout, source.real), Tensor(tensor.layout, source.imag)
    assert isinstance(source, Complex)
    return source.real, source.imaginary
