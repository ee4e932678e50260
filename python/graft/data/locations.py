"""From the names after `--data` to files and data sets."""

import glob
from collections.abc import Sequence
from pathlib import Path

from graft.data.readers.data_set import DataSet, names_data_set
from graft.errors import InputError
from graft.output.ownership import without_outputs

Location = Path | DataSet


def locate(names: Sequence[str], config: str | None, split: str) -> tuple[Location, ...]:
    locations: list[Location] = []
    for name in names:
        path = Path(name)
        if names_data_set(name):
            locations.append(DataSet(name, config, split))
        elif path.exists() or not set(name) & set("*?["):
            locations.append(path)
        # Unlike `Path.glob`, this takes absolute patterns and passes over hidden files.
        elif matches := without_outputs(map(Path, glob.glob(name, recursive=True))):  # noqa: PTH207
            locations += sorted(matches, key=str)
        else:
            raise InputError(f"no data file matches {name}")
    # The shell may have expanded the pattern, and taken in the results of a run beside the data.
    named = [it for it in locations if isinstance(it, Path)]
    files = set(without_outputs(named) or named)
    kept = (it for it in locations if not isinstance(it, Path) or it in files)
    return tuple(_checked(it) if isinstance(it, Path) else it for it in kept)


def _checked(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"the data file {path} does not exist")
    if path.is_dir():
        # Taking all of them would train on a test file that lies beside the others.
        raise InputError(f"{path} is a folder; name its files, as in '{path / 'train*.jsonl'}'")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file; data is read more than once")
    return path
