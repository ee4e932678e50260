"""Exports a user's own PyTorch module."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from graft.errors import InputError
from graft.frontend.builder import TOKEN_IDS, Value
from graft.frontend.call import Labels, Positions, Tensor
from graft.frontend.exporter import LengthError, graph_inputs, trace, write_graph
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.weights import tensor_sources

# Export takes a size of 0 or 1 for a special case, and a module may shorten the row by one.
SHORTEST_ROW = 3


@dataclass(frozen=True)
class RowInput:
    """An input, as it is for a batch of one row."""

    tensor: Tensor
    dtype: torch.dtype

    @property
    def token_dim(self) -> int:
        return self.tensor.layout.sizes.index(TOKENS)

    def example(self, length: int, device: torch.device | str) -> torch.Tensor:
        sizes = [length if size == TOKENS else size for size in self.tensor.layout.sizes]
        return torch.zeros(sizes, dtype=self.dtype, device=device)


def export_network(module: object, example_inputs: object) -> str:
    """The module's graph, as MLIR text. The module is left as it is."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"expected a model's name or a torch.nn.Module, not {type(module)}")
    name = type(module).__name__
    check_float32(module.state_dict())
    args, kwargs = _as_arguments(example_inputs)
    names = [*_positional_names(module, args, kwargs), *kwargs]
    examples = [*args, *kwargs.values()]
    rows = describe_inputs(names, examples)
    first, first_row = next(pair for pair in zip(examples, rows, strict=True) if pair[1])
    assert first_row is not None
    given = max(first.shape[first_row.token_dim], SHORTEST_ROW)

    def trace_with(length: int, dim: Any) -> ExportedProgram:
        values = [
            row.example(length, example.device) if row else example
            for row, example in zip(rows, examples, strict=True)
        ]
        dims = {value: row.token_dim for row, value in zip(rows, values, strict=True) if row}
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return trace(module, values[: len(args)], keywords, dims, dim)

    try:
        limit = longest_row(trace_with(given, Dim.DYNAMIC))
    except LengthError as error:
        # PyTorch fixes the length of an example that is exactly as long as a sliced mask.
        try:
            limit = longest_row(trace_with(max(given - 1, SHORTEST_ROW), Dim.DYNAMIC))
        except InputError:
            raise error from None
    program = trace_with(given, row_length(limit))
    sources = tensor_sources(
        module.state_dict(keep_vars=True), dict(module.named_buffers(remove_duplicate=False))
    )
    inputs = graph_inputs(program, sources, [row.tensor if row else None for row in rows])
    return write_graph(program.graph_module, inputs, name, limit)


def row_length(limit: int | None) -> Any:
    if limit is not None and limit <= SHORTEST_ROW:
        raise InputError(
            f"it takes rows of only {limit} tokens; more than {SHORTEST_ROW} are needed"
        )
    return Dim("tokens", min=SHORTEST_ROW, max=limit)


def longest_row(program: ExportedProgram) -> int | None:
    """The bound that the module's assertions and tables put on the length of its inputs."""
    bounds = []
    for node in program.graph.find_nodes(op="placeholder"):
        example = node.meta.get("val")
        if node.name in program.graph_signature.user_inputs and isinstance(example, torch.Tensor):
            size = example.shape[token_dim_of(example)]
            if isinstance(size, torch.SymInt):
                size = size.node.shape_env.bound_sympy(size.node.expr).upper
            bounds.append(size)
    return int(min(bounds)) if min(bounds) < 2**31 else None


def token_dim_of(example: torch.Tensor) -> int:
    """Ids are `[tokens]` or `[batch, tokens]`, and features have a dim more."""
    return int(example.dim() > (2 if example.is_floating_point() else 1))


def describe_inputs(names: Sequence[str], examples: Sequence[Any]) -> list[RowInput | None]:
    """What each input is to a training step. None is a setting, which keeps its value."""
    rows: list[RowInput | None] = []
    for name, example in zip(names, examples, strict=True):
        if isinstance(example, torch.Tensor):
            rows.append(_describe_input(name, example, [row.tensor for row in rows if row]))
        elif isinstance(example, bool | int | float | str | None):
            rows.append(None)
        else:
            raise InputError(f"the input `{name}` is a {type(example).__name__}, not a tensor")
    if not any(row and isinstance(row.tensor.source, Value) for row in rows):
        raise InputError("no input holds token ids or features")
    return rows


def check_float32(tensors: Mapping[str, Any]) -> None:
    for name, tensor in tensors.items():
        if torch.is_tensor(tensor) and tensor.is_floating_point() and tensor.dtype != torch.float32:
            raise InputError(
                f"{name} is {tensor.dtype}; export the module after `.float()`, and choose the "
                "precision when you compile"
            )


def _describe_input(name: str, example: torch.Tensor, earlier: list[Tensor]) -> RowInput:
    if "mask" in name or example.dtype == torch.bool:
        raise InputError(f"the input `{name}` is a mask; leave it out, as rows are never padded")
    is_features = example.dtype == torch.float32 and example.dim() >= 2
    is_indices = example.dtype in (torch.int64, torch.int32) and example.dim() in (1, 2)
    if not (is_features or is_indices):
        raise InputError(
            f"the input `{name}` is {example.dtype} of shape {list(example.shape)}; expected "
            "integers of [batch, tokens] or float32 of [batch, tokens, features], batch optional"
        )
    dim = token_dim_of(example)
    layout = Layout((*(1,) * dim, TOKENS, *map(int, example.shape[dim + 1 :])))
    source: Value | Positions | Labels
    if is_features:
        source = Value(f"%features{len(earlier)}", layout.shape)
    elif "pos" in name:
        source = Positions()
    elif not any(isinstance(each.source, Value) for each in earlier) and not _names_labels(name):
        source = TOKEN_IDS
    elif not any(isinstance(each.source, Labels) for each in earlier):
        source = Labels()
    else:
        raise InputError(f"the input `{name}` is not the token ids, the positions or the labels")
    return RowInput(Tensor(layout, source), example.dtype)


def _names_labels(name: str) -> bool:
    return "label" in name or "target" in name


def _as_arguments(example_inputs: object) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(example_inputs, Mapping):
        return [], dict(example_inputs)
    if isinstance(example_inputs, tuple | list):
        return list(example_inputs), {}
    if isinstance(example_inputs, torch.Tensor):
        return [example_inputs], {}
    raise InputError("a module needs example_inputs: a tensor, a tuple, or a dict by name")


def _positional_names(
    module: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]
) -> list[str]:
    signature = inspect.signature(module.forward)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"{type(module).__name__} does not take these inputs: {error}") from None
    # The last may be `*args`, which stands for all the rest.
    names = list(signature.parameters)
    return [names[min(index, len(names) - 1)] for index in range(len(args))]
