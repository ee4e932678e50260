"""Reads a `.pt2` file, which `torch.export.save` wrote."""

from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from graft.errors import InputError
from graft.frontend.exporter import graph_inputs, trace, write_graph
from graft.frontend.network import (
    SHORTEST_ROW,
    check_float32,
    describe_inputs,
    longest_row,
    row_length,
)
from graft.frontend.one_row import OnOneRow
from graft.frontend.weights import tensor_sources

_ADVICE = "export it with a batch of 1, and with dynamic_shapes for the length"


def read_program(path: Path) -> tuple[str, dict[str, torch.Tensor]]:
    """The graph as MLIR text, and the state dict, in which tied tensors are one object."""
    try:
        program = torch.export.load(path)
    except Exception as error:  # The archive's readers raise all kinds.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is not a program that torch.export can load: {cause}") from None
    try:
        weights = _with_ties(program.state_dict)
        check_float32(weights)
        return _export(program, weights, path.stem), weights
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from None


def _with_ties(tensors: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Loading leaves tied tensors as several views of the same memory."""
    firsts: dict[object, torch.Tensor] = {}
    return {
        name: firsts.setdefault(
            (each.untyped_storage()._cdata, each.storage_offset(), each.shape, each.stride()), each
        )
        for name, each in tensors.items()
    }


def _export(program: ExportedProgram, weights: dict[str, torch.Tensor], name: str) -> str:
    """Traces the program again, since it may be for several rows, or for rows of one length."""
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
    given = [node for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    rows = describe_inputs([node.name for node in given], [node.meta.get("val") for node in given])
    row_inputs = {node: row for node, row in zip(given, rows, strict=True) if row}
    limit = longest_row(program)
    length = row_length(limit)

    def example(node: torch.fx.Node) -> object:
        recorded = node.meta.get("val")
        if node in row_inputs:
            return row_inputs[node].example(SHORTEST_ROW + 1, "meta")
        if isinstance(recorded, torch.Tensor):
            return torch.empty(recorded.shape, dtype=recorded.dtype, device="meta")
        return recorded

    examples: dict[torch.fx.Node, Any] = {node: example(node) for node in placeholders}
    dims = {examples[node]: row.token_dim for node, row in row_inputs.items()}
    first, first_row = next(iter(row_inputs.items()))
    module = OnOneRow(program.graph_module, placeholders.index(first), first_row.token_dim)
    try:
        traced = trace(module, list(examples.values()), {}, dims, length)
    except InputError as error:
        raise InputError(f"it does not run on one row of any length ({error}); {_ADVICE}") from None

    buffers = {key: each for key, each in weights.items() if not each.is_floating_point()}
    sources = tensor_sources(weights, buffers)
    inputs = graph_inputs(program, sources, [row.tensor if row else None for row in rows])
    return write_graph(traced.graph_module, graph_inputs(traced, {}, inputs), name, limit)
