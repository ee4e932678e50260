"""A new tensor that is filled slice by slice, as latent attention's keys are, is a `cat`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from graft.frontend.lengths import are_alike
from graft.frontend.mutation import mutates

aten = torch.ops.aten

_UNINITIALIZED = (aten.new_empty.default, aten.empty.memory_format, aten.empty_like.default)


@dataclass(frozen=True)
class _Fill:
    """`tensor[..., start:end].copy_(source)`"""

    dim: int
    start: int
    end: int
    part: Node
    copy: Node


def join_filled_tensors(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.target in _UNINITIALIZED:
            _join(node)


def _join(tensor: Node) -> None:
    fills = sorted(filter(None, map(_as_fill, tensor.users)), key=lambda fill: fill.start)
    if len({fill.dim for fill in fills}) != 1:
        return
    dim = fills[0].dim
    edges = [0, *(fill.end for fill in fills)]
    if edges != [*(fill.start for fill in fills), tensor.meta["val"].shape[dim]]:
        return
    last = max(fill.copy for fill in fills)
    steps = [node for fill in fills for node in (fill.copy, fill.part)]
    node = tensor.next
    while node is not last:
        if node not in steps and (mutates(node) or tensor in node.all_input_nodes):
            return
        node = node.next

    graph = tensor.graph
    with graph.inserting_after(last):
        joined = graph.call_function(aten.cat.default, ([fill.copy.args[1] for fill in fills], dim))
    joined.meta = dict(tensor.meta)
    for step in steps:
        graph.erase_node(step)
    tensor.replace_all_uses_with(joined)
    graph.erase_node(tensor)


def _as_fill(part: Node) -> _Fill | None:
    if part.target is not aten.slice.Tensor or len(part.args) != 4 or len(part.users) != 1:
        return None
    (copy,) = part.users
    if copy.target is not aten.copy_.default or copy.args[0] is not part or copy.users:
        return None
    arguments: Any = part.args
    tensor, dim, start, end = arguments
    shape = tensor.meta["val"].shape
    if not all(isinstance(it, int | None) for it in (shape[dim], start, end)):
        return None
    if not all(are_alike(part, it) for it in copy.all_input_nodes):
        return None
    start, end, _ = slice(start, end).indices(shape[dim])
    return _Fill(dim % len(shape), start, end, part, copy)
