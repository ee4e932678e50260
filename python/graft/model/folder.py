"""A model's folder: checking and copying its files without loading anything."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from graft.errors import InputError
from graft.model.config import config_parts
from graft.model.processor import PROCESSOR_TEMPLATE, remove_processor_template
from graft.model.weights import MODEL_WEIGHTS, WEIGHT_INDEX
from graft.options.adapter_base import configs_folder, is_checkpoint
from graft.support.files import read_json_object

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
# A folder made from a `.pt2` or `.mlir` file has its graph, and no config to export one from.
GIVEN_GRAPH = "graft_graph.mlir"
# A key of the config.
QUANTIZATION_CONFIG = "quantization_config"
# A tokenizer needs one of these.
VOCABULARY_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "tekken.json",
    "tiktoken.model",
    "vocab.json",
    "vocab.txt",
)
TEMPLATE_FILE = "chat_template.jinja"
# A folder of further chat templates, such as the one for rows with tools.
NAMED_TEMPLATES = "additional_chat_templates"
TOKENIZER_PATTERNS = (
    *VOCABULARY_FILES,
    TEMPLATE_FILE,
    f"{NAMED_TEMPLATES}/*.jinja",
    "*.tiktoken",
    "added_tokens.json",
    PROCESSOR_TEMPLATE,
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
)
# A model that Graft writes needs these as much as its base does.
SIDE_FILE_PATTERNS = (
    "*processor_config.json",
    "audio_tokenizer_config.json",
    "*.model",
    "tokenizer.model.v*",
    "LICEN[CS]E*",
    "Licen[cs]e*",
    "licen[cs]e*",
    "NOTICE*",
    "Notice*",
    "USE_POLICY*",
)
CODE_PATTERN = "*.py"


@dataclass(frozen=True)
class Limits:
    """What a model can take. None is no known limit."""

    vocabulary: int | None = None
    max_positions: int | None = None
    # Why, if the config's number of positions is not the reason.
    max_positions_cause: str | None = None
    # The tokens that no row may have, each with the config's field that names it.
    placeholders: tuple[tuple[int, str], ...] = ()


def tokenizer_files(folder: Path) -> list[Path]:
    """Those that `folder` has, relative to it."""
    paths = (path for pattern in TOKENIZER_PATTERNS for path in folder.glob(pattern))
    return sorted(path.relative_to(folder) for path in paths if path.is_file())


def copy_tokenizer(source: Path, destination: Path) -> None:
    if (source / TEMPLATE_FILE).is_file():
        _remove_named_templates(destination)
    for name in tokenizer_files(source):
        (destination / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, destination / name)


def replace_chat_template(folder: Path, template: str) -> None:
    _remove_named_templates(folder)
    remove_processor_template(folder)
    (folder / TEMPLATE_FILE).write_text(template, encoding="utf-8")


def _remove_named_templates(folder: Path) -> None:
    """Beside another template, they would still take the rows with tools."""
    shutil.rmtree(folder / NAMED_TEMPLATES, ignore_errors=True)


def copy_code(model_dir: Path, destination: Path) -> None:
    """Copies the code that a model's or a tokenizer's config names, without running it."""
    configs = [model_dir / name for name in (CONFIG, "tokenizer_config.json")]
    if any(path.exists() and read_json_object(path).get("auto_map") for path in configs):
        for path in model_dir.glob(CODE_PATTERN):
            shutil.copyfile(path, destination / path.name)


def copy_side_files(model_dir: Path, destination: Path) -> None:
    paths = {path for pattern in SIDE_FILE_PATTERNS for path in model_dir.glob(pattern)}
    # The result's tokenizer may be another.
    for path in paths - {model_dir / name for name in tokenizer_files(model_dir)}:
        if path.is_file():
            shutil.copyfile(path, destination / path.name)


def check_config(folder: Path) -> None:
    path = folder / CONFIG
    if not path.exists():
        hint = ""
        if (configs_folder(folder) / "adapter_config.json").exists():
            hint = "; it is an adapter, and --model takes its base model"
        elif is_checkpoint(folder):
            hint = "; it is a checkpoint, of which `graft checkpoint consolidate` makes a model"
        raise InputError(f"{folder} has no {CONFIG}{hint}")
    config = read_json_object(path)
    if not isinstance(config.get("model_type"), str):
        raise InputError(f"{path} names no model_type")
    # Transformers would load that file, whatever else the folder holds.
    if (named := config.get("transformers_weights")) not in (None, MODEL_WEIGHTS, WEIGHT_INDEX):
        raise InputError(
            f"{path} names its weights as {named!r}, and Graft reads only {MODEL_WEIGHTS} or "
            f"{WEIGHT_INDEX}; rename the file, and remove transformers_weights from the config"
        )


def limits_from_config(folder: Path) -> Limits:
    """The limits for a look at data, which should not have to wait for an export."""
    if not (folder / CONFIG).exists():
        return Limits()
    parts = config_parts(read_json_object(folder / CONFIG))

    def first_of(*keys: str) -> int | None:
        values = (part.get(key) for part in reversed(parts) for key in keys)
        return next((value for value in values if type(value) is int), None)

    return Limits(first_of("vocab_size"), first_of("max_position_embeddings", "n_positions"))


def has_given_graph(model: Path) -> bool:
    """Whether a file or a folder is a model that Transformers knows nothing of."""
    return (model / GIVEN_GRAPH).exists() if model.is_dir() else model.suffix in (".mlir", ".pt2")
