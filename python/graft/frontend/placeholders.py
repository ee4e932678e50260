"""The tokens that stand for an image or a sound, which a wrapper may pick out of its input.

Rows with those are refused, so every mask of them is false, and what it would replace stays. So are
rows with padding, if the model leaves that out as it counts positions.
"""

import re
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from graft.frontend.lengths import are_alike

aten = torch.ops.aten

_FIELD = re.compile(r"(image|video|audio)_token_(id|index)")
_PADDING = "pad_token_id"
_COPIES = (aten.clone, aten.alias, aten.to, aten.contiguous)
_VIEWS = (aten.unsqueeze, aten.expand, aten.expand_as, aten.view, aten.reshape)
_UNIONS = (aten.__or__, aten.logical_or, aten.bitwise_or)


def assume_no_placeholders(program: ExportedProgram, config: Any) -> dict[int, str]:
    """Rewrites the graph. Returns the tokens that it now takes to be absent, and their fields."""
    fields = {
        value: name
        for name, value in sorted(vars(config).items())
        if _FIELD.fullmatch(name) and isinstance(value, int)
    }
    graph = program.graph
    (ids,) = (it for it in graph.nodes if it.name == program.graph_signature.user_inputs[0])
    absent: dict[int, str] = {}
    same_as_ids, false = {ids}, set[Node]()
    for node in list(graph.nodes):
        op = getattr(node.target, "overloadpacket", None)
        inputs = node.all_input_nodes
        if op is None or not inputs:
            continue
        if op in _COPIES and inputs[0] in same_as_ids and are_alike(node, ids):
            same_as_ids.add(node)
        elif op is aten.eq and inputs[0] in same_as_ids and node.args[1] in fields:
            absent[node.args[1]] = fields[node.args[1]]
            false.add(node)
        elif op is aten.ne and inputs[0] in same_as_ids and _counts_positions(node, config):
            absent[node.args[1]] = _PADDING
            node.target, node.args = aten.ones_like.default, (inputs[0],)
        elif (op in (*_COPIES, *_VIEWS) and inputs[0] in false and _is_mask(node)) or (
            op in _UNIONS and len(inputs) == len(node.args) and false.issuperset(inputs)
        ):
            false.add(node)
        elif (kept := _left_as_it_was(op, node, false)) and are_alike(node, kept):
            node.replace_all_uses_with(kept)
            graph.erase_node(node)
    return absent


def _counts_positions(mask: Node, config: Any) -> bool:
    """Whether it tells tokens from padding, and is added up."""

    def is_added_up(node: Node) -> bool:
        ops = {user: getattr(user.target, "overloadpacket", None) for user in node.users}
        return any(
            op is aten.cumsum or (op in _COPIES and is_added_up(it)) for it, op in ops.items()
        )

    return bool(mask.args[1] == getattr(config, _PADDING, None)) and is_added_up(mask)


def _left_as_it_was(op: Any, node: Node, false: set[Node]) -> Node | None:
    """The tensor in which `node` replaces no element."""
    args: Any = node.args
    if op is aten.where and len(args) == 3:
        masks, kept = [args[0]], args[2]
    elif op in (aten.masked_fill, aten.masked_fill_):
        masks, kept = [args[1]], args[0]
    elif op in (aten.index_put, aten.index_put_):
        masks, kept = args[1], args[0]
    else:
        return None
    return kept if isinstance(kept, Node) and false.issuperset(masks) else None


def _is_mask(node: Node) -> bool:
    return bool(node.meta["val"].dtype == torch.bool)
