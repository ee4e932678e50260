"""Rotary embeddings whose frequencies are dealt out to time, height and width.

A token of text has one position on all three axes, so its angles are the plain ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_Spread = Callable[[torch.Tensor], torch.Tensor]
# How each frequency gets its two features.
_SPREADS: tuple[_Spread, ...] = (
    lambda angles: torch.cat((angles, angles), -1),
    lambda angles: angles.repeat_interleave(2, -1),
)
_PROBED_POSITIONS = (0, 1, 7, 1000)


def join_axes(model: torch.nn.Module) -> None:
    """Gives each such module the plain form that computes the same, if there is one."""
    positions = torch.tensor([_PROBED_POSITIONS]).expand(3, 1, -1)
    like = torch.zeros(1, len(_PROBED_POSITIONS), 1)
    for module in model.modules():
        if not all(
            hasattr(module, it) for it in ("mrope_section", "inv_freq", "attention_scaling")
        ):
            continue
        tables = module(like, positions)
        for spread in _SPREADS:
            plain = partial(_plain_tables, module, spread)
            if all(map(torch.equal, tables, plain(like, positions))):
                module.forward = plain
                break


def _plain_tables(
    module: Any, spread: _Spread, x: torch.Tensor, position_ids: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    # Positions that differ by axis have no translation, so taking the first hides nothing.
    positions = position_ids[0] if position_ids.dim() == 3 else position_ids
    angles = positions[..., None].float() * module.inv_freq.to(x.device)
    cos, sin = (spread(it * module.attention_scaling) for it in (angles.cos(), angles.sin()))
    return cos, sin
