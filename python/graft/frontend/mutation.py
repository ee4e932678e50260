"""Ops that write in place. Through views, a write reaches tensors that no edge leads to."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from graft.frontend.errors import UnsupportedError

aten = torch.ops.aten

# Translates an op, given an example of its result, its arguments and its keywords.
Apply = Callable[[Any, Any, Any, Any], Any]

# For each view, the op that gives the whole tensor with that part replaced.
_SCATTERS: dict[Any, Any] = {
    aten.slice.Tensor: aten.slice_scatter.default,
    aten.select.int: aten.select_scatter.default,
}
_CANNOT_FOLLOW = (
    "writes in place to a tensor that is also used elsewhere, "
    "and is neither a computed tensor nor a slice of one"
)


def needed_nodes(module: GraphModule, outputs: list[Node]) -> list[Node]:
    """Leaves out assertions, and what only they, an unbuilt mask or another output would use."""
    needed = set(outputs)
    # The memory that the rest of the graph, or the caller, goes on to read.
    observed = _memory_of(*outputs, *module.graph.find_nodes(op="placeholder"))
    for node in reversed(module.graph.nodes):
        writes = mutates(node) and _memory_of(*node.all_input_nodes) & observed
        if node in needed or writes or _has_region_that_mutates(node, module):
            needed |= {node, *node.all_input_nodes}
            observed |= _memory_of(*node.all_input_nodes)
    return [node for node in module.graph.nodes if node in needed]


def functional_form(node: Node) -> Any:
    """The op of `node`, or for one such as `add_` the op that writes to new memory instead."""
    op: Any = node.target
    if not mutates(node):
        return op
    name = op.overloadpacket.__name__
    packet = getattr(aten, name.removesuffix("_"), None)
    if not name.endswith("_") or not hasattr(packet, op._overloadname):
        raise UnsupportedError("is not supported")
    return getattr(packet, op._overloadname)


def spread_write(node: Node, needed: list[Node], results: dict[Node, Any], apply: Apply) -> None:
    """If `node` wrote in place, updates the `results` of earlier nodes that are read again."""
    # Export puts a `detach_`, which changes no value, after each `torch.tensor(...)`.
    writes = mutates(node) and node.target is not aten.detach_.default
    stale = _stale_nodes(node, needed) if writes else []
    if not stale:
        return
    base, *views = stale
    if _changes_a_view(node) or base.op == "placeholder" or not all(map(_is_view, views)):
        raise UnsupportedError(_CANNOT_FOLLOW)

    written, part = results[node], node
    while part is not base:
        whole = part.all_input_nodes[0]
        if part.target in _SCATTERS:
            settings, _ = map_arg((part.args[1:], {}), results.__getitem__)
            operands = (results[whole], written, *settings)
            written = apply(_SCATTERS[part.target], whole.meta["val"], operands, {})
        elif not mutates(part) and part.target is not aten.alias.default:
            raise UnsupportedError(_CANNOT_FOLLOW)
        part = whole

    results[base] = written
    for view in views:
        args, kwargs = map_arg((view.args, view.kwargs), results.__getitem__)
        is_same = mutates(view)
        results[view] = args[0] if is_same else apply(view.target, view.meta["val"], args, kwargs)


def _stale_nodes(write: Node, needed: list[Node]) -> list[Node]:
    """The nodes in its memory that are read after it, and those that they are views of."""
    memory = _memory_of(write)
    place = needed.index(write)
    readers = {*needed[place + 1 :], write.graph.output_node()}
    stale = []
    for earlier in reversed(needed[:place]):
        is_read = earlier.op == "placeholder" or not readers.isdisjoint(earlier.users)
        if is_read and _memory_of(earlier) & memory:
            stale.append(earlier)
            readers.add(earlier)
    return stale[::-1]


def _is_view(node: Node) -> bool:
    """Of a node in another's memory: whether applying its op again follows a write."""
    is_op = isinstance(node.target, torch._ops.OpOverload) and not _changes_a_view(node)
    return is_op or node.target is operator.getitem


def _changes_a_view(node: Node) -> bool:
    return torch.Tag.inplace_view in getattr(node.target, "tags", ())


def _memory_of(*nodes: Node) -> set[int]:
    examples = tree_leaves([node.meta.get("val") for node in nodes])
    return {each.untyped_storage()._cdata for each in examples if isinstance(each, torch.Tensor)}


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _has_region_that_mutates(node: Node, module: GraphModule) -> bool:
    regions = [getattr(module, str(n.target)) for n in node.all_input_nodes if n.op == "get_attr"]
    return any(
        mutates(inner) or _has_region_that_mutates(inner, region)
        for region in regions
        for inner in region.graph.nodes
    )
