"""Traces a module on one row, and writes what was traced as a module of the dialect."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.exc import UserError, UserErrorType
from torch.export import Dim, ExportedProgram, ShapesCollection, export
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node
from torch.fx.experimental import _config as fx_config

from graft.errors import InputError
from graft.frontend.blame import frames_of, running_line, running_module, watching_guards
from graft.frontend.builder import LABELS, TOKEN_IDS, Builder, Parameter, Value
from graft.frontend.call import Loss, Tensor
from graft.frontend.derivatives import RefusingOwnDerivatives
from graft.frontend.errors import UnsupportedError
from graft.frontend.filled_tensors import join_filled_tensors
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.translate import outputs_of, translate

Sources = Mapping[str, Parameter | torch.Tensor]


class LengthError(InputError):
    """The graph is not the same for rows of every length."""


def trace(
    model: torch.nn.Module,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    token_dims: Mapping[torch.Tensor, int],
    length: Any,
) -> ExportedProgram:
    """`length` is a `Dim`. One with a name makes export fail if the model branches on it."""
    shapes = ShapesCollection()
    for tensor, dim in token_dims.items():
        shapes[tensor] = {dim: length}
    try:
        return _export(model, args, kwargs, shapes)
    except LengthError:
        if length is Dim.DYNAMIC:
            raise
    # A slice of a mask is contiguous only at its full length, and PyTorch asks whether it is. In
    # this mode it takes the path that suits every length, but a model's own branch still fails.
    with fx_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        return _export(model, args, kwargs, shapes)


def _export(
    model: torch.nn.Module,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    shapes: ShapesCollection,
) -> ExportedProgram:
    try:
        with watching_guards(model) as guards, RefusingOwnDerivatives():
            return export(model, tuple(args), dict(kwargs), dynamic_shapes=shapes, strict=False)
    except Exception as error:  # The model's own code runs here.
        cause = _first_lines(error)
        is_violation = isinstance(error, UserError) and (
            error.error_type is UserErrorType.CONSTRAINT_VIOLATION
        )
        if is_violation or "specialized" in cause:
            unplaced = (
                f"{type(model).__name__}: its graph changes with the length of the row: {cause}"
            )
            raise LengthError(guards[0] if guards else unplaced) from error
        if lost := re.search(r"fake tensor .* attribute: ([\w.]+)\.lifted_tensor", cause):
            raise InputError(
                f"{lost[1]}: it changes or reads a tensor out of PyTorch's sight, as through a "
                "weight's `.data`"
            ) from error
        frames = frames_of(error)
        if not isinstance(error, UnsupportedError):
            cause = (
                f"it cannot be traced at {running_line(frames)}: {type(error).__name__}: {cause}"
            )
        raise InputError(f"{running_module(model, frames)}: {cause}") from error


def graph_inputs(
    program: ExportedProgram, sources: Sources, user_inputs: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """What stands for each placeholder. `user_inputs` are in the order of the traced arguments."""
    remaining = iter(user_inputs)
    inputs: list[Tensor | None] = []
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            inputs.append(next(remaining))
            continue
        name = str(spec.target)
        source = sources[name] if name in sources else program.constants[name]
        if not isinstance(source, Parameter | torch.Tensor):
            raise InputError(f"{name} is not a tensor")
        inputs.append(Tensor(Layout(tuple(source.shape)), source))
    return inputs


def write_graph(
    graph: GraphModule,
    inputs: Sequence[Tensor | None],
    name: str,
    max_positions: int | None,
    bare_modules: frozenset[str] = frozenset(),
) -> str:
    """A graph that gives logits for token ids, and has no loss of its own, gets the usual one."""
    arguments = [each.source for each in inputs if each and isinstance(each.source, Value)]
    join_filled_tensors(graph)
    builder = Builder(max_positions, bare_modules)
    (result,) = translate(builder, graph, inputs, [_main_output(graph, name)], name)
    classes = None
    if isinstance(result.source, Loss):
        output, classes = result.source.value, result.source.classes
    elif not isinstance(result.source, Value):
        raise InputError(f"{name} computes nothing from its input")
    elif TOKEN_IDS not in arguments:
        output = result.source
    elif result.layout.sizes[:-1] in ((1, TOKENS), (TOKENS,)) and result.source.element == "f32":
        builder.location = "loss"
        output = builder.op("cross_entropy", [result.source, LABELS], ())
        classes = result.layout.sizes[-1]
    else:
        raise InputError(f"{name} gives neither logits for each token nor their cross_entropy")
    return builder.finish(arguments, output, vocabulary=classes)


def _main_output(graph: GraphModule, name: str) -> Node:
    """The loss, which is a scalar, or else the first tensor."""
    tensors = [
        output
        for output in outputs_of(graph)
        if isinstance(output, Node) and isinstance(output.meta.get("val"), torch.Tensor)
    ]
    if not tensors:
        raise InputError(f"{name} gives no tensor")
    losses = [output for output in tensors if output.meta["val"].dim() == 0]
    return (losses or tensors)[0]


def _first_lines(error: Exception) -> str:
    return " ".join(str(error).strip().splitlines()[:2])
