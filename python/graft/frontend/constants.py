"""Evaluates what depends on neither the row nor a weight, such as rotary frequencies."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from graft.frontend.call import LENGTH, Tensor
from graft.frontend.layout import Layout


def fold(op: Any, args: Any, kwargs: Any) -> Tensor | list[Tensor] | None:
    """The results of the call, or None unless they are the same in every step."""
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return None
    if torch.Tag.nondeterministic_seeded in op.tags or "empty" in op.name():
        return None
    if not all(map(is_known, tree_leaves((args, kwargs)))):
        return None
    outcome = op(*tree_map(on_the_host, args), **tree_map(on_the_host, kwargs))
    if isinstance(outcome, torch.Tensor):
        return _constant(outcome)
    return list(map(_constant, outcome)) if isinstance(outcome, list | tuple) else None


def is_known(argument: object) -> bool:
    if isinstance(argument, Tensor):
        return isinstance(argument.source, torch.Tensor) and not argument.source.is_meta
    return argument is not LENGTH


def on_the_host(argument: object) -> object:
    if isinstance(argument, Tensor) and isinstance(argument.source, torch.Tensor):
        return argument.source.detach().cpu()
    return torch.device("cpu") if isinstance(argument, torch.device) else argument


def _constant(values: torch.Tensor) -> Tensor:
    return Tensor(Layout.of(values), values if values.numel() else None)
