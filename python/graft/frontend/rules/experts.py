"""The ops that send tokens to their experts, multiply them there, and bring them back."""

from dataclasses import replace

from graft.frontend.builder import Parameter, Result, Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.errors import UnsupportedError
from graft.frontend.experts import COMBINE_OP, DISPATCH_OP, GROUPED_MATMUL_OP, SORT_CHOICES_OP
from graft.frontend.layout import TOKENS
from graft.frontend.rules.choices import chosen_ids


def _rows(call: Call, tensor: Tensor) -> Value:
    if len(tensor.layout.sizes) != 2 or tensor.layout.token_dim != 0 or tensor.layout.is_folded:
        raise UnsupportedError("takes something other than [tokens, features]")
    return call.float_value(tensor)


@rule(SORT_CHOICES_OP)
def _sort_choices(call: Call, choices: Tensor, experts: int) -> list[Value]:
    ids = chosen_ids(call, choices, experts)
    if len(ids.shape) != 2:
        raise UnsupportedError("takes something other than [tokens, choices]")
    results = [Result(ids.shape, "i32"), Result((experts + 1,), "i32")]
    return call.builder.op_with_results("sort_choices", [ids], results)


@rule(DISPATCH_OP)
def _dispatch(call: Call, tensor: Tensor, places: Tensor) -> Value:
    routed = Result(call.layout.shape, choices=places.layout.sizes[1])
    operands = [_rows(call, tensor), call.value(places)]
    return call.builder.op_with_results("dispatch", operands, [routed])[0]


@rule(GROUPED_MATMUL_OP)
def _grouped_matmul(
    call: Call,
    rows: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    is_transposed: bool,
) -> Value:
    parameter = weight.source
    if not isinstance(parameter, Parameter) or len(parameter.shape) != 3:
        raise UnsupportedError("takes something other than one parameter with all experts' weights")
    if is_transposed:
        experts, inputs, outputs = parameter.shape
        parameter = replace(parameter, shape=(experts, outputs, inputs), is_transposed=True)
    return call.builder.op(
        "grouped_matmul",
        [
            _rows(call, rows),
            call.builder.read(parameter),
            call.value(offsets),
            ("bias", call.optional_value(bias)),
        ],
        (TOKENS, parameter.shape[1]),
        transposed=True,
        parameter=parameter.name,
    )


@rule(COMBINE_OP)
def _combine(call: Call, rows: Tensor, places: Tensor, weights: Tensor) -> Value:
    return call.builder.op_with_results(
        "combine",
        [_rows(call, rows), call.value(places), ("times", _rows(call, weights))],
        [Result(call.layout.shape)],
    )[0]
