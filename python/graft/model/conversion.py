"""Makes model folders, once and in the cache, of what the runtime cannot take as it is."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from graft.errors import InputError
from graft.model.config import untie
from graft.model.export_cache import frontend_version, graph_of
from graft.model.folder import CONFIG, GIVEN_GRAPH
from graft.model.tied_weights import may_store_ties_apart, stores_ties_apart
from graft.model.weights import MODEL_WEIGHTS, WEIGHT_INDEX, pickled_weight_files
from graft.support.console import say, warn
from graft.support.files import (
    cache_dir,
    digest_of,
    read_json_object,
    sync,
    write_atomically,
    write_json,
)
from graft.support.worker import call_in_worker

_CONFIG_OF_A_GRAPH = {"model_type": "exported_program"}


def with_safetensors(model_dir: Path) -> Path:
    """A folder with the `.bin` weights of `model_dir` converted, and links to its other files."""
    files = pickled_weight_files(model_dir)
    convert = partial(_convert_pickled_weights, files)
    folder = cached_folder([str(model_dir)], files, f"the .bin weights of {model_dir}", convert)
    link_other_files(model_dir, folder)
    return folder


def adapter_as_safetensors(path: Path, name: str) -> Path:
    """A file of that `name` with the tensors of an adapter's `.bin` file."""
    convert = partial(_convert_pickled_adapter, path, name)
    return cached_folder([name], [path], str(path), convert) / name


def with_ties_as_stored(model_dir: Path, trust_remote_code: bool) -> Path:
    """`model_dir`, or a folder of links with an untied config if its head has its own weights."""
    if not may_store_ties_apart(model_dir):
        return model_dir
    if not stores_ties_apart(model_dir, graph_of(model_dir, trust_remote_code).path):
        return model_dir
    warn(f"{model_dir / CONFIG} ties weights that differ in the files, so they are left untied")
    config = read_json_object(model_dir / CONFIG)
    untie(config)
    key = repr([str(model_dir), config])
    folder = cache_dir() / "converted" / hashlib.sha256(key.encode()).hexdigest()[:32]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / CONFIG, json.dumps(config, indent=2))
    except OSError as error:
        raise _unwritable_cache(folder, error) from None
    link_other_files(model_dir, folder)
    return folder


def link_other_files(model_dir: Path, folder: Path) -> None:
    wanted = {path.name: path for path in model_dir.iterdir()}
    for link in folder.iterdir():
        if link.is_symlink() and link.name not in wanted:
            link.unlink(missing_ok=True)
    for name, path in wanted.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(path)


def from_saved_program(path: Path, *, weights: bool) -> Path:
    """A folder with the graph of a `.pt2` file, and if asked its weights."""
    convert = partial(_convert_program, path, weights)
    return cached_folder([frontend_version(), str(weights)], [path], str(path), convert)


def weights_beside(graph: Path) -> Path:
    return graph.with_suffix(".safetensors")


def from_exported_graph(path: Path, *, weights: bool) -> Path:
    """A folder of links to an `.mlir` file and its weights, so that diagnostics name the file."""
    if not path.is_file():
        raise InputError(f"the graph {path} does not exist")
    links = {GIVEN_GRAPH: path.resolve()}
    if weights_beside(path).is_file():
        links[MODEL_WEIGHTS] = weights_beside(path).resolve()
    elif weights:
        raise InputError(
            f"{path} is a graph without weights; save them as {weights_beside(path)}, "
            "or only plan or compile it"
        )
    key = b"\0".join(map(bytes, links.values()))
    folder = cache_dir() / "converted" / hashlib.sha256(key).hexdigest()[:32]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / CONFIG, json.dumps(_CONFIG_OF_A_GRAPH))
        for name, target in links.items():
            with suppress(FileExistsError):
                (folder / name).symlink_to(target)
    except OSError as error:
        raise _unwritable_cache(folder, error) from None
    return folder


def cached_folder(
    settings: Sequence[str],
    files: Sequence[Path],
    what: str | None,
    convert: Callable[[Path], None],
) -> Path:
    """The folder that `convert` fills in a worker. `what` is for a message, if that takes long."""
    key = repr([*settings, *map(_identity, files)])
    folder = cache_dir() / "converted" / hashlib.sha256(key.encode()).hexdigest()[:32]
    if folder.is_dir():
        if _is_whole(folder):
            return folder
        shutil.rmtree(folder, ignore_errors=True)
    if what:
        say(f"Converting {what} (cached for later runs)")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
    except OSError as error:
        raise _unwritable_cache(folder, error) from None
    try:
        call_in_worker(convert, staging)
        sizes = {path.name: path.stat().st_size for path in staging.iterdir()}
        write_atomically(_sizes_path(folder), json.dumps(sizes))
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another run was quicker.
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return folder


def _unwritable_cache(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"cannot write to the cache {folder.parent}: {error.strerror}; set GRAFT_CACHE_DIR"
    )


def _sizes_path(folder: Path) -> Path:
    """Outside the folder, which passes for a model's."""
    return folder.with_suffix(".json")


def _is_whole(folder: Path) -> bool:
    with suppress(InputError, OSError):
        sizes = read_json_object(_sizes_path(folder))
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    return False


def _identity(path: Path) -> str:
    """A digest of the contents, which is computed again whenever the file may have changed."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    # Tools can set a file's time of modification back, but not that of its last change.
    stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = cache_dir() / "digests" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    with suppress(InputError, LookupError):
        if (known := read_json_object(memo))["stamp"] == stamp:
            return str(known["digest"])
    digest = digest_of(path)
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(memo, json.dumps({"stamp": stamp, "digest": digest}))
    return digest


# The rest runs in the worker.


def loaded_names_in(model_dir: Path, keys: list[str], trust_remote_code: bool) -> dict[str, str]:
    """For those `keys` that Transformers loads as they are, the names of the model's tensors."""
    from graft.frontend.huggingface import names_in_model

    return names_in_model(model_dir, keys, trust_remote_code)


def _convert_pickled_weights(files: Sequence[Path], folder: Path) -> None:
    from graft.frontend.tensor_files import load_pickled_tensors, save_tensors

    weight_map: dict[str, str] = {}
    for number, path in enumerate(files, 1):
        name = f"model-{number:05}-of-{len(files):05}.safetensors"
        tensors = load_pickled_tensors(path)
        save_tensors(tensors, folder / name)
        weight_map |= dict.fromkeys(tensors, name)
        sync(folder / name)
    write_json(folder / WEIGHT_INDEX, {"metadata": {}, "weight_map": weight_map})


def _convert_pickled_adapter(path: Path, name: str, folder: Path) -> None:
    from graft.frontend.tensor_files import load_pickled_tensors, save_tensors

    save_tensors(load_pickled_tensors(path), folder / name)
    sync(folder / name)


def _convert_program(path: Path, weights: bool, folder: Path) -> None:
    from graft.frontend.saved_program import read_program
    from graft.frontend.tensor_files import save_tensors

    text, tensors = read_program(path)
    (folder / GIVEN_GRAPH).write_text(text, encoding="utf-8")
    write_json(folder / CONFIG, _CONFIG_OF_A_GRAPH)
    if not weights:
        return
    if any(tensor.is_meta for tensor in tensors.values()):
        raise InputError(f"{path} holds no weights: it was exported on the meta device")
    floats = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    save_tensors(floats, folder / MODEL_WEIGHTS)
    sync(folder / MODEL_WEIGHTS)
