"""Makes a Transformers model's attention one op of the exported graph, which needs no mask."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import torch
import transformers
from torch.utils._pytree import tree_map_only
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
_NEEDED_ARGUMENTS = {"use_vmap", "q_length", "device"}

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
    """Stands in for a mask, so that what a model says only through its mask is not lost.

    For a model that writes its attention out, it acts as the additive mask of eager attention.
    """

    is_causal: bool
    # The size of a sliding window or of a chunk.
    local_size: int | None

    length: int
    device: torch.device

    def _additive(self) -> torch.Tensor:
        if not self.is_causal:
            raise UnsupportedError("attention is not causal, which is not supported")
        if self.local_size is not None:
            raise UnsupportedError(
                "it computes with a mask of windows or chunks, outside Transformers' attention "
                "interface"
            )
        shape = (1, 1, self.length, self.length)
        return torch.full(shape, torch.finfo(torch.float32).min, device=self.device).triu(1)

    @classmethod
    def __torch_function__(cls, function: Any, _: object, args: Any, kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, cls._additive, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        return getattr(self._additive(), name)

    def _forward(self, name: str, *arguments: object) -> Any:
        return getattr(self._additive(), name)(*arguments)


# Python looks these up in the class, so `__getattr__` does not see them.
for _name in ("add", "radd", "rsub", "mul", "rmul", "getitem", "invert", "lt", "eq", "ne"):
    setattr(_Mask, f"__{_name}__", partialmethod(_Mask._forward, f"__{_name}__"))


def _describe_mask(**arguments: Any) -> _Mask:
    if changed := (arguments.keys() - _MASK_ARGUMENTS) or (_NEEDED_ARGUMENTS - arguments.keys()):
        raise UnsupportedError(
            f"Transformers {transformers.__version__} has changed how it describes a mask "
            f"(`{min(changed)}`); upgrade Graft, or install an older Transformers"
        )
    is_bidirectional = "allow_is_bidirectional_skip" in arguments
    # Transformers asks for vmap exactly when the model adds a pattern of its own.
    has_overlay = arguments["use_vmap"]
    is_causal = not (is_bidirectional or has_overlay)
    return _Mask(is_causal, arguments.get("local_size"), arguments["q_length"], arguments["device"])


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
