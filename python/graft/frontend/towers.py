"""Builds a multimodal wrapper without its towers, and says which parts of it text never reaches."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.export import ExportedProgram
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MULTIMODAL_LM_MAPPING,
    AutoModel,
    PreTrainedModel,
)

from graft.frontend.checkpoint_keys import key_patterns


class _Unbuilt(torch.nn.Module):
    # A wrapper may ask for these before it knows that there is only text.
    device = torch.device("meta")
    dtype = torch.float32

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config


def is_wrapper(config: Any) -> bool:
    """Whether the checkpoint is of a class that takes images or sound besides text."""
    kind = type(config)
    if kind not in MODEL_FOR_MULTIMODAL_LM_MAPPING or not config.sub_configs:
        return False
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return True
    # The text model may have been saved alone, under the config of the whole.
    causal = MODEL_FOR_CAUSAL_LM_MAPPING[kind]
    is_saved_alone = config.architectures == [causal.__name__]
    return causal is MODEL_FOR_MULTIMODAL_LM_MAPPING[kind] or not is_saved_alone


def without_towers(config: Any, build: Callable[[], Any]) -> Any:
    """What `build` gives, with an empty module for each model that another part of `config` is."""
    parts = (getattr(config, name, None) for name in config.sub_configs)
    towers = {type(part) for part in parts} - {type(config.get_text_config())}
    try:
        with _leaving_unbuilt(towers):
            model = build()
    except Exception:  # The wrapper may look into a tower as it is built.
        model = build()
    # Some wrappers call a tower's class themselves.
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, PreTrainedModel) and type(child.config) in towers:
                setattr(parent, name, _Unbuilt(child.config))
    return model


@contextmanager
def _leaving_unbuilt(towers: set[type]) -> Iterator[None]:
    def skipping(owner: Any, name: str) -> Any:
        original = getattr(owner, name).__func__

        def from_config(cls: Any, /, config: Any, **settings: Any) -> Any:
            return _Unbuilt(config) if type(config) in towers else original(cls, config, **settings)

        return mock.patch.object(owner, name, classmethod(from_config))

    # The first would import a tower's class, which may need a package that is not installed.
    with skipping(AutoModel, "from_config"), skipping(PreTrainedModel, "_from_config"):
        yield


def towers_note(
    model: Any, read: set[str], placeholders: Mapping[int, str], *, has_indexers: bool
) -> str:
    """The last line of the graph, which `graft.model.towers` reads. Most models need none.

    `read` is from `read_names`. An indexer that is skipped is carried along as a tower is.
    """
    has_towers = is_wrapper(model.config) or has_indexers
    towers = list(_unread_parts(model, "", read)) if has_towers else []
    # Such as the layers that predict further tokens, which Transformers has no modules for.
    ignored = sorted(model._keys_to_ignore_on_load_unexpected or ())
    if not towers and not ignored and not placeholders:
        return ""
    note = {
        "is_wrapper": is_wrapper(model.config),
        "paths": towers,
        "keys": key_patterns(model, towers),
        "ignored": ignored,
        "placeholders": placeholders,
    }
    return f"// graft.towers: {json.dumps(note)}\n"


def read_names(model: Any, program: ExportedProgram) -> set[str]:
    """Of the tensors that the graph reads. A tied one has several."""
    used = {node.name for node in program.graph.find_nodes(op="placeholder") if node.users}
    names = {str(it.target) for it in program.graph_signature.input_specs if it.arg.name in used}
    tensors = model.state_dict(keep_vars=True)
    read = {id(tensors[name]) for name in names & tensors.keys()}
    return names | {name for name, tensor in tensors.items() if id(tensor) in read}


def _unread_parts(module: torch.nn.Module, prefix: str, read: set[str]) -> Iterator[str]:
    """The paths of the outermost modules of which nothing is read, and of such loose tensors."""
    for name, _ in module.named_parameters(prefix.rstrip("."), recurse=False):
        if name not in read:
            yield name
    for name, child in module.named_children():
        path = prefix + name
        if any(it.startswith(f"{path}.") for it in read):
            yield from _unread_parts(child, f"{path}.", read)
        elif child.state_dict() or any(isinstance(it, _Unbuilt) for it in child.modules()):
            yield path
