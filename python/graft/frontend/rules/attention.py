"""Attention that is one op in PyTorch."""

import math
from dataclasses import replace

import torch

from graft.frontend.attention import ATTENTION_OP, BIASED_ATTENTION_OP
from graft.frontend.builder import ROWS, Result, Value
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
        return _attention(call, query, key, value, scale, 0, probability, 0, 0, None)
    return _masked_attention(call, _heads(call, query, key, value), mask, scale, probability)


def _masked_attention(
    call: Call, heads: list[Value], mask: Tensor, scale: float, probability: float
) -> Value:
    steps = mask.source
    if not isinstance(steps, ByDistance) or mask.layout.sizes[-2:] != (TOKENS, KEYS):
        raise UnsupportedError(
            "has an `attn_mask` that is no function of the distance from key to query"
        )
    if steps.values.dtype == torch.bool:
        steps = replace(steps, values=torch.where(steps.values, 0.0, -math.inf))
    return _written_out(call, heads, Tensor(Layout((TOKENS, KEYS)), steps), scale, probability)


@rule(BIASED_ATTENTION_OP, takes_scores=True)
def _biased_attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    scale: float,
    probability: float,
) -> Value:
    if mask.layout.sizes[2:] != (TOKENS, KEYS):
        raise UnsupportedError("has a mask that is not [1, heads, tokens, tokens]")
    return _written_out(call, _heads(call, query, key, value), mask, scale, probability)


def _written_out(
    call: Call, heads: list[Value], mask: Tensor, scale: float, probability: float
) -> Value:
    """So that `--graft-raise` reads the additive `mask` as it does any other."""
    query, key, value = heads
    layout = Layout((1, query.shape[1], TOKENS, KEYS))
    scoring = replace(call, layouts=[layout])
    scores = Term(call.builder, call.builder.op("scores", [query, key, ROWS], layout.shape)) * scale
    weights = (scores + Term.of(scoring, mask)).apply("softmax")
    kept = dropout(scoring, Tensor(layout, weights.value), probability, train=True)
    return call.builder.op("mix", [kept, value, ROWS], (*query.shape[:2], value.shape[2]))


def _heads(call: Call, query: Tensor, key: Tensor, value: Tensor) -> list[Value]:
    for tensor in (query, key, value):
        if tensor.layout.token_dim != 2 or len(tensor.layout.shape) != 3:
            raise UnsupportedError("takes something other than [1, heads, tokens, size]")
    if key.layout.sizes[1] != value.layout.sizes[1]:
        raise UnsupportedError("has other numbers of key heads and value heads")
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
    chunk: int,
    sinks: Tensor | None,
) -> Value:
    heads = _heads(call, query, key, value)
    shape = (*query.layout.shape[:2], value.layout.shape[2])
    if sinks is not None and sinks.layout.sizes != shape[1:2]:
        raise UnsupportedError("has sinks that are not one number for each head")
    output, _logsumexp = call.builder.op_with_results(
        "attention",
        [*heads, ROWS, ("sinks", call.optional_value(sinks))],
        [Result(shape), Result(shape[:2])],
        scale=float(scale),
        window=window or None,
        chunk=chunk or None,
        # The cap is an even function of this.
        softcap=abs(float(softcap)) or None,
        probability=dropout_probability(probability) or None,
        site=call.builder.next_site(),
    )
    return output
