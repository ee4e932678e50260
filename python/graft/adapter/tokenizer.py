"""The tokenizer in an adapter's folder, which wins over its base's."""

import filecmp
from pathlib import Path

from graft.model.folder import NAMED_TEMPLATES, TEMPLATE_FILE, VOCABULARY_FILES, tokenizer_files
from graft.model.processor import PROCESSOR_TEMPLATE, remove_processor_template
from graft.options.saved import SAVED_OPTIONS
from graft.support.files import read_json_object

_CONFIG = "tokenizer_config.json"
_SPECIAL_TOKENS = "special_tokens_map.json"
# A run notes these in its copy of the base's tokenizer. Its options give the same tokens.
_SET_BY_A_RUN = ("tokenizer_class", "eos_token")
# Transformers prefers these to what the other files say.
_OVERRIDING_FILES = ("tokenizer.json", "added_tokens.json", _SPECIAL_TOKENS)


def has_own_tokenizer(adapter_dir: Path, model_dir: Path, *, is_template_given: bool) -> bool:
    """Whether the adapter has a whole tokenizer that may give other tokens than the model's."""
    if not _has_vocabulary(adapter_dir):
        return False
    if not is_template_given and _has_template(model_dir) and not _has_template(adapter_dir):
        return False
    names = {*tokenizer_files(adapter_dir), *tokenizer_files(model_dir)}
    ignored = _SET_BY_A_RUN if (adapter_dir / SAVED_OPTIONS).exists() else ()
    return not all(
        _are_alike(adapter_dir / name, model_dir / name, ignored)
        for name in names
        if not (is_template_given and _is_template(name))
    )


def remove_overriding_files(adapter_dir: Path, folder: Path) -> None:
    """Those of the base's tokenizer in `folder` that would be read in place of the adapter's."""
    has_template, has_vocabulary = _has_template(adapter_dir), _has_vocabulary(adapter_dir)
    own, base = adapter_dir / TEMPLATE_FILE, folder / TEMPLATE_FILE
    if own.is_file() and not _are_alike(own, base, ()):
        remove_processor_template(folder)
    for name in tokenizer_files(folder):
        if (
            has_template
            if _is_template(name)
            else has_vocabulary and name.name in _OVERRIDING_FILES
        ):
            (folder / name).unlink()


def _has_vocabulary(folder: Path) -> bool:
    return any((folder / name).is_file() for name in VOCABULARY_FILES)


def _is_template(name: Path) -> bool:
    return name.parts[0] in (TEMPLATE_FILE, PROCESSOR_TEMPLATE, NAMED_TEMPLATES)


def _has_template(folder: Path) -> bool:
    if any(map(_is_template, tokenizer_files(folder))):
        return True
    path = folder / _CONFIG
    return path.is_file() and bool(read_json_object(path).get("chat_template"))


def _are_alike(first: Path, second: Path, ignored_keys: tuple[str, ...]) -> bool:
    if first.name in (_CONFIG, _SPECIAL_TOKENS):
        one, other = (read_json_object(it) if it.is_file() else {} for it in (first, second))
        masked = dict.fromkeys(ignored_keys)
        return one | masked == other | masked
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
