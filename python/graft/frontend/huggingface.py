"""Builds a Transformers model from its config alone, and exports it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim
from transformers import (
    CONFIG_MAPPING,
    CONFIG_NAME,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMultimodalLM,
)
from transformers import __version__ as transformers_version

from graft.errors import InputError
from graft.frontend.attention import IMPLEMENTATION
from graft.frontend.builder import TOKEN_IDS
from graft.frontend.call import Tensor
from graft.frontend.checkpoint_keys import loaded_names, other_keys, piece_keys, refuse_rearranged
from graft.frontend.experts import bare_modules, former_linears_note, route_through_ops
from graft.frontend.exporter import graph_inputs, trace, write_graph
from graft.frontend.hollow import KeepingLiterals, build_hollow
from graft.frontend.indexers import skip_indexers
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.placeholders import assume_no_placeholders
from graft.frontend.recurrence import standing_in_for_kernels
from graft.frontend.rotary import fix_frequencies
from graft.frontend.towers import is_wrapper, read_names, towers_note, without_towers
from graft.frontend.weights import tensor_sources
from graft.support.files import read_json_object

# Export would take a length of 0 or 1 for a constant.
_EXAMPLE_LENGTH = 2
_LONGEST_ROWS = ("max_position_embeddings", "max_seq_len")


def export_model(model_dir: Path, trust_remote_code: bool = False) -> str:
    """The model's graph, as MLIR text."""
    with _opened_config(model_dir, trust_remote_code) as config:
        model = _build(config, trust_remote_code)
        has_experts = route_through_ops(model)
        try:
            return _export(model, has_experts)
        except InputError as error:
            raise InputError(f"{error}{'' if has_experts else _mixture_note(model)}") from None


def names_in_model(model_dir: Path, keys: list[str], trust_remote_code: bool) -> dict[str, str]:
    """As `loaded_names`. This builds the towers too, on the meta device."""
    with _opened_config(model_dir, trust_remote_code) as config:
        with torch.device("meta"):
            model = _from_config(config, "eager", trust_remote_code)
        return loaded_names(model, keys)


@contextmanager
def _opened_config(model_dir: Path, trust_remote_code: bool) -> Iterator[Any]:
    """Whatever fails in the block is blamed on the model."""
    path = model_dir / CONFIG_NAME
    content = read_json_object(path)
    model_type = content.get("model_type")
    has_code = bool(content.get("auto_map"))
    is_known = isinstance(model_type, str) and model_type in CONFIG_MAPPING
    if not is_known and not (has_code and trust_remote_code):
        hint = "; the model comes with its own code, which runs only with --trust-remote-code"
        raise InputError(
            f"{path}: Transformers {transformers_version} does not know the model_type "
            f"{model_type!r}{hint if has_code else ''}"
        )
    try:
        yield _load_config(model_dir, trust_remote_code)
    except InputError as error:
        raise InputError(f"cannot use the {model_type} model in {model_dir}: {error}") from None
    except Exception as error:  # A bad config can fail anywhere in Transformers or PyTorch.
        cause = f"{type(error).__name__}: {' '.join(str(error).strip().splitlines()[:2])}"
        raise InputError(f"cannot export the {model_type} model in {model_dir}: {cause}") from error


def _load_config(model_dir: Path, trust_remote_code: bool) -> Any:
    config = AutoConfig.from_pretrained(model_dir, trust_remote_code=trust_remote_code)
    # The graph is the same, and quantization is a pass over it.
    vars(config).pop("quantization_config", None)
    if getattr(config, "is_encoder_decoder", False) or not _auto_class(config, trust_remote_code):
        raise InputError("it is not a decoder-only language model")
    return config


def _auto_class(config: Any, trust_remote_code: bool) -> Any:
    """None if the config is not a language model's."""
    if trust_remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        return AutoModelForCausalLM
    # Its text model alone would have other names, and may have another loss.
    if is_wrapper(config):
        return AutoModelForMultimodalLM
    return AutoModelForCausalLM if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING else None


def _from_config(config: Any, implementation: str, trust_remote_code: bool) -> Any:
    return _auto_class(config, trust_remote_code).from_config(
        config,
        dtype=torch.float32,
        attn_implementation=implementation,
        trust_remote_code=trust_remote_code,
    )


def _build(config: Any, trust_remote_code: bool) -> Any:
    def build(implementation: str) -> Any:
        hollow = partial(
            build_hollow, lambda: _from_config(config, implementation, trust_remote_code)
        )
        return without_towers(config, hollow) if is_wrapper(config) else hollow()

    try:
        return build(IMPLEMENTATION)
    except KeyError as error:
        if error.args != (IMPLEMENTATION,):
            raise
    # It has a class for each implementation that it knows. Its masks must still be stand-ins.
    model = build("eager")
    model.config._attn_implementation = IMPLEMENTATION
    return model


def _export(model: Any, has_experts: bool) -> str:
    lengths = (getattr(model.config.get_text_config(), field, None) for field in _LONGEST_ROWS)
    positions = next(filter(None, lengths), None)
    indexed = skip_indexers(model)
    causes = fix_frequencies(model) | indexed
    limit = min([*causes, positions] if positions and positions > 0 else causes, default=None)
    buffers = dict(model.named_buffers(remove_duplicate=False))
    pieces = piece_keys(model)
    saved = model.state_dict(keep_vars=True)
    sources = tensor_sources(saved, buffers, other_keys(model, pieces), pieces)

    # Without `position_ids`, as a trainer calls it: not every model counts from 0.
    ids = torch.zeros(1, _EXAMPLE_LENGTH, dtype=torch.int64, device="meta")
    arguments = {"input_ids": ids, "use_cache": False}
    length = Dim("tokens", min=_EXAMPLE_LENGTH, max=limit)
    with KeepingLiterals(), standing_in_for_kernels(model):
        program = trace(model.to("meta").train(), (), arguments, {ids: 1}, length)
    placeholders = assume_no_placeholders(program, model.config)
    inputs = graph_inputs(program, sources, [Tensor(Layout((1, TOKENS)), TOKEN_IDS), None])
    bare = bare_modules(model) if has_experts else frozenset()
    text = write_graph(program.graph_module, inputs, type(model).__name__, limit, bare)
    read = read_names(model, program)
    refuse_rearranged(model, read, pieces)
    text += former_linears_note(model.config.model_type) if has_experts else ""
    text += towers_note(model, read, placeholders, has_indexers=bool(indexed))
    return f"// graft.max_positions: {causes[limit]}\n{text}" if limit in causes else text


def _mixture_note(model: Any) -> str:
    """The op in the way is then only the first of many."""
    if not any("experts" in name for name, _ in model.named_modules()):
        return ""
    return " (experts are supported only through Transformers' interface for them)"
