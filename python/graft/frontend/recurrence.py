"""Makes a Transformers model's convolutions and recurrences ops of the exported graph.

Transformers calls each through a function that a library of kernels may replace. These stand in for
those functions while the model is traced, and so have their signatures.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn.functional import rms_norm, softplus
from transformers.activations import ACT2FN

from graft.frontend.attention import HARMLESS_ARGUMENTS
from graft.frontend.errors import UnsupportedError

_HARMLESS_ARGUMENTS = {*HARMLESS_ARGUMENTS, "position_embeddings"}
_UNIT_LENGTH_EPSILON = 1e-6

# The ops are only ever traced, so they need no kernels.
torch.library.define(
    "graft::causal_conv", "(Tensor input, Tensor weight, Tensor? bias, int dilation) -> Tensor"
)
torch.library.define(
    "graft::linear_attention",
    "(Tensor query, Tensor key, Tensor value, Tensor decay, Tensor beta, bool delta) -> Tensor",
)
CAUSAL_CONV_OP = torch.ops.graft.causal_conv.default
LINEAR_ATTENTION_OP = torch.ops.graft.linear_attention.default
torch.library.register_fake(CAUSAL_CONV_OP, lambda tensor, *_: tensor.new_empty(tensor.shape))
torch.library.register_fake(
    LINEAR_ATTENTION_OP, lambda _query, _key, value, *_: value.new_empty(value.shape)
)


def _refuse_unknown(what: str, arguments: dict[str, object]) -> None:
    for name, argument in arguments.items():
        if argument is not None and argument is not False and name not in _HARMLESS_ARGUMENTS:
            raise UnsupportedError(f"{what} uses `{name}`, which is not supported")


def _convolve(
    hidden_states: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
    dilation: int = 1,
    **others: object,
) -> Any:
    _refuse_unknown("its convolution", others)
    sums = CAUSAL_CONV_OP(hidden_states, weight, bias, dilation)
    return sums if activation is None else ACT2FN[activation](sums)


def _with_length(heads: torch.Tensor, length: float) -> torch.Tensor:
    size = heads.shape[-1]
    weight = torch.full((size,), length / math.sqrt(size), device=heads.device)
    return rms_norm(heads, [size], weight, _UNIT_LENGTH_EPSILON / size)


def _gated_delta_rule(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    g: torch.Tensor,
    beta: torch.Tensor,
    chunk_size: int | None = None,
    *,
    use_qk_l2norm_in_kernel: bool = False,
    **others: object,
) -> tuple[torch.Tensor, None]:
    _refuse_unknown("its gated delta rule", others)
    scale = query.shape[-1] ** -0.5
    if use_qk_l2norm_in_kernel:
        query, key = _with_length(query, scale), _with_length(key, 1)
    else:
        query = query * scale
    return LINEAR_ATTENTION_OP(query, key, value, g, beta, True), None


def _mamba2_scan(
    hidden_states: torch.Tensor,
    dt: torch.Tensor,
    A: torch.Tensor,
    B: torch.Tensor,
    C: torch.Tensor,
    chunk_size: int,
    D: torch.Tensor | None = None,
    *,
    dt_bias: torch.Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0, math.inf),
    **others: object,
) -> Any:
    _refuse_unknown("its Mamba 2 scan", others)
    if dt_bias is not None:
        dt = dt + dt_bias
    if dt_softplus:
        dt = softplus(dt)
    if not dt_softplus or dt_limit[0] > 0 or dt_limit[1] < math.inf:
        dt = dt.clamp(*dt_limit)
    mixed = LINEAR_ATTENTION_OP(C, B, hidden_states, A * dt, dt, False)
    return mixed if D is None else mixed + D[:, None] * hidden_states


def _refuse_channel_decays(name: str, *_: object, **__: object) -> None:
    raise UnsupportedError(f"its recurrence, {name}, has a decay for each channel of a head")


_STAND_INS: dict[str, Callable[..., object]] = {
    "causal_conv1d_fn": _convolve,
    "torch_chunk_gated_delta_rule": _gated_delta_rule,
    "mamba2_chunk_scan": _mamba2_scan,
    "mamba_selective_scan": partial(_refuse_channel_decays, "the scan of Mamba 1"),
    "chunk_kimi_delta_attention": partial(_refuse_channel_decays, "Kimi delta attention"),
}


@contextmanager
def standing_in_for_kernels(model: torch.nn.Module) -> Iterator[None]:
    """A model's own code may mean something else by these names, so it is left alone."""
    sources = {base.__module__ for module in model.modules() for base in type(module).__mro__}
    with ExitStack() as patches:
        for source in sources:
            if source.startswith("transformers.models."):
                names = _STAND_INS.keys() & vars(sys.modules[source])
                for name in names:
                    patches.enter_context(patch.object(sys.modules[source], name, _STAND_INS[name]))
        yield
