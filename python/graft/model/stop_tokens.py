"""The ids on which a model's generation stops, in its configs."""

from pathlib import Path
from typing import Any

from graft.model.config import config_parts
from graft.model.folder import CONFIG, GENERATION_CONFIG
from graft.support.files import read_json_object, write_json

_KEY = "eos_token_id"


def stop_ids(folder: Path) -> list[int]:
    return _ids(_generation_config(folder).get(_KEY))


def add_stop_ids(model_dir: Path, destination: Path, ids: list[int]) -> None:
    """Makes a result of `model_dir` stop on `ids` too, of which the first ends a plain answer.

    Writes nothing if it does already.
    """
    source = destination if (destination / GENERATION_CONFIG).is_file() else model_dir
    generation = _generation_config(source)
    known = _ids(generation.get(_KEY))
    if set(ids) <= set(known):
        return
    # With that mark, Transformers may take the model's config for the newer of the two.
    generation.pop("_from_model_config", None)
    write_json(destination / GENERATION_CONFIG, generation | {_KEY: _joined(ids, known)})
    # Converters read this one.
    if (destination / CONFIG).is_file():
        config = read_json_object(destination / CONFIG)
        for part in [it for it in config_parts(config) if it is config or _KEY in it]:
            own = part.get(_KEY)
            # Some models' configs take only a single id.
            part[_KEY] = _joined(ids, own) if isinstance(own, list) else ids[0]
        write_json(destination / CONFIG, config)


def _generation_config(folder: Path) -> dict[str, Any]:
    """As in Transformers, the model's config stands in for a missing one."""
    if (folder / GENERATION_CONFIG).is_file():
        return read_json_object(folder / GENERATION_CONFIG)
    config = read_json_object(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    return {
        key: part[key]
        for part in reversed(config_parts(config))
        for key in ("bos_token_id", _KEY, "pad_token_id")
        if part.get(key) is not None
    }


def _joined(first: list[int], second: list[int]) -> list[int]:
    return list(dict.fromkeys([*first, *second]))


def _ids(value: object) -> list[int]:
    values = value if isinstance(value, list) else [value]
    return [it for it in values if type(it) is int and it >= 0]
