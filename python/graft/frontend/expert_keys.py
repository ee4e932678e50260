"""The keys of checkpoints that hold each expert apart. Transformers saves a probe to show them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping

import torch

# Two experts, whose rows divide into as many as four pieces.
_PROBE_SHAPE = (2, 12, 2)
_PROBE_SIZE = math.prod(_PROBE_SHAPE)
INDEX = "{}"

Tensors = dict[str, torch.Tensor]


def find_pieces(
    stand_ins: Mapping[str, torch.Tensor], save: Callable[[Tensors], Tensors]
) -> dict[str, tuple[str, ...]]:
    """For each stack that `save` only cuts into experts, and those into equal runs of rows: the
    keys of those runs in order, with `INDEX` for the expert's."""
    # A convolution's kernel has three dims too, but belongs to a module of its own.
    stacks = [
        name for name, it in stand_ins.items() if it.ndim == 3 and not name.endswith("weight")
    ]
    if not stacks:
        return {}
    probes = torch.arange(len(stacks) * _PROBE_SIZE, device="cpu").reshape(-1, *_PROBE_SHAPE)
    try:
        saved = save({**stand_ins, **dict(zip(stacks, probes, strict=True))})
    except (RuntimeError, ValueError, IndexError):  # Some conversions need the true shapes.
        return {}

    keys_of_probe: dict[int, list[str]] = defaultdict(list)
    starts = {key: int(it.min()) for key, it in saved.items() if not it.is_meta}
    for key in sorted(starts, key=starts.__getitem__):
        keys_of_probe[starts[key] // _PROBE_SIZE].append(key)
    found = {
        stacks[index]: _templates(keys)
        for index, keys in keys_of_probe.items()
        if _are_runs_of(probes[index], [saved[key] for key in keys])
    }
    return {name: keys for name, keys in found.items() if keys}


def _are_runs_of(probe: torch.Tensor, pieces: list[torch.Tensor]) -> bool:
    runs = probe.flatten(0, 1).chunk(len(pieces))
    return len(pieces) % 2 == 0 and len(runs) == len(pieces) and all(map(torch.equal, runs, pieces))


def _templates(keys: list[str]) -> tuple[str, ...]:
    """Empty unless the two experts' keys differ in their index alone, and begin alike up to it."""
    first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
    start = first[0].rpartition(".0.")[0] + "."
    ends = [key.removeprefix(f"{start}0") for key in first]
    if second != [f"{start}1{end}" for end in ends]:
        return ()
    return tuple(start + INDEX + end for end in ends)
