"""Gives an adapter the names of its model's class.

It has others if it was made with an older Transformers, or on the class of a wrapper's text model.
"""

from functools import partial
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, adapted_in, rank_of, scale_of
from graft.adapter.tensors import (
    ADAPTER_WEIGHTS,
    PEFT_PREFIX,
    model_name,
    tensor_shapes,
    weights_file,
)
from graft.errors import InputError
from graft.model.conversion import cached_folder, link_other_files, loaded_names_in
from graft.model.export_cache import Graph, frontend_version
from graft.model.folder import CONFIG, has_given_graph
from graft.model.outline import Outline
from graft.model.selection import is_saved, selects
from graft.model.towers import Towers
from graft.model.weights import tensors_in, write_tensors
from graft.options import Options
from graft.options.parameter_targets import end_of
from graft.support.files import read_json_object, write_json


def respelled(options: Options, folder: Path, model_dir: Path, graph: Graph) -> Path:
    """`folder`, or one in the cache that stands for it. `options` have the adapter's settings."""
    if has_given_graph(model_dir):
        return folder
    outline = Outline.read(graph.path)
    names = _changed_tensors(list(tensor_shapes(folder)), outline.experts)
    if not _are_other_names(set(names.values()), outline, graph.towers):
        return folder
    files = [weights_file(folder), folder / ADAPTER_CONFIG, model_dir / CONFIG]
    convert = partial(_respell, options, folder, model_dir, graph.towers, outline.experts)
    settings = [frontend_version(), str(folder.absolute())]
    result = cached_folder(settings, files, f"the names in {folder}", convert)
    link_other_files(folder.absolute(), result)
    return result


def _changed_tensors(keys: list[str], experts: tuple[str, ...]) -> dict[str, str]:
    """As `model_name`. A key does not say which of the experts' weights it is for, so any does."""
    ends = (end_of(name).rpartition(".") for name in experts)
    leaves = {f"{owner}.weight": leaf for owner, _, leaf in ends}
    names = {key: model_name(key) for key in keys}
    return {
        key: name.removesuffix("weight") + leaves[end_of(name)] if end_of(name) in leaves else name
        for key, name in names.items()
    }


def _are_other_names(names: set[str], outline: Outline, towers: Towers) -> bool:
    others = names - {*outline.parameters, *(f"{it}.weight" for it in outline.modules)}
    if towers.is_wrapper:
        return not all(map(towers.hold, others))
    stored = {key for keys in outline.parameter_keys for key in keys}
    experts = set(map(end_of, outline.experts))
    return any(it in stored or towers.is_ignored(it) or end_of(it) in experts for it in others)


# The rest runs in the worker.


def _respell(
    options: Options,
    source: Path,
    model_dir: Path,
    towers: Towers,
    experts: tuple[str, ...],
    folder: Path,
) -> None:
    tensors = tensors_in(weights_file(source))
    config = read_json_object(source / ADAPTER_CONFIG)
    parameters = config.get("target_parameters") or []
    # As PEFT does, this drops what is for a module that Transformers no longer builds.
    names = _changed_tensors(
        [it for it in tensors if not towers.is_ignored(model_name(it))], experts
    )
    loaded = loaded_names_in(model_dir, [*names.values(), *parameters], options.trust_remote_code)
    keys = {}
    for key, old in names.items():
        if old not in loaded:
            raise InputError(f"the adapter in {source} does not fit: the model has no {old}")
        if _settings_for(options, old) != _settings_for(options, loaded[old]):
            raise InputError(
                f"{source / ADAPTER_CONFIG} has a pattern or a module to save that tells {old} "
                f"from {loaded[old]}, as the model names it; shorten that entry"
            )
        keys[_with_start_replaced(key, old, loaded[old])] = key
    if len(keys) < len(names):
        raise InputError(f"the adapter in {source} has a tensor twice, under different names")
    write_tensors({new: tensors[old] for new, old in keys.items()}, folder / ADAPTER_WEIGHTS)

    parameters = [loaded.get(name, name) for name in parameters]
    of_modules = [
        new.removeprefix(PEFT_PREFIX)
        for new, old in keys.items()
        if (name := loaded[names[old]]) not in experts and not selects(",".join(parameters), name)
    ]
    config |= {"target_modules": sorted(adapted_in(of_modules)), "exclude_modules": None}
    config |= {"target_parameters": parameters} if parameters else {}
    write_json(folder / ADAPTER_CONFIG, config)


def _settings_for(options: Options, name: str) -> object:
    module = name.removesuffix(".weight").removesuffix(".bias")
    saved = is_saved(options.modules_to_save, name)
    return rank_of(options, module), scale_of(options, module), saved


def _with_start_replaced(key: str, old: str, new: str) -> str:
    """`key` is of the tensor `old`, with PEFT's own parts before it and near its end."""
    old_parts, new_parts = old.split("."), new.split(".")
    while old_parts and old_parts[-1:] == new_parts[-1:]:
        del old_parts[-1], new_parts[-1]
    rest = key.removeprefix(PEFT_PREFIX).split(".")[len(old_parts) :]
    return PEFT_PREFIX + ".".join([*new_parts, *rest])
