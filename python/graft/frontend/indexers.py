"""Sparse attention's indexers, which keep every key of a row that is short enough."""

import inspect
from typing import Any

import torch

# It has no rule, so a model that does anything with it but attend is refused.
torch.library.define("graft::every_key", "(Tensor hidden_states) -> Tensor")
_EVERY_KEY_OP = torch.ops.graft.every_key.default
_MARK = "_is_every_key"


def skip_indexers(model: torch.nn.Module) -> dict[int, str]:
    """Makes each indexer choose every key.

    Returns the lengths up to which they do so anyway, each with the reason.
    """
    limits = {}
    for module in model.modules():
        if dense := _longest_dense_row(module):
            limit, field = dense
            limits[limit] = f"past {field}, sparse attention leaves keys out"
            indexer: Any = module
            indexer.forward = _choose_every_key
    return limits


def _longest_dense_row(module: Any) -> tuple[int, str] | None:
    """An indexer is known by the function that it selects with, which each model's file has."""
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    called = code.co_names if code else ()
    if "select_indexer_tokens" in called and hasattr(module, "index_topk"):
        return module.index_topk, "index_topk"
    # With a budget of tokens, it takes whole groups of them, and the group that is still open.
    if "select_compression_indices" in called and hasattr(module, "token_budget"):
        group = module.compress_ratio
        return (module.token_budget // group + 1) * group - 1, "indexer_budget"
    return None


def is_every_key(indices: object) -> bool:
    return getattr(indices, _MARK, False)


def _choose_every_key(hidden_states: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    indices: torch.Tensor = _EVERY_KEY_OP(hidden_states)
    setattr(indices, _MARK, True)
    return indices


torch.library.register_fake(
    _EVERY_KEY_OP, lambda states: states.new_empty(*states.shape[:2], 1, dtype=torch.int32)
)
