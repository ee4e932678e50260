"""Finds the module and the line to name when a trace fails."""

import contextlib
import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.fx import Interpreter, Node
from torch.utils._pytree import tree_leaves

from graft.frontend.translate import module_path, op_name

_LIBRARIES = {"torch", "graft", *sys.stdlib_module_names}


def running_module(model: torch.nn.Module, innermost_first: Iterable[FrameType]) -> str:
    """The path of the innermost module that these frames are running."""
    paths = {id(module): path for path, module in model.named_modules()}
    for frame in innermost_first:
        node = _replayed_node(frame)
        if path := module_path(node) if node else paths.get(id(frame.f_locals.get("self"))):
            return path
    return type(model).__name__


def frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]


@contextlib.contextmanager
def watching_guards(model: torch.nn.Module) -> Iterator[list[str]]:
    """Gives a message for each assumption that a trace of `model` makes about the length.

    PyTorch reports these guards only at the end, without the module that caused them. One that
    fixes the length comes first, since the others may only bound it.
    """
    messages: list[str] = []

    class Guards(list[Any]):
        def append(self, guard: Any) -> None:
            super().append(guard)
            # Such a guard only says that two inputs are equally long.
            if guard.expr.is_Equality and all(side.is_Symbol for side in guard.expr.args):
                return
            fixes = guard.expr.is_Equality and any(side.is_Symbol for side in guard.expr.args)
            messages.insert(0 if fixes else len(messages), _describe_guard(model, guard.expr))

    def watch(_: object, *inputs: object) -> None:
        tensors = (it for it in tree_leaves(inputs) if isinstance(it, torch.Tensor))
        sizes: Iterator[object] = (size for tensor in tensors for size in tensor.shape)
        traced = (size.node.shape_env for size in sizes if isinstance(size, torch.SymInt))
        if environment := next(traced, None):
            environment.guards = Guards(environment.guards)

    with model.register_forward_pre_hook(watch, with_kwargs=True):
        yield messages


def _describe_guard(model: torch.nn.Module, condition: Any) -> str:
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    sides = [str(it) for it in condition.args] if condition.is_Relational else []
    text = f" {condition.rel_op} ".join(sides) if sides else str(condition)
    for symbol in condition.free_symbols:
        text = text.replace(str(symbol), "length")
    return (
        f"{running_module(model, frames)}: its graph changes with the length of the row: "
        f"{running_line(frames)} assumes that {text}"
    )


def running_line(innermost_first: list[FrameType]) -> str:
    """The model's own line, or the op of a recorded graph."""
    for frame in innermost_first:
        if node := _replayed_node(frame):
            return f"the op {op_name(node)}"
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            path = Path(frame.f_code.co_filename)
            line = linecache.getline(str(path), frame.f_lineno).strip()
            return f"{path.name}:{frame.f_lineno}" + (f" (`{line}`)" if line else "")
    return "PyTorch"


def _replayed_node(frame: FrameType) -> Node | None:
    node = frame.f_locals.get("node")
    is_replay = isinstance(frame.f_locals.get("self"), Interpreter) and isinstance(node, Node)
    return node if is_replay else None
