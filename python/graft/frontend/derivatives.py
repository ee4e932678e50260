"""Refuses a `torch.autograd.Function`, whose backward a trace would drop without a word."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from graft.frontend.errors import UnsupportedError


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
                if getattr(own.forward, "__code__", None) in running:
                    raise UnsupportedError(
                        f"{own.__name__} has a backward of its own, which Graft cannot follow; "
                        "if that is the forward's derivative, call the forward's ops"
                    )
        return function(*args, **(kwargs or {}))


def _requires_grad(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _subclasses_of(base: type[torch.autograd.Function]) -> Iterator[type[torch.autograd.Function]]:
    for derived in base.__subclasses__():
        yield derived
        yield from _subclasses_of(derived)
