"""Gives an adapter the names of its model's class.

It has others if it was made with an older Transformers, or on the class of a wrapper's text model.
"""

from functools import partial
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, rank_of, scale_of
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
from graft.model.module_matching import is_saved
from graft.model.outline import Outline
from graft.model.towers import Towers
from graft.model.weights import tensors_in, write_tensors
from graft.options import Options
from graft.support.files import read_json_object, write_json
from graft.toolchain.compiler import ADAPTED_MODULE


def respelled(options: Options, folder: Path, model_dir: Path, graph: Graph) -> Path:
    """`folder`, or one in the cache that stands for it. `options` have the adapter's settings."""
    if has_given_graph(model_dir) or not _has_other_names(folder, graph):
        return folder
    files = [weights_file(folder), folder / ADAPTER_CONFIG, model_dir / CONFIG]
    convert = partial(_respell, options, folder, model_dir, graph.towers)
    settings = [frontend_version(), str(folder.absolute())]
    result = cached_folder(settings, files, f"the names in {folder}", convert)
    link_other_files(folder.absolute(), result)
    return result


def _has_other_names(folder: Path, graph: Graph) -> bool:
    outline = Outline.read(graph.path)
    own = {keys[0] for keys in outline.parameter_keys} | {f"{it}.weight" for it in outline.modules}
    others = {name for name in map(model_name, tensor_shapes(folder)) if name not in own}
    if graph.towers.is_wrapper:
        return not all(map(graph.towers.hold, others))
    stored = {key for keys in outline.parameter_keys for key in keys}
    return any(name in stored or graph.towers.is_ignored(name) for name in others)


# The rest runs in the worker.


def _respell(options: Options, source: Path, model_dir: Path, towers: Towers, folder: Path) -> None:
    tensors = tensors_in(weights_file(source))
    # As PEFT does, this drops what is for a module that Transformers no longer builds.
    names = {key: model_name(key) for key in tensors if not towers.is_ignored(model_name(key))}
    loaded = loaded_names_in(model_dir, list(names.values()), options.trust_remote_code)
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

    matches = (ADAPTED_MODULE.fullmatch(key.removeprefix(PEFT_PREFIX)) for key in keys)
    targets = {"target_modules": sorted(it["module"] for it in matches if it)}
    config = read_json_object(source / ADAPTER_CONFIG) | targets | {"exclude_modules": None}
    write_json(folder / ADAPTER_CONFIG, config)


def _settings_for(options: Options, name: str) -> object:
    module = name.rpartition(".")[0]
    saved = is_saved(options.modules_to_save, name)
    return rank_of(options, module), scale_of(options, module), saved


def _with_start_replaced(key: str, old: str, new: str) -> str:
    """`key` is of the tensor `old`, with PEFT's own parts before it and near its end."""
    old_parts, new_parts = old.split("."), new.split(".")
    while old_parts and old_parts[-1:] == new_parts[-1:]:
        del old_parts[-1], new_parts[-1]
    rest = key.removeprefix(PEFT_PREFIX).split(".")[len(old_parts) :]
    return PEFT_PREFIX + ".".join([*new_parts, *rest])
