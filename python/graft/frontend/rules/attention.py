"""Attention that is one op in PyTorch."""

import math
from dataclasses import replace

import torch

from graft.frontend.attention import ATTENTION_OP
from graft.frontend.builder import ROWS, Value
from graft.frontend.call import Call, Tensor, rule
from graft.frontend.distance import ByDistance
from graft.frontend.errors import UnsupportedError
from graft.frontend.formula import Term
from graft.frontend.layout import KEYS, TOKENS, Layout
from graft.frontend.rules.elementwise import dropout, dropout_probability

aten = torch.ops.aten


@rule(aten.scaled_dot_product_attention.default, takes_scores=True)
def _scaled_dot_product_attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    probability: float,
    is_causal: bool,
    scale: float | None,
    _enable_gqa: bool,
) -> Value:
    if mask is None and not is_causal:
        raise UnsupportedError("is not causal; pass `is_causal=True`, or a causal `attn_mask`")
    if mask is not None and is_causal:
        raise UnsupportedError("has both an `attn_mask` and `is_causal=True`")

    def as_heads(tensor: Tensor) -> Tensor:
        *outer, tokens, size = tensor.layout.sizes
        if tokens != TOKENS or math.prod(outer[:-1]) != 1:
            raise UnsupportedError("takes something other than [batch, heads, tokens, size]")
        layout = Layout((1, math.prod(outer), TOKENS, size))
        return Tensor(layout, call.builder.reshape(call.float_value(tensor), layout.shape))

    if scale is None:
        scale = query.layout.sizes[-1] ** -0.5
    query, key, value = map(as_heads, (query, key, value))
    if mask is None:
        return _attention(call, query, key, value, scale, 0, probability, 0)
    return _masked_attention(call, _heads(call, query, key, value), mask, scale, probability)


def _masked_attention(
    call: Call, heads: list[Value], mask: Tensor, scale: float, probability: float
) -> Value:
    """Written out, so that `--graft-raise` reads its mask as it does any other."""
    steps = mask.source
    if not isinstance(steps, ByDistance) or mask.layout.sizes[-2:] != (TOKENS, KEYS):
        raise UnsupportedError(
            "has an `attn_mask` that is no function of the distance from key to query"
        )
    if steps.values.dtype == torch.bool:
        steps = replace(steps, values=torch.where(steps.values, 0.0, -math.inf))
    query, key, value = heads
    layout = Layout((1, query.shape[1], TOKENS, KEYS))
    scoring = replace(call, layouts=[layout])
    scores = Term(call.builder, call.builder.op("scores", [query, key, ROWS], layout.shape)) * scale
    weights = (scores + Term.of(scoring, Tensor(Layout((TOKENS, KEYS)), steps))).apply("softmax")
    kept = dropout(scoring, Tensor(layout, weights.value), probability, train=True)
    return call.builder.op("mix", [kept, value, ROWS], query.shape)


def _heads(call: Call, query: Tensor, key: Tensor, value: Tensor) -> list[Value]:
    for tensor in (query, key, value):
        if tensor.layout.token_dim != 2 or len(tensor.layout.shape) != 3:
            raise UnsupportedError("takes something other than [1, heads, tokens, size]")
    if key.layout != value.layout:
        raise UnsupportedError("has keys and values of different shapes")
    if query.layout.sizes[1] % key.layout.sizes[1]:
        raise UnsupportedError("has query heads that are no multiple of its key-value heads")
    return [call.float_value(tensor) for tensor in (query, key, value)]


@rule(ATTENTION_OP)
def _attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    window: int,
    probability: float,
    softcap: float,
) -> Value:
    shape = query.layout.shape
    output, _logsumexp = call.builder.op_with_results(
        "attention",
        [*_heads(call, query, key, value), ROWS],
        [shape, shape[:2]],
        scale=float(scale),
        window=window or None,
        # The cap is an even function of this.
        softcap=abs(float(softcap)) or None,
        probability=dropout_probability(probability) or None,
        site=call.builder.next_site(),
    )
    return output
