"""The names under which Transformers would find a model's tensors in a checkpoint."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from unittest import mock

import torch
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    rename_source_key,
    revert_weight_conversion,
)

from graft.errors import InputError
from graft.frontend.expert_keys import INDEX, Tensors, find_pieces


def piece_keys(model: Any) -> dict[str, list[str]]:
    """For experts that checkpoints may hold apart, a parameter's `pieces` in all spellings."""
    stand_ins = _stand_ins(model)
    ways: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for save in _ways_to_save(model):
        for name, keys in find_pieces(stand_ins, save).items():
            module = name.rpartition(".")[0]
            ways[name] += [keys, tuple(f"{module}.{key[key.index(INDEX) :]}" for key in keys)]
    prefix = f"{model.base_model_prefix}."
    for found in ways.values():
        found.extend([tuple(key.removeprefix(prefix) for key in keys) for keys in found])
    return {name: [key for keys in dict.fromkeys(it) for key in keys] for name, it in ways.items()}


def other_keys(model: Any, pieces: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """For each tensor, its names as Transformers saves it, and all without the base's prefix."""
    stand_ins = _stand_ins(model)
    spellings = _spellings(model, {k: it for k, it in stand_ins.items() if k not in pieces})
    # Transformers also loads fused experts from wherever it would look for their pieces.
    for name, keys in pieces.items():
        leaf = name.rpartition(".")[2]
        spellings[name] = list(dict.fromkeys(key.partition(INDEX)[0] + leaf for key in keys))
    return {name: [key for key in spellings[name] if key not in stand_ins] for name in stand_ins}


def refuse_rearranged(model: Any, names: Iterable[str], in_pieces: Container[str]) -> None:
    """Refuses those of `names` that checkpoints hold only split up, or joined with others."""
    stand_ins = {name: it for name, it in _stand_ins(model).items() if name not in in_pieces}
    whole = set(map(id, revert_weight_conversion(model, dict(stand_ins)).values()))
    for name in sorted(stand_ins.keys() & names):
        if id(stand_ins[name]) not in whole:
            raise _rearranged(name)


def _stand_ins(model: Any) -> dict[str, torch.Tensor]:
    return {name: torch.empty_like(it, device="meta") for name, it in model.state_dict().items()}


def _rearranged(name: str) -> InputError:
    return InputError(f"{name}: Transformers rearranges this weight as it loads it")


def key_patterns(model: Any, paths: Sequence[str]) -> list[str]:
    """Regexes that find the keys of all tensors at or under `paths`, which need not be built."""
    stand_ins = {f"{path}.any": torch.empty(0, device="meta") for path in paths}
    starts = {
        key.removesuffix("any") for keys in _spellings(model, stand_ins).values() for key in keys
    }
    patterns = [rf"^{re.escape(start[:-1])}(\.|$)" for start in sorted(starts)]
    # A part of a tower may be stored outside it.
    for transform in get_model_conversion_mapping(model, add_legacy=False):
        target = transform.target_patterns[0].replace("\\", "")
        if transform.scope_prefix is None and f"{target}.".startswith(tuple(starts)):
            patterns.append(transform.compiled_sources.pattern)
    return patterns


def loaded_names(model: Any, keys: Iterable[str]) -> dict[str, str]:
    """The tensor that each key is loaded as. Leaves out keys that are rearranged, or not loaded.

    A wrapper also takes the names that its text model has in a class of its own.
    """
    transforms = get_model_conversion_mapping(model)
    renamings = [it for it in transforms if isinstance(it, WeightRenaming)]
    converters = [it for it in transforms if isinstance(it, WeightConverter)]
    tensors, names = model.state_dict(), {}
    decoder = next(path for path, it in model.named_modules() if it is model.get_decoder())
    for key in keys:
        name, converter = rename_source_key(
            key, renamings, converters, model.base_model_prefix, tensors
        )
        in_decoder = f"{decoder}.{key.removeprefix('model.')}"
        found = next((it for it in (name, key, in_decoder) if it in tensors), None)
        if found and converter is None:
            names[key] = found
    return names


def _ways_to_save(model: Any) -> list[Callable[[Tensors], Tensors]]:
    """A model that was loaded is saved with the prefixes of its files, and a new one without."""

    def save(transforms: object, tensors: Tensors) -> Tensors:
        with mock.patch.object(model, "_weight_conversions", transforms, create=True):
            return dict(revert_weight_conversion(model, dict(tensors)))

    mapping = get_model_conversion_mapping(model, add_legacy=False)
    return [partial(save, None), partial(save, mapping)]


def _spellings(model: Any, stand_ins: Tensors) -> dict[str, list[str]]:
    names = {name: [name] for name in stand_ins}
    for save in _ways_to_save(model):
        saved = save(stand_ins)
        saved_names = {id(tensor): key for key, tensor in saved.items()}
        for name, tensor in stand_ins.items():
            if name in saved and saved[name] is not tensor:
                raise _rearranged(name)
            names[name].append(saved_names.get(id(tensor), name))
    prefix = f"{model.base_model_prefix}."
    return {
        name: list(dict.fromkeys([*keys, *(key.removeprefix(prefix) for key in keys)]))
        for name, keys in names.items()
    }
