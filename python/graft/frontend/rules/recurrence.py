"""Convolutions and recurrences that are one op in PyTorch."""

from graft.frontend.builder import ROWS, Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.errors import UnsupportedError
from graft.frontend.layout import TOKENS
from graft.frontend.recurrence import CAUSAL_CONV_OP, LINEAR_ATTENTION_OP


@rule(CAUSAL_CONV_OP)
def _causal_conv(
    call: Call, tensor: Tensor, weight: Tensor, bias: Tensor | None, dilation: int
) -> Value:
    taps = weight.layout.sizes
    if len(taps) != 2 or min(taps) < 1 or tensor.layout.sizes != (1, taps[0], TOKENS):
        raise UnsupportedError("takes something other than [1, channels, tokens] and their taps")
    return call.builder.op(
        "causal_conv",
        [
            call.float_value(tensor),
            call.float_value(weight),
            ROWS,
            ("bias", call.optional_value(bias)),
        ],
        call.layout.shape,
        dilation=dilation if dilation != 1 else None,
    )


@rule(LINEAR_ATTENTION_OP)
def _linear_attention(
    call: Call, query: Tensor, key: Tensor, value: Tensor, decay: Tensor, beta: Tensor, delta: bool
) -> Value:
    tensors = (query, key, value, decay, beta)
    for tensor, rank in zip(tensors, (4, 4, 4, 3, 3), strict=True):
        if tensor.layout.sizes[:2] != (1, TOKENS) or len(tensor.layout.sizes) != rank:
            raise UnsupportedError("takes something other than [1, tokens, heads, ...]")
    mnemonic = "linear_attention delta" if delta else "linear_attention"
    return call.builder.op(mnemonic, [*map(call.float_value, tensors), ROWS], call.layout.shape)
