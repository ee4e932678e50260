"""Walks an exported graph, and applies each node's rule."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from graft.errors import InputError
from graft.frontend.builder import Builder, Parameter, Value
from graft.frontend.call import LENGTH, RULES, TAKING_LENGTH, TAKING_SCORES, Call, Loss, Tensor
from graft.frontend.complex_numbers import split_complex
from graft.frontend.constants import fold
from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.layout import Layout
from graft.frontend.lengths import expression_of
from graft.frontend.mutation import functional_form, needed_nodes, spread_write
from graft.frontend.rules.choices import map_choices
from graft.frontend.rules.key_terms import is_rounded_term
from graft.frontend.rules.masks import is_elementwise, map_masks
from graft.frontend.rules.shapes import SPLITS, VIEWS

aten = torch.ops.aten

_REDUCING_DIMS = (aten.mean.dim, aten.sum.dim_IntList)
_NORMS = (aten.rms_norm.default, aten.layer_norm.default)
_TYPES = (torch.float32, torch.int64, torch.int32, torch.bool)


def outputs_of(module: GraphModule) -> list[Any]:
    """Each is a node, or a plain value such as None."""
    return list(module.graph.output_node().args[0])  # type: ignore[arg-type]


def translate(
    builder: Builder, module: GraphModule, inputs: Sequence[object], outputs: list[Any], path: str
) -> list[Any]:
    """Writes the nodes that `outputs` need. `path` locates those outside any submodule."""
    placeholders = module.graph.find_nodes(op="placeholder")
    results: dict[Node, Any] = dict(zip(placeholders, inputs, strict=True))
    needed = needed_nodes(module, [output for output in outputs if isinstance(output, Node)])
    apply = partial(_translate_call, builder)
    for node in needed:
        if node.op == "get_attr":
            results[node] = operator.attrgetter(str(node.target))(module)
        elif node.op == "call_function":
            builder.location = module_path(node) or path
            args, kwargs = map_arg((node.args, node.kwargs), results.__getitem__)
            try:
                results[node] = apply(functional_form(node), node.meta.get("val"), args, kwargs)
                spread_write(node, needed, results, apply)
            except UnsupportedError as error:
                name = op_name(node)
                raise InputError(f"{builder.location}: the op {name} {error}") from None
    return list(map_arg(outputs, results.__getitem__))


def module_path(node: Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return str(list(stack.values())[-1][0]) if stack else ""


def op_name(node: Node) -> str:
    is_aten = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target) if is_aten else getattr(node.target, "__name__", str(node.target))


def _translate_call(builder: Builder, op: Any, example: Any, args: Any, kwargs: Any) -> object:
    # A difference of lengths, such as that of keys and queries, can be a constant.
    if isinstance(example, torch.SymInt) and expression_of(example).is_Integer:
        return int(expression_of(example))
    if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
        return LENGTH
    if op is operator.getitem:
        return args[0][args[1]]
    if op is torch.ops.higher_order.wrap_with_set_grad_enabled:
        return _inline_grad_mode(builder, *args)
    if op is torch.ops.higher_order.wrap_with_autocast:
        return _inline_autocast(builder, *args)
    if (folded := fold(op, args, kwargs)) is not None:
        return folded
    if parts := split_complex(partial(_translate_call, builder), op, example, args, kwargs):
        return parts
    if mapped := map_masks(op, args, kwargs) or map_choices(op, args, kwargs):
        return Tensor(Layout.of(example), mapped)
    if op not in RULES:
        raise UnsupportedError("is not supported")

    arguments = _in_schema_order(op, args, kwargs)
    if op not in TAKING_LENGTH and any(argument is LENGTH for argument in arguments):
        raise UnsupportedError("depends on the length of the row")
    is_list = isinstance(example, list | tuple)
    examples: Any = example if is_list else [example]
    dtype = examples[0].dtype
    given = [it for it in tree_leaves(arguments) if isinstance(it, Tensor)]
    if dtype not in _TYPES and not is_rounded_term(op, dtype, given):
        raise UnsupportedError(f"gives {dtype}, where Graft expects float32")
    call = Call(builder, [Layout.of(tensor) for tensor in examples], dtype)
    layouts = [*call.layouts, *(it.layout for it in given)]
    if any(layout.is_folded for layout in layouts) and not _ignores_folds(op, arguments):
        raise MixesTokensError
    has_scores = any(layout.key_dim is not None for layout in layouts)
    if has_scores and op not in TAKING_SCORES and not is_elementwise(op):
        raise MixesTokensError
    if any(0 in layout.sizes for layout in call.layouts):
        return _with_empty_parts(call, op, arguments[0]) if is_list else Tensor(call.layout, None)
    outcome = RULES[op](call, *arguments)
    sources = outcome if isinstance(outcome, Sequence) else [outcome]
    tensors = [
        Tensor(layout, builder.reshape(each, layout.shape) if isinstance(each, Value) else each)
        for layout, each in zip(call.layouts, sources, strict=True)
    ]
    return tensors if is_list else tensors[0]


def _ignores_folds(op: Any, arguments: list[Any]) -> bool:
    """A folded tensor has fewer dims than its layout, so only its last dim can be named."""
    if op in _REDUCING_DIMS:
        return arguments[1] == [-1] and len(arguments[0].layout.sizes) > 2
    return op in VIEWS or op in _NORMS or is_elementwise(op)


def _with_empty_parts(call: Call, op: Any, tensor: Any) -> list[Tensor]:
    """A model splits off the tokens whose states a cache would keep, and training has none."""
    filled = [layout for layout in call.layouts if 0 not in layout.sizes]
    if op not in SPLITS or filled != [tensor.layout]:
        raise UnsupportedError("gives an empty tensor")
    return [tensor if layout in filled else Tensor(layout, None) for layout in call.layouts]


def _in_schema_order(op: Any, args: Any, kwargs: Any) -> list[object]:
    omitted = op._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(argument.name, argument.default_value) for argument in omitted)]


def _inline(builder: Builder, region: GraphModule, inputs: Sequence[object]) -> list[Any]:
    return translate(builder, region, inputs, outputs_of(region), builder.location)


def _inline_grad_mode(
    builder: Builder, is_enabled: bool, region: GraphModule, *inputs: object
) -> list[Any]:
    outputs = _inline(builder, region, inputs)
    if not is_enabled and any(map(_is_learned, outputs)):
        raise UnsupportedError("stops a gradient")
    return outputs


def _is_learned(output: object) -> bool:
    match getattr(output, "source", None):
        case Value(is_learned=True) | Parameter(is_trainable=True) | Loss():
            return True
    return False


def _inline_autocast(
    builder: Builder,
    _device: str,
    _dtype: torch.dtype,
    is_enabled: bool,
    _cache: bool,
    region: GraphModule,
    *inputs: object,
) -> list[Any]:
    if is_enabled:
        raise UnsupportedError("lowers the precision")
    return _inline(builder, region, inputs)
