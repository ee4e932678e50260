"""Rotary scaling that changes with the length of the row, which export cannot see."""

from functools import partial
from typing import Any

import torch

from graft.frontend.errors import UnsupportedError

_FIXED_TYPES = ("default", "linear", "llama3", "ntk_alpha", "proportional", "yarn")


def fix_frequencies(model: torch.nn.Module) -> dict[int, str]:
    """Keeps each rotary embedding at its frequencies for short rows.

    Returns the lengths up to which those hold, each with the reason.
    """
    limits = {}
    for module in model.modules():
        rotary: Any = module
        types = getattr(rotary, "rope_type", "default")
        # Models with several kinds of layer have a type for each.
        by_layer = types if isinstance(types, dict) else {None: types}
        for layer, rope_type in by_layer.items():
            if rope_type == "dynamic":
                field, limit = "max_position_embeddings", rotary.original_max_seq_len
            elif rope_type == "longrope":
                parameters = rotary.config.rope_parameters
                field = "original_max_position_embeddings"
                limit = (parameters[layer] if layer else parameters)[field]
            elif rope_type in _FIXED_TYPES:
                continue
            else:
                # Text may never reach it, if it is a tower's.
                module.register_forward_pre_hook(partial(_refuse, rope_type))
                continue
            limits[limit] = f"past {field}, the rope_type {rope_type!r} changes its frequencies"
            # The frequencies were computed when the module was built. The type only says whether
            # each call computes them again.
            if layer:
                rotary.rope_type = rotary.rope_type | {layer: "default"}
            else:
                rotary.rope_type = "default"
    return limits


def _refuse(rope_type: str, *_: object) -> None:
    raise UnsupportedError(f"the rope_type {rope_type!r} is not supported")
