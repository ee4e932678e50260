"""Sparse attention's indexers, which keep every key of a row that is short enough."""

import inspect
from typing import Any

import torch

# It has no rule, so a model that does anything with it but attend is refused.
torch.library.define("graft::every_key", "(Tensor hidden_states) -> Tensor")
_EVERY_KEY_OP = torch.ops.graft.every_key.default
_MARK = "_is_every_key"
# Each model's file has this function, which takes the best `index_topk` of the earlier tokens.
# Other indexers choose among groups of tokens, and may leave some out of any row.
_SELECTION = "select_indexer_tokens"


def skip_indexers(model: torch.nn.Module) -> dict[int, str]:
    """Makes each indexer choose every key.

    Returns the lengths up to which they do so anyway, each with the reason.
    """
    limits = {}
    for module in model.modules():
        indexer: Any = module
        code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
        if code and _SELECTION in code.co_names and hasattr(module, "index_topk"):
            limits[indexer.index_topk] = "past index_topk, sparse attention leaves keys out"
            indexer.forward = _choose_every_key
    return limits


def is_every_key(indices: object) -> bool:
    return getattr(indices, _MARK, False)


def _choose_every_key(hidden_states: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    indices: torch.Tensor = _EVERY_KEY_OP(hidden_states)
    setattr(indices, _MARK, True)
    return indices


torch.library.register_fake(
    _EVERY_KEY_OP, lambda states: states.new_empty(*states.shape[:2], 1, dtype=torch.int32)
)
