"""Writes a result's tokenizer and stop tokens, so that it starts and ends as it was trained."""

from pathlib import Path

from graft.adapter.tokenizer import remove_overriding_files
from graft.data.statistics import TokenizerUse
from graft.model.folder import copy_tokenizer, replace_chat_template
from graft.model.stop_tokens import add_stop_ids, stop_ids
from graft.options import Options
from graft.options.adapter_base import configs_folder
from graft.support.files import read_json_object, write_json

_TOKENIZER_CONFIG = "tokenizer_config.json"
# An older file, whose entries win over those of the config.
_SPECIAL_TOKENS = "special_tokens_map.json"


def write_tokenizer(model_dir: Path, folder: Path, options: Options, use: TokenizerUse) -> None:
    """For a run's output. A full model's configs must be in `folder` already."""
    copy_tokenizer(model_dir, folder)
    if options.chat_template:
        replace_chat_template(folder, options.chat_template)
    if use.class_name:
        # An adapter's folder has no config.json, by which Transformers chose the class.
        _update(folder / _TOKENIZER_CONFIG, "tokenizer_class", use.class_name)
    if eos := options.eos_token or use.new_eos:
        _update(folder / _TOKENIZER_CONFIG, "eos_token", eos)
        if (folder / _SPECIAL_TOKENS).is_file():
            _update(folder / _SPECIAL_TOKENS, "eos_token", eos)
    inherited = stop_ids(configs_folder(options.init_adapter)) if options.init_adapter else []
    add_stop_ids(model_dir, folder, [*use.stop_ids, *inherited])


def adopt_tokenizer(adapter_dir: Path, model_dir: Path, folder: Path) -> None:
    """For a merged model, whose configs must be in `folder` already."""
    remove_overriding_files(adapter_dir, folder)
    copy_tokenizer(adapter_dir, folder)
    add_stop_ids(model_dir, folder, stop_ids(adapter_dir))


def _update(path: Path, key: str, value: str) -> None:
    content = read_json_object(path) if path.is_file() else {}
    if content.get(key) != value:
        write_json(path, content | {key: value})
