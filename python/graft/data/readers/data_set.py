"""Reads a Hugging Face data set, from the Hub or from a folder that `save_to_disk` wrote."""

import re
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from graft.data.readers.files import SUFFIXES
from graft.data.readers.record import Reading, Records
from graft.errors import InputError
from graft.support.activity import activity

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SAVED_FILES = ("state.json", "dataset_dict.json")


@dataclass(frozen=True)
class DataSet:
    name: str
    config: str | None
    split: str

    def __str__(self) -> str:
        return f"{self.name} ({self.split})"

    def files(self) -> list[Path]:
        """Those that hold the rows, after any download."""
        return [Path(entry["filename"]) for entry in self._rows.cache_files]

    def records(self, reading: Reading) -> Records:
        from graft.data.readers.arrow_rows import BATCH_ROWS, read_batches

        batches = self._rows.with_format("arrow").iter(BATCH_ROWS)
        return read_batches(str(self), batches, len(self._rows), reading)

    @cached_property
    def _rows(self) -> Any:
        return _load(self)


def names_data_set(name: str) -> bool:
    """A name that could be a mistyped file's is not sent to the Hub."""
    path = Path(name)
    if path.exists():
        return any((path / file).is_file() for file in _SAVED_FILES)
    looks_local = path.parent.exists() or name.lower().endswith(SUFFIXES)
    return bool(_HUB_NAME.fullmatch(name)) and not looks_local


def _load(data_set: DataSet) -> Any:
    name, is_saved = data_set.name, Path(data_set.name).exists()
    if find_spec("datasets") is None:
        raise InputError(
            f"{name} is not a file; to read it as a Hugging Face data set, `pip install datasets`"
        )
    import datasets

    datasets.disable_progress_bars()
    try:
        if is_saved:
            rows = datasets.load_from_disk(name, keep_in_memory=False)
        else:
            with activity(f"Fetching the data set {data_set}"):
                rows = datasets.load_dataset(
                    name, data_set.config, split=data_set.split, keep_in_memory=False
                )
    except Exception as error:  # Those of the HTTP library, of Arrow and of every builder.
        cause = " ".join(str(error).partition("Example of usage")[0].split())
        hint = "; name one with --dataset-config" if "Config name is missing" in cause else ""
        raise InputError(f"cannot load {name} as a Hugging Face data set: {cause}{hint}") from None
    if not isinstance(rows, datasets.DatasetDict):
        return rows
    if data_set.split not in rows:
        raise InputError(
            f"{name} has no split {data_set.split}, but {', '.join(map(str, rows))}; name one "
            "with --dataset-train-split or --dataset-test-split"
        )
    return rows[data_set.split]
