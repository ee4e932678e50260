"""Refuses a `torch.autograd.Function`, whose backward a trace would drop without a word.

The exception is a smooth function of each element, whose backward is shown to be its derivative.
"""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from graft.frontend.errors import UnsupportedError

aten = torch.ops.aten

# Formulas of these have no kink and no branch, so two that agree at many points agree between them.
_SMOOTH_OPS = {
    *(aten.add, aten.sub, aten.rsub, aten.mul, aten.neg, aten.detach, aten.alias),
    *(aten.exp, aten.tanh, aten.erf, aten.sigmoid, aten.sin, aten.cos),
}


class RefusingOwnDerivatives(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Any:
        # Such a function's forward runs with gradients off, on inputs that still require them.
        if not torch.is_grad_enabled() and any(map(_requires_grad, tree_leaves((args, kwargs)))):
            running = {frame.f_code for frame, _ in traceback.walk_stack(None)}
            for own in _subclasses_of(torch.autograd.Function):
                if getattr(own.forward, "__code__", None) in running and not _is_plain(own):
                    raise UnsupportedError(
                        f"{own.__name__} has a backward of its own, which Graft cannot follow; "
                        "if that is the forward's derivative, call the forward's ops"
                    )
        return function(*args, **(kwargs or {}))


class _ListingOps(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ops: set[object] = set()

    def __torch_dispatch__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.ops.add(func.overloadpacket)
        return func(*args, **(kwargs or {}))


@cache
def _is_plain(own: type[torch.autograd.Function]) -> bool:
    if len(inspect.signature(own.forward).parameters) != 2:
        return False
    # The trace's modes belong to this thread, so another computes with real tensors.
    with ThreadPoolExecutor(1) as pool:
        trials = [pool.submit(_agrees_with_autograd, own, shape) for shape in ((1, 9, 400), (7, 3))]
        return all(trial.exception() is None and trial.result() for trial in trials)


def _agrees_with_autograd(own: Any, shape: tuple[int, ...]) -> bool:
    generator = torch.Generator().manual_seed(0)

    def draw(orders: int) -> torch.Tensor:
        signs, powers = torch.rand(2, *shape, generator=generator, dtype=torch.float64) * 2 - 1
        return torch.copysign(torch.pow(10, powers * orders), signs)

    x, gradient = draw(2).requires_grad_(), draw(8)
    with _ListingOps() as listing:
        (claimed,) = torch.autograd.grad(own.apply(x), x, gradient)
    (derived,) = torch.autograd.grad(
        own.forward(torch.autograd.function.FunctionCtx(), x), x, gradient
    )
    # Their constants may be written with only the digits of float32.
    agrees = torch.allclose(claimed / gradient, derived / gradient, rtol=1e-6, atol=1e-7)
    return agrees and listing.ops <= _SMOOTH_OPS


def _requires_grad(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _subclasses_of(base: type[torch.autograd.Function]) -> Iterator[type[torch.autograd.Function]]:
    for derived in base.__subclasses__():
        yield derived
        yield from _subclasses_of(derived)
