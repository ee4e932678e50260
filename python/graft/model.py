"""A model's folder: finding it, and checking and copying its files without loading anything."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from graft.errors import InputError
from graft.files import read_json_object, require_utf8
from graft.hub import PartlyCachedError, download, download_files
from graft.options import Options
from graft.options.adapter_base import configs_folder, is_checkpoint
from graft.weights import MODEL_WEIGHTS, WEIGHT_INDEX, pickled_weight_files, weight_files

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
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
_TOKENIZER_PATTERNS = (
    *VOCABULARY_FILES,
    TEMPLATE_FILE,
    f"{NAMED_TEMPLATES}/*.jinja",
    "*.tiktoken",
    "added_tokens.json",
    "chat_template.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
)
# Transformers reads none of these where there is a tokenizer.json.
_SOURCES_OF_TOKENIZER_JSON = (*VOCABULARY_FILES[1:], "merges.txt", "*.tiktoken")
# Graft reads none of these, but a model that it writes needs them as much as its base does.
_SIDE_FILE_PATTERNS = (
    "*processor_config.json",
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
_WEIGHT_PATTERNS = ("*.safetensors", WEIGHT_INDEX)
_PICKLED_WEIGHT_PATTERNS = ("pytorch_model*.bin", "pytorch_model.bin.index.json")


@dataclass(frozen=True)
class Limits:
    """What a model can take. None is no known limit."""

    vocabulary: int | None = None
    max_positions: int | None = None
    # Why, if the config's number of positions is not the reason.
    max_positions_cause: str | None = None


def model_folder(options: Options, *, weights: bool = True, tokenizer: bool = True) -> Path:
    """The folder of `--model`, with its `weights` as safetensors."""
    # Imported late, because it builds on this module.
    from graft import conversion

    if options.model.endswith(".pt2") and not Path(options.model).is_dir():
        return conversion.from_saved_program(Path(options.model).expanduser(), weights=weights)
    folder = find_model(
        options.model,
        revision=revision_of(options),
        weights=weights,
        tokenizer=tokenizer,
        code=options.trust_remote_code,
    )
    if weights and not weight_files(folder) and pickled_weight_files(folder):
        check_config(folder)
        return conversion.with_safetensors(folder)
    return folder


def find_model(
    name: str,
    *,
    revision: str | None = None,
    weights: bool = True,
    tokenizer: bool = True,
    code: bool = False,
) -> Path:
    """The folder of a local or hub model. From the hub come only the parts asked for."""
    folder = Path(name)
    if name.startswith("~/"):
        folder = folder.expanduser()
    if folder.is_file():
        raise InputError(f"{name} is a file; --model takes the folder that holds {CONFIG}")
    if folder.is_dir():
        if weights or tokenizer:
            require_utf8(folder.absolute())
        if revision not in (None, "main"):
            raise InputError(f"--revision is for a model on the Hub, and {name} is a folder")
        return folder.absolute()
    if name.startswith(("/", ".", "~")) or name.count("/") > 1 or name.endswith("/"):
        raise InputError(f"the model folder {name} does not exist")

    patterns = [CONFIG]
    # An adapter beside the weights would be part of the model.
    patterns += (*_WEIGHT_PATTERNS, "adapter_config.json") if weights else ()
    # Its stop tokens decide labels.
    patterns += (GENERATION_CONFIG,) if weights or tokenizer else ()
    patterns += _TOKENIZER_PATTERNS if tokenizer else ()
    patterns += (CODE_PATTERN,) if code else ()
    folder = _download_what_is_needed(name, revision, patterns, side_files=weights)
    if weights and (folder / CONFIG).exists():
        if not weight_files(folder):
            folder = download(name, revision, [CONFIG, *_PICKLED_WEIGHT_PATTERNS])
        # An index may name files that no pattern takes, such as those in a subfolder.
        shards = weight_files(folder) or pickled_weight_files(folder)
        if missing := [path.relative_to(folder) for path in shards if not path.exists()]:
            folder = download_files(name, revision, missing)
    return folder.absolute()


def _download_what_is_needed(
    name: str, revision: str | None, patterns: list[str], *, side_files: bool
) -> Path:
    """Without a network, a cached model does without the files that change no result."""
    try:
        return download(name, revision, [*patterns, *(_SIDE_FILE_PATTERNS if side_files else ())])
    except PartlyCachedError as error:
        spare = _SOURCES_OF_TOKENIZER_JSON if (error.folder / "tokenizer.json").exists() else ()
    return download(name, revision, [pattern for pattern in patterns if pattern not in spare])


def tokenizer_files(folder: Path) -> list[Path]:
    """Those that `folder` has, relative to it."""
    paths = (path for pattern in _TOKENIZER_PATTERNS for path in folder.glob(pattern))
    return sorted(path.relative_to(folder) for path in paths if path.is_file())


def copy_tokenizer(source: Path, destination: Path) -> None:
    if (source / TEMPLATE_FILE).is_file():
        _remove_named_templates(destination)
    for name in tokenizer_files(source):
        (destination / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, destination / name)


def replace_chat_template(folder: Path, template: str) -> None:
    _remove_named_templates(folder)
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
    paths = {path for pattern in _SIDE_FILE_PATTERNS for path in model_dir.glob(pattern)}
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
    config = read_json_object(folder / CONFIG)

    def first_of(*keys: str) -> int | None:
        return next((config[key] for key in keys if type(config.get(key)) is int), None)

    return Limits(first_of("vocab_size"), first_of("max_position_embeddings", "n_positions"))


def revision_of(options: Options) -> str | None:
    """An adapter belongs on the revision that it was trained on, unless the user names another."""
    folder = options.adapter or options.init_adapter
    if options.revision or folder is None or Path(options.model).is_dir():
        return options.revision
    config = read_json_object(configs_folder(folder) / "adapter_config.json")
    is_its_base = config.get("base_model_name_or_path") == options.model
    revision = config.get("revision")
    return revision if is_its_base and isinstance(revision, str) else None
