"""The resolved options that a run leaves beside its adapter."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.options import Options
from graft.options.resolve import convert
from graft.options.table import LABELS_VERSION, SPECS, default_of
from graft.support.files import read_json_object
from graft.version import __version__

SAVED_OPTIONS = "graft_options.json"
_FORMAT = {"format": "graft-options", "version": 1}


def saved_form(options: Options) -> dict[str, object]:
    values = {name: getattr(options, name) for name in SPECS if "train" in SPECS[name].commands}
    # As in a run file, one data file needs no list.
    for name in ("data", "eval_data"):
        if len(values[name]) < 2:
            values[name] = next(iter(values[name]), None)
    versions = {"graft_version": __version__, "labels_version": options.labels_version}
    return {**_FORMAT, **versions, "options": values}


def saved_labels_version(path: Path) -> int:
    version = read_json_object(path).get("labels_version", 1)
    if type(version) is not int or not 1 <= version <= LABELS_VERSION:
        raise InputError(f"{path} has labels_version {version!r}, which this Graft does not know")
    return version


def read_saved_options(path: Path, names: Iterable[str]) -> dict[str, Any]:
    content = read_json_object(path)
    saved = content.get("options")
    if any(content.get(key) != value for key, value in _FORMAT.items()) or type(saved) is not dict:
        raise InputError(f"{path} is not version {_FORMAT['version']} of Graft's saved options")
    try:
        # An option that is newer than the file was at its default.
        return {
            name: default_of(name) if saved.get(name) is None else convert(name, saved[name])
            for name in names
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
