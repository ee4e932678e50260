"""Says where each tensor that a model owns comes from: a checkpoint, or the graph itself."""

from collections import defaultdict
from collections.abc import Mapping

import torch

from graft.frontend.builder import Parameter
from graft.frontend.distance import is_causal_mask


def tensor_sources(
    saved: Mapping[str, torch.Tensor],
    buffers: Mapping[str, torch.Tensor],
    other_keys: Mapping[str, list[str]] | None = None,
    pieces: Mapping[str, list[str]] | None = None,
) -> dict[str, Parameter | torch.Tensor]:
    """The source behind every name.

    `saved` is the state dict, in which tied tensors are one object. Checkpoints may also use a
    name's `other_keys`, or hold its experts apart as `pieces`.
    """
    aliases: dict[int, list[str]] = defaultdict(list)
    for name, tensor in saved.items():
        aliases[id(tensor)].append(name)

    sources: dict[str, Parameter | torch.Tensor] = dict(buffers)
    for name, tensor in saved.items():
        # Nothing trains masks and counts, and the runtime loads only floats.
        if not tensor.is_floating_point():
            continue
        # A causal mask decides which ops the graph has, so it cannot wait for the checkpoint.
        if not isinstance(tensor, torch.nn.Parameter) and is_causal_mask(tensor):
            sources[name] = tensor
            continue
        names = aliases[id(tensor)]
        others = (key for alias in names for key in (other_keys or {}).get(alias, ()))
        keys = (*names, *others)
        apart = tuple(key for alias in names for key in (pieces or {}).get(alias, ()))
        sources[name] = Parameter(
            names[0], tuple(tensor.shape), keys, tensor.requires_grad, pieces=apart
        )
    return sources
