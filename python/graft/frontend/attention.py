"""Makes a Transformers model's attention one op of the exported graph, which needs no mask."""

import inspect
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import torch
import transformers
from torch.utils._pytree import tree_map_only
from transformers import AttentionInterface, AttentionMaskInterface

from graft.frontend.errors import UnsupportedError
from graft.frontend.indexers import is_every_key

# What to pass as `attn_implementation`.
IMPLEMENTATION = "graft"
# Models pass these along, and they cannot change the result.
HARMLESS_ARGUMENTS = {
    *("position_ids", "use_cache", "logits_to_keep", "output_attentions", "output_hidden_states")
}
# All that Transformers tells a function that builds a mask. Some of them are the only sign that a
# mask is not causal, so a name that is not here may be one of those, renamed.
_MASK_ARGUMENTS = {
    *("batch_size", "q_length", "kv_length", "q_offset", "kv_offset", "dtype", "device", "config"),
    *("mask_function", "attention_mask", "local_size", "use_vmap"),
    *("allow_is_causal_skip", "allow_is_bidirectional_skip"),
}
_NEEDED_ARGUMENTS = {"use_vmap", "q_length", "device", "mask_function"}
# A mask has the same `local_size` for both, and only these parts of its function tell them apart.
_WINDOW_PATTERN, _CHUNK_PATTERN = "sliding_window_overlay", "chunked_overlay"

# The ops are only ever traced, so they need no kernel. A window, soft cap or chunk of 0 is none.
torch.library.define(
    "graft::attention",
    "(Tensor query, Tensor key, Tensor value, float scale, int window, float dropout,"
    " float softcap, int chunk=0, Tensor? sinks=None) -> Tensor",
)
ATTENTION_OP = torch.ops.graft.attention.default
# For a model that computes an additive mask of its own.
torch.library.define(
    "graft::biased_attention",
    "(Tensor query, Tensor key, Tensor value, Tensor mask, float scale, float dropout) -> Tensor",
)
BIASED_ATTENTION_OP = torch.ops.graft.biased_attention.default


def _result_like(
    query: torch.Tensor, _key: torch.Tensor, value: torch.Tensor, *_: object
) -> torch.Tensor:
    batch, heads, tokens, _size = query.shape
    return query.new_empty(batch, tokens, heads, value.shape[-1])


@dataclass(frozen=True)
class _Mask:
    """Stands in for a mask, so that what a model says only through its mask is not lost.

    For a model that writes its attention out, it acts as the additive mask of eager attention.
    """

    is_causal: bool
    window: int | None
    chunk: int | None

    length: int
    device: torch.device

    def require_keys(self) -> None:
        """Only once it is used, since a model may also describe a mask that no layer takes."""
        for size in (self.window, self.chunk):
            if size is not None and size < 1:
                raise UnsupportedError(f"attention has a window of {size}, which is not supported")

    def _additive(self) -> torch.Tensor:
        self.require_keys()
        if not self.is_causal:
            raise UnsupportedError("attention is not causal, which is not supported")
        if self.chunk is not None:
            raise UnsupportedError(
                "it computes with a mask of chunks, outside Transformers' attention interface"
            )
        shape = (1, 1, self.length, self.length)
        hidden = torch.full(shape, torch.finfo(torch.float32).min, device=self.device)
        return hidden.triu(1) if self.window is None else hidden.triu(1) + hidden.tril(-self.window)

    @classmethod
    def __torch_function__(cls, function: Any, _: object, args: Any, kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, cls._additive, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        return getattr(self._additive(), name)

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        return self if all(map(_takes_all, parts)) else self._additive()[index]

    def _forward(self, name: str, *arguments: object) -> Any:
        return getattr(self._additive(), name)(*arguments)


def _takes_all(index: object) -> bool:
    if not isinstance(index, slice) or index.stop is not None or index.step is not None:
        return False
    return isinstance(index.start, int | None) and not index.start


# Python looks these up in the class, so `__getattr__` does not see them.
for _name in ("add", "radd", "rsub", "mul", "rmul", "invert", "lt", "eq", "ne"):
    setattr(_Mask, f"__{_name}__", partialmethod(_Mask._forward, f"__{_name}__"))


def _describe_mask(**arguments: Any) -> _Mask:
    if changed := (arguments.keys() - _MASK_ARGUMENTS) or (_NEEDED_ARGUMENTS - arguments.keys()):
        raise _changed_description(min(changed))
    is_bidirectional = "allow_is_bidirectional_skip" in arguments
    # Transformers asks for vmap exactly when the model adds a pattern of its own.
    has_overlay = arguments["use_vmap"]
    is_causal = not (is_bidirectional or has_overlay)

    size, patterns = arguments.get("local_size"), _patterns_of(arguments["mask_function"])
    window, chunk = (size if it in patterns else None for it in (_WINDOW_PATTERN, _CHUNK_PATTERN))
    if is_causal and size is not None and (window is None) == (chunk is None):
        raise _changed_description("mask_function")
    return _Mask(is_causal, window, chunk, arguments["q_length"], arguments["device"])


def _changed_description(argument: str) -> UnsupportedError:
    return UnsupportedError(
        f"Transformers {transformers.__version__} has changed how it describes a mask "
        f"(`{argument}`); upgrade Graft, or install an older Transformers"
    )


def _patterns_of(part: object) -> set[str]:
    """The functions that made a mask's function, and those that it is put together from."""
    if isinstance(part, tuple):
        return set().union(*map(_patterns_of, part))
    if not inspect.isfunction(part):
        return set()
    inner = tuple(cell.cell_contents for cell in part.__closure__ or ())
    return {part.__qualname__.partition(".")[0], *_patterns_of(inner)}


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
    s_aux: torch.Tensor | None = None,
    **others: object,
) -> tuple[torch.Tensor, None]:
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    mask = attention_mask
    if is_every_key(others.get("indices")):
        del others["indices"]
        mask = _Mask(True, None, None, query.shape[2], query.device)
    if cause := _refusal(mask, is_causal, sliding_window, others):
        raise UnsupportedError(f"attention {cause}, which is not supported")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if isinstance(mask, _Mask):
        mask.require_keys()
        settings = (scale, mask.window or 0, dropout, softcap or 0, mask.chunk or 0)
        return ATTENTION_OP(query, key, value, *settings, s_aux), None
    if softcap or s_aux is not None:
        raise UnsupportedError(
            "attention has a mask of its own beside a soft cap or sinks, which is not supported"
        )
    return BIASED_ATTENTION_OP(query, key, value, mask, scale, dropout), None


def _refusal(
    mask: object, is_causal: bool, window: int | None, others: dict[str, object]
) -> str | None:
    for name, argument in others.items():
        if argument is not None and name not in HARMLESS_ARGUMENTS:
            return f"uses `{name}`"
    if not is_causal or (isinstance(mask, _Mask) and not mask.is_causal):
        return "is not causal"
    if not isinstance(mask, _Mask):
        is_additive = isinstance(mask, torch.Tensor) and mask.is_floating_point()
        return None if is_additive and window is None else "has a mask of its own"
    # Transformers' own implementations would then differ from each other.
    if window not in (None, mask.window):
        return f"has a window of {window} that its mask does not have"
    return None


torch.library.register_fake(ATTENTION_OP, _result_like)
torch.library.register_fake(BIASED_ATTENTION_OP, _result_like)
AttentionInterface.register(IMPLEMENTATION, _attend)
AttentionMaskInterface.register(IMPLEMENTATION, _describe_mask)
