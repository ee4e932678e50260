"""Makes a Transformers model's attention one op of the exported graph, and builds no mask."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
import transformers
from transformers import AttentionInterface, AttentionMaskInterface

from graft.frontend.errors import UnsupportedError

# What to pass as `attn_implementation`.
IMPLEMENTATION = "graft"
# Models pass these along, and they cannot change the result.
_HARMLESS_ARGUMENTS = {"position_ids", "use_cache", "output_attentions", "output_hidden_states"}
# All that Transformers tells a function that builds a mask. Some of them are the only sign that a
# mask is not causal, so a name that is not here may be one of those, renamed.
_MASK_ARGUMENTS = {
    *("batch_size", "q_length", "kv_length", "q_offset", "kv_offset", "dtype", "device", "config"),
    *("mask_function", "attention_mask", "local_size", "use_vmap"),
    *("allow_is_causal_skip", "allow_is_bidirectional_skip"),
}

# The op is only ever traced, so it needs no kernel. A window or soft cap of 0 is none.
torch.library.define(
    "graft::attention",
    "(Tensor query, Tensor key, Tensor value, float scale, int window, float dropout,"
    " float softcap) -> Tensor",
)
ATTENTION_OP = torch.ops.graft.attention.default


def _result_like(query: torch.Tensor, *_: object) -> torch.Tensor:
    batch, heads, tokens, size = query.shape
    return query.new_empty(batch, tokens, heads, size)


@dataclass(frozen=True)
class _Mask:
    """Stands in for a mask, so that what a model says only through its mask is not lost."""

    is_causal: bool
    # The size of a sliding window or of a chunk.
    local_size: int | None

    def _refuse(self, *_: object) -> NoReturn:
        raise UnsupportedError(
            "it computes with the attention mask, outside Transformers' attention interface"
        )

    __add__ = __radd__ = __getitem__ = __invert__ = __lt__ = __rsub__ = _refuse

    @classmethod
    def __torch_function__(cls, *_: object) -> NoReturn:
        cls(False, None)._refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        self._refuse()


def _describe_mask(**arguments: Any) -> _Mask:
    if changed := (arguments.keys() - _MASK_ARGUMENTS) or ({"use_vmap"} - arguments.keys()):
        raise UnsupportedError(
            f"Transformers {transformers.__version__} has changed how it describes a mask "
            f"(`{min(changed)}`); upgrade Graft, or install an older Transformers"
        )
    is_bidirectional = "allow_is_bidirectional_skip" in arguments
    # Transformers asks for vmap exactly when the model adds a pattern of its own.
    has_overlay = arguments["use_vmap"]
    return _Mask(not (is_bidirectional or has_overlay), arguments.get("local_size"))


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    **others: object,
) -> tuple[torch.Tensor, None]:
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    if cause := _refusal(attention_mask, is_causal, sliding_window, others):
        raise UnsupportedError(f"attention {cause}, which is not supported")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    return ATTENTION_OP(query, key, value, scale, sliding_window or 0, dropout, softcap or 0), None


def _refusal(
    mask: object, is_causal: bool, window: int | None, others: dict[str, object]
) -> str | None:
    for name, argument in others.items():
        if argument is not None and name not in _HARMLESS_ARGUMENTS:
            return f"uses `{name}`"
    if not is_causal or (isinstance(mask, _Mask) and not mask.is_causal):
        return "is not causal"
    if not isinstance(mask, _Mask):
        return "has a mask of its own"
    if mask.local_size != window:
        return "has a window or chunks that only its mask applies"
    if window is not None and window < 1:
        return f"has a window of {window}"
    return None


torch.library.register_fake(ATTENTION_OP, _result_like)
AttentionInterface.register(IMPLEMENTATION, _attend)
AttentionMaskInterface.register(IMPLEMENTATION, _describe_mask)
