"""From `--model` to a folder on this machine."""

from collections.abc import Sequence
from pathlib import Path

from graft.errors import InputError
from graft.model.conversion import from_exported_graph, from_saved_program, with_safetensors
from graft.model.folder import (
    CODE_PATTERN,
    CONFIG,
    GENERATION_CONFIG,
    SIDE_FILE_PATTERNS,
    TOKENIZER_PATTERNS,
    VOCABULARY_FILES,
    check_config,
)
from graft.model.hub import PartlyCachedError, download, download_files
from graft.model.processor import PROCESSOR_CONFIG
from graft.model.weights import WEIGHT_INDEX, pickled_weight_files, weight_files
from graft.options import Options
from graft.options.adapter_base import configs_folder
from graft.support.files import read_json_object, require_utf8

# Transformers reads none of these where there is a tokenizer.json.
_SOURCES_OF_TOKENIZER_JSON = (*VOCABULARY_FILES[1:], "merges.txt", "*.tiktoken")
_WEIGHT_PATTERNS = ("*.safetensors", WEIGHT_INDEX)
_PICKLED_WEIGHT_PATTERNS = ("pytorch_model*.bin", "pytorch_model.bin.index.json")


def model_folder(options: Options, *, weights: bool = True, tokenizer: bool = True) -> Path:
    """The folder of `--model`, with its `weights` as safetensors."""
    if options.model.endswith(".pt2") and not Path(options.model).is_dir():
        return from_saved_program(Path(options.model).expanduser(), weights=weights)
    if options.model.endswith(".mlirbc") and Path(options.model).is_file():
        raise InputError(f"{options.model} is bytecode; graft-opt prints it as an .mlir file")
    if options.model.endswith(".mlir") and not Path(options.model).is_dir():
        return from_exported_graph(Path(options.model).expanduser(), weights=weights)
    folder = find_model(
        options.model,
        revision=revision_of(options),
        weights=weights,
        tokenizer=tokenizer,
        code=options.trust_remote_code,
    )
    if weights and not weight_files(folder) and pickled_weight_files(folder):
        check_config(folder)
        return with_safetensors(folder)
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
    patterns += TOKENIZER_PATTERNS if tokenizer else ()
    patterns += (CODE_PATTERN,) if code else ()
    # A processor's config may hold the chat template.
    side_files = SIDE_FILE_PATTERNS if weights else (PROCESSOR_CONFIG,) if tokenizer else ()
    folder = _download_what_is_needed(name, revision, patterns, side_files)
    if weights and (folder / CONFIG).exists():
        if not weight_files(folder):
            folder = download(name, revision, [CONFIG, *_PICKLED_WEIGHT_PATTERNS])
        # An index may name files that no pattern takes, such as those in a subfolder.
        shards = weight_files(folder) or pickled_weight_files(folder)
        if missing := [path.relative_to(folder) for path in shards if not path.exists()]:
            folder = download_files(name, revision, missing)
    return folder.absolute()


def _download_what_is_needed(
    name: str, revision: str | None, patterns: list[str], side_files: Sequence[str]
) -> Path:
    """Without a network, a cached model does without the files that change no result."""
    try:
        return download(name, revision, [*patterns, *side_files])
    except PartlyCachedError as error:
        spare = _SOURCES_OF_TOKENIZER_JSON if (error.folder / "tokenizer.json").exists() else ()
    return download(name, revision, [pattern for pattern in patterns if pattern not in spare])


def revision_of(options: Options) -> str | None:
    """An adapter belongs on the revision that it was trained on, unless the user names another."""
    folder = options.adapter or options.init_adapter
    if options.revision or folder is None or Path(options.model).is_dir():
        return options.revision
    config = read_json_object(configs_folder(folder) / "adapter_config.json")
    is_its_base = config.get("base_model_name_or_path") == options.model
    revision = config.get("revision")
    return revision if is_its_base and isinstance(revision, str) else None
