"""Tells a base model from others by a few hundred bytes of each tensor, whatever its size.

Copies count as the same model: resharded, converted to another float type, or quantized.
"""

import hashlib
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from graft.errors import InputError
from graft.model.weights import FLOAT_BYTES, StoredTensor, quantized_keys, stored_tensors
from graft.support.files import read_json_object, write_json

BASE_FINGERPRINT = "graft_base.json"
_FORMAT = {"format": "graft-base", "version": 1}
# From a tensor's start, middle and end.
_VALUES_A_RUN = 64
_LARGEST_FLOAT16 = 65504.0

# For each key, digests of its sample as rounded to bfloat16 and as rounded to float16. A copy in
# another float type agrees with its original in at least one of them.
Fingerprint = dict[str, list[str]]
_Pairs = dict[str, tuple[list[str], list[str]]]


def fingerprint_of(model_dir: Path) -> Fingerprint:
    tensors = stored_tensors(model_dir)
    quantized = quantized_keys(tensors)
    # Codes don't tell which values they came from, but `graft quantize` has noted that.
    original = (_read(model_dir) or {}) if quantized else {}
    return {key: original[key] for key in sorted(quantized) if key in original} | {
        key: _digests(_sample_of(tensor))
        for key, tensor in tensors.items()
        if tensor.header.dtype in FLOAT_BYTES and key not in quantized
    }


def write_fingerprint(model_dir: Path, destination: Path) -> None:
    """Notes in `destination` that it was made from the model."""
    # The Hub's cache names a model's folder after its commit.
    commit = model_dir.name if model_dir.parent.name == "snapshots" else None
    content = {"commit": commit, "tensors": fingerprint_of(model_dir)}
    write_json(destination / BASE_FINGERPRINT, _FORMAT | content)


def commit_of_base(result_dir: Path) -> object:
    return read_json_object(result_dir / BASE_FINGERPRINT).get("commit")


def describe_difference(
    result_dir: Path, model_dir: Path, spellings: Callable[[], Iterable[Sequence[str]]] = tuple
) -> str | None:
    """How the model differs from the base of a result. None also if that has no fingerprint.

    `spellings` gives the keys of each of the model's tensors, for files that use different ones.
    """
    recorded = _read(result_dir)
    if recorded is None:
        return None
    actual = fingerprint_of(model_dir)
    pairs = _paired(recorded, actual)
    if len(pairs) < min(len(recorded), len(actual)) and not _differing(pairs):
        for keys in spellings():
            old, new = ([key for key in keys if key in side] for side in (recorded, actual))
            if old and new and pairs.keys().isdisjoint(new):
                pairs[new[0]] = recorded[old[0]], actual[new[0]]
    differing = _differing(pairs)
    if not differing:
        return None
    return f"{len(differing)} of {len(pairs)} tensors differ, such as {differing[0]}"


def _differing(pairs: _Pairs) -> list[str]:
    return [key for key, (old, new) in pairs.items() if all(map(str.__ne__, old, new))]


def _sample_of(tensor: StoredTensor) -> list[float]:
    elements = tensor.size // FLOAT_BYTES[tensor.header.dtype]
    length = min(_VALUES_A_RUN, elements)
    starts = (0, (elements - length) // 2, elements - length)
    return [value for start in starts for value in tensor.floats(start, length)]


def _digests(values: Sequence[float]) -> list[str]:
    count = len(values)
    bits = struct.unpack(f"<{count}I", struct.pack(f"<{count}f", *values))
    # To the nearest, and from a tie to the even one.
    bfloat16 = struct.pack(f"<{count}I", *((it + 0x7FFF + (it >> 16 & 1)) >> 16 for it in bits))
    in_range = (it if abs(it) <= _LARGEST_FLOAT16 else math.inf for it in values)
    float16 = struct.pack(f"<{count}e", *in_range)
    return [hashlib.sha256(content).hexdigest()[:8] for content in (bfloat16, float16)]


def _paired(recorded: Fingerprint, actual: Fingerprint) -> _Pairs:
    """The tensors that both have. Only one side may prefix its keys, as with `transformer.`."""
    unprefixed = {key.partition(".")[2]: digests for key, digests in recorded.items()}
    pairs = {}
    for key, digests in actual.items():
        if old := recorded.get(key) or recorded.get(key.partition(".")[2]) or unprefixed.get(key):
            pairs[key] = old, digests
    return pairs


def _read(folder: Path) -> Fingerprint | None:
    path = folder / BASE_FINGERPRINT
    if not path.exists():
        return None
    content = read_json_object(path)
    tensors = content.get("tensors")
    if (
        any(content.get(key) != value for key, value in _FORMAT.items())
        or not isinstance(tensors, dict)
        or not all(_is_pair_of_digests(entry) for entry in tensors.values())
    ):
        raise InputError(f"{path} is not version {_FORMAT['version']} of Graft's fingerprints")
    return tensors


def _is_pair_of_digests(entry: object) -> bool:
    return isinstance(entry, list) and [type(it) for it in entry] == [str, str]
