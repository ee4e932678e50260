"""Which of a folder's files Graft wrote. It may replace or delete those, and no others.

Results are listed with their digests in a record, so one that the user has changed is the user's.
What the runtime writes while it trains is known by its content, since a run can end at any moment.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from graft.adapter.config import ADAPTER_CONFIG
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.errors import InputError
from graft.model.folder import CODE_PATTERN, CONFIG, GENERATION_CONFIG, GIVEN_GRAPH, tokenizer_files
from graft.model.weights import MODEL_WEIGHTS, WEIGHT_INDEX
from graft.options.saved import SAVED_OPTIONS
from graft.support.files import read_json_object, write_atomically

RECORD = "graft_files.json"
METRICS = "metrics.jsonl"
TRACE = "graft_trace.json"
PLOT = "training.svg"
MODEL_CARD = "README.md"
EVENTS_FOLDER = "tensorboard"
EVENTS_SUFFIX = ".graft"
MODEL_SHARDS = "model*.safetensors"

# The parts of a record. A folder can hold both.
RESULTS = "results"
JOB = "job"

# The digest of a file that is yet to be written, and so is Graft's whatever it holds.
PENDING = None
Digests = dict[str, str | None]

_FORMAT = {"format": "graft-files", "version": 1}
_START_BYTES = 4096
_SIGNATURES = {
    RECORD: rb'\{\s*"format": "graft-files"',
    SAVED_OPTIONS: rb'\{\s*"format": "graft-options"',
    METRICS: rb'\Z|\{"step":\d+,"loss":.*"supervised_tokens":',
    TRACE: rb'\{"traceEvents": \[\n',
    MODEL_CARD: rb"(?s).*<!-- Graft wrote this card",
}
# The safetensors library puts a tensor's type before its offsets.
_WEIGHTS_SIGNATURE = rb'(?s).*"data_offsets":\[\d+,\d+\],"dtype"'
_CHECKPOINT = re.compile(r"checkpoint-[1-9][0-9]*")
_IN_A_CHECKPOINT = re.compile(r"manifest\.json|timed|files|shard-\d+-.*\.safetensors")
_BLOCK_BYTES = 2**16
_BLOCKS_SAMPLED = 512


class Ownership:
    """What Graft has written into `folder`. Names are relative to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._record = _read_record(folder / RECORD)
        self._unrecorded = {
            part: [str(path.relative_to(folder)) for path in find(folder)]
            for part, find in ((RESULTS, _unrecorded_results), (JOB, _unrecorded_job))
            if part not in self._record
        }

    def has_record(self, part: str) -> bool:
        return part in self._record

    def names(self, part: str) -> list[str]:
        """Those that the record lists, or that a release without records would have written."""
        return list(self._record[part]) if part in self._record else self._unrecorded[part]

    def owns(self, name: str) -> bool:
        path = self.folder / name
        # Graft makes no links.
        if not path.is_file() or any((self.folder / it).is_symlink() for it in _steps_to(name)):
            return False
        if name in _SIGNATURES and begins_as(path, _SIGNATURES[name]):
            return True
        if name.startswith(f"{EVENTS_FOLDER}/") and name.endswith(EVENTS_SUFFIX):
            return True
        return any(self._is_listed(name, part) for part in (RESULTS, JOB))

    def is_foreign(self, name: str) -> bool:
        return os.path.lexists(self.folder / name) and not self.owns(name)

    def entries(self, names: Iterable[str]) -> Digests:
        """For those of `names` that are Graft's."""
        return {name: sampled_digest(self.folder / name) for name in names if self.owns(name)}

    def write(self, part: str, digests: Digests) -> None:
        self._record[part] = dict(sorted(digests.items()))
        write_atomically(self.folder / RECORD, json.dumps(_FORMAT | self._record, indent=2) + "\n")

    def _is_listed(self, name: str, part: str) -> bool:
        if name not in self.names(part):
            return False
        digest = self._record.get(part, {}).get(name, PENDING)
        path = self.folder / name
        if name in (ADAPTER_WEIGHTS, MODEL_WEIGHTS):
            # A compiled job writes these without a word to the record.
            return begins_as(path, _WEIGHTS_SIGNATURE) or digest == sampled_digest(path)
        return digest is PENDING or digest == sampled_digest(path)


def without_outputs(paths: Iterable[Path]) -> list[Path]:
    """Leaves out the files and folders that some command of Graft's wrote."""
    ownership_of = cache(Ownership)

    def is_output(path: Path) -> bool:
        if path.is_dir():
            return any(path.iterdir()) and all(map(is_output, path.iterdir()))
        return any(
            is_checkpoint(folder) or ownership_of(folder).owns(str(path.relative_to(folder)))
            for folder in path.parents[:2]
        )

    return [path for path in paths if not is_output(path.absolute())]


def is_checkpoint(folder: Path) -> bool:
    return begins_as(folder / "manifest.json", rb'(?s).{0,64}"format": "graft-checkpoint"')


def checkpoint_names(folder: Path) -> list[Path]:
    """All that is named as a checkpoint, whoever wrote it."""
    return sorted(it for it in folder.glob("checkpoint-*") if _CHECKPOINT.fullmatch(it.name))


def foreign_part_of(checkpoint: Path) -> Path | None:
    """Something in it that Graft did not write. A damaged checkpoint is still Graft's."""
    if checkpoint.is_symlink() or not checkpoint.is_dir():
        return checkpoint
    entries = sorted(checkpoint.iterdir())
    if entries and not (is_checkpoint(checkpoint) or any(checkpoint.glob("shard-*"))):
        return checkpoint
    for path in entries:
        if not _IN_A_CHECKPOINT.fullmatch(path.name):
            return path
    with suppress(InputError, LookupError, TypeError):
        listed = {file["name"] for file in read_json_object(checkpoint / "manifest.json")["files"]}
        attached = sorted(checkpoint.glob("files/*"))
        return next((path for path in attached if f"files/{path.name}" not in listed), None)
    return None


def sampled_digest(path: Path) -> str:
    """Of all of a small file, and of evenly spaced blocks of one as large as a model."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS_SAMPLED)):
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:32]


def begins_as(path: Path, pattern: bytes) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return re.match(pattern, file.read(_START_BYTES)) is not None
    return False


def _steps_to(name: str) -> list[Path]:
    return [Path(name), *Path(name).parents[:-1]]


def _read_record(path: Path) -> dict[str, Digests]:
    content = _json_if_valid(path)
    if any(content.get(key) != value for key, value in _FORMAT.items()):
        return {}
    return {
        part: {name: digest for name, digest in content[part].items() if _stays_inside(name)}
        for part in (RESULTS, JOB)
        if isinstance(content.get(part), dict)
    }


def _stays_inside(name: str) -> bool:
    """A record comes along with a downloaded folder, and could name anything."""
    return name.isprintable() and not Path(name).is_absolute() and ".." not in Path(name).parts


def _unrecorded_results(folder: Path) -> list[Path]:
    weights = [
        path
        for pattern in (ADAPTER_WEIGHTS, MODEL_SHARDS)
        for path in folder.glob(pattern)
        if begins_as(path, _WEIGHTS_SIGNATURE)
    ]
    options = _json_if_valid(folder / SAVED_OPTIONS).get("options")
    if isinstance(options, dict):
        is_model = options.get("full_finetune")
        names = [SAVED_OPTIONS, PLOT, *([] if is_model else [ADAPTER_CONFIG])]
        if options.get("report_to") == "tensorboard":
            events = folder.glob(f"{EVENTS_FOLDER}/events.out.tfevents.*")
            names += (f"{EVENTS_FOLDER}/{it.name}" for it in events if it.suffix != EVENTS_SUFFIX)
    elif weights and (folder / WEIGHT_INDEX).exists():
        is_model, names = True, [WEIGHT_INDEX, GIVEN_GRAPH]
    else:
        return []
    names += map(str, tokenizer_files(folder))
    paths = [*weights, *(folder / name for name in names)]
    if is_model:
        paths += [folder / CONFIG, folder / GENERATION_CONFIG]
        has_code = "auto_map" in _json_if_valid(folder / CONFIG)
        paths += folder.glob(CODE_PATTERN) if has_code else ()
    return paths


def _unrecorded_job(folder: Path) -> list[Path]:
    job = _json_if_valid(folder / "job.json")
    if not {"program", "train_rows", "checkpoints"} <= job.keys():
        return []
    names = ("job.json", "program.json", "train_rows.safetensors", "eval_rows.safetensors")
    return [*(folder / name for name in names), *folder.glob("files-for-checkpoints/*")]


def _json_if_valid(path: Path) -> dict[str, Any]:
    with suppress(InputError, OSError):
        if path.is_file():
            return read_json_object(path)
    return {}
