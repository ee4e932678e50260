"""Finds the tensors of safetensors files. Only the runtime loads them."""

import json
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from graft.errors import InputError
from graft.model.config import DTYPE_KEYS, config_parts
from graft.support.files import read_json_object

MODEL_WEIGHTS = "model.safetensors"
WEIGHT_INDEX = "model.safetensors.index.json"
_PICKLED_WEIGHTS = "pytorch_model.bin"
# One for each tensor. The largest mixtures of experts, quantized, have some hundred thousand.
_MAX_INDEX_VALUES = 1_000_000
_MAX_STATE_BYTES = 4096
_PIECE_BYTES = 2**22
_MAX_HEADER_BYTES = 25_000_000
_DTYPE_NAMES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
_QUANT_STATE = ".quant_state."


@dataclass(frozen=True)
class TensorHeader:
    dtype: str
    shape: tuple[int, ...]
    # From the start of the file.
    start: int
    end: int


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    header: TensorHeader

    @property
    def size(self) -> int:
        """In bytes."""
        return self.header.end - self.header.start

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self.path.open("rb", buffering=0) as file:
                return os.pread(file.fileno(), size, self.header.start + offset)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None

    def pieces(self, size: int) -> Iterator[bytes]:
        total = self.size
        return (self.read(offset, min(size, total - offset)) for offset in range(0, total, size))

    def floats(self, first: int, count: int) -> list[float]:
        """Its type must be one of `FLOAT_BYTES`."""
        dtype = self.header.dtype
        content = self.read(first * FLOAT_BYTES[dtype], count * FLOAT_BYTES[dtype])
        if dtype == "BF16":
            widened = bytearray(2 * len(content))
            widened[2::4], widened[3::4] = content[0::2], content[1::2]
            content = bytes(widened)
        return list(struct.unpack(f"<{count}{'e' if dtype == 'F16' else 'f'}", content))

    def has_values_of(self, other: "StoredTensor") -> bool:
        """Whatever float types the two are stored in, as the runtime compares them."""
        dtypes = {self.header.dtype, other.header.dtype}
        if self.header.shape != other.header.shape:
            return False
        if len(dtypes) == 1:
            pieces = self.pieces(_PIECE_BYTES), other.pieces(_PIECE_BYTES)
        elif dtypes <= FLOAT_BYTES.keys():
            pieces = self._float32_pieces(), other._float32_pieces()
        else:
            return False
        return all(map(bytes.__eq__, *pieces))

    def _float32_pieces(self) -> Iterator[bytes]:
        # Here, since every command loads this module and few need NumPy.
        import numpy as np

        dtype = self.header.dtype
        for piece in self.pieces(_PIECE_BYTES // 4 * FLOAT_BYTES[dtype]):
            if dtype == "BF16":
                yield (np.frombuffer(piece, "<u2").astype("<u4") << 16).tobytes()
            else:
                yield np.frombuffer(piece, f"<f{FLOAT_BYTES[dtype]}").astype("<f4").tobytes()


def stored_tensors(folder: Path) -> dict[str, StoredTensor]:
    return {key: it for path in weight_files(folder) for key, it in tensors_in(path).items()}


def tensors_in(path: Path) -> dict[str, StoredTensor]:
    return {key: StoredTensor(path, header) for key, header in read_header(path).items()}


def write_tensors(tensors: dict[str, StoredTensor], path: Path) -> None:
    """A piece at a time, where the safetensors library would hold them all."""
    offsets = [0, *accumulate(it.size for it in tensors.values())]
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    for index, (key, tensor) in enumerate(tensors.items()):
        layout = {"dtype": tensor.header.dtype, "shape": tensor.header.shape}
        header[key] = layout | {"data_offsets": offsets[index : index + 2]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values():
            file.writelines(tensor.pieces(_PIECE_BYTES))


def quantized_keys(keys: Iterable[str]) -> set[str]:
    """Those of quantized weights and of their parts, such as `NAME.absmax`."""
    keys = set(keys)
    weights = {key.rpartition(_QUANT_STATE)[0] for key in keys if _QUANT_STATE in key}
    return weights | {key for key in keys if key.rpartition(".")[0] in weights}


def read_header(path: Path) -> dict[str, TensorHeader]:
    try:
        file_size = path.stat().st_size
        with path.open("rb") as file:
            header_size = int.from_bytes(file.read(8), "little")
            if header_size > min(file_size - 8, _MAX_HEADER_BYTES):
                raise InputError(f"{path} is truncated, or is not a safetensors file")
            tensors = {
                name: TensorHeader(
                    str(entry["dtype"]),
                    tuple(map(int, entry["shape"])),
                    start=8 + header_size + int(entry["data_offsets"][0]),
                    end=8 + header_size + int(entry["data_offsets"][1]),
                )
                for name, entry in json.loads(file.read(header_size)).items()
                if name != "__metadata__"
            }
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} has a malformed safetensors header") from None

    if not all(8 + header_size <= tensor.start <= tensor.end for tensor in tensors.values()):
        raise InputError(f"{path} has a malformed safetensors header")
    needed = max((tensor.end for tensor in tensors.values()), default=0)
    if file_size < needed:
        raise InputError(f"{path} is truncated: it has {file_size:,} of {needed:,} bytes")
    return tensors


def weight_files(folder: Path) -> list[Path]:
    return _whole_or_shards(folder / MODEL_WEIGHTS, folder / WEIGHT_INDEX)


def pickled_weight_files(folder: Path) -> list[Path]:
    return _whole_or_shards(folder / _PICKLED_WEIGHTS, folder / f"{_PICKLED_WEIGHTS}.index.json")


def _whole_or_shards(whole: Path, index: Path) -> list[Path]:
    if whole.exists():
        return [whole]
    if not index.exists():
        return []
    weight_map = read_json_object(index, _MAX_INDEX_VALUES).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise InputError(f"{index} has no weight_map")
    names = sorted({str(name) for name in weight_map.values()})
    return [_shard(index, name) for name in names]


def _shard(index: Path, name: str) -> Path:
    """Links are followed, since the Hugging Face cache is made of them."""
    path = Path(os.path.normpath(name))
    if path.is_absolute() or path.parts[:1] in ((), ("..",)) or not name.isprintable():
        raise InputError(f"{index}: the shard {name!r} is not inside the model's folder")
    return index.parent / path


def require_weights(folder: Path) -> None:
    if not weight_files(folder):
        raise InputError(
            f"{folder} has no weights: no {MODEL_WEIGHTS} or {_PICKLED_WEIGHTS}, and no index of "
            "their shards"
        )


def stored_dtype(tensors: Mapping[str, StoredTensor], suffix: str = ".weight") -> str:
    """The one type of all weight matrices, or else float32, which holds any of them exactly."""

    def holds_matrices(name: str, shape: tuple[int, ...]) -> bool:
        # Fused experts. A convolution's kernel has three dims too, but a second one of 1.
        if len(shape) == 3:
            return shape[1] > 1 and name.endswith((suffix, "_proj"))
        return len(shape) == 2 and name.endswith(suffix)

    headers = (it.header for name, it in tensors.items() if holds_matrices(name, it.header.shape))
    dtypes = {it.dtype for it in headers if it.dtype[:1] in ("F", "B")}
    # Those are codes, and stay so.
    dtypes.discard("F8_E4M3")
    return _DTYPE_NAMES.get(dtypes.pop(), "float32") if len(dtypes) == 1 else "float32"


def configured_dtype(config: dict[str, object]) -> str:
    """The type that a model's config claims for its weights."""
    names = (part.get(key) for part in config_parts(config) for key in DTYPE_KEYS)
    name = next(filter(None, names), None)
    return name if isinstance(name, str) and name in _DTYPE_NAMES.values() else "float32"


def stored_group_size(folder: Path) -> object:
    """That of a quantized weight. None if there is none, or damage for the runtime to describe."""
    for path in weight_files(folder):
        for name, tensor in read_header(path).items():
            if _QUANT_STATE in name and 0 < tensor.end - tensor.start <= _MAX_STATE_BYTES:
                with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
                    file.seek(tensor.start)
                    return json.loads(file.read(tensor.end - tensor.start))["blocksize"]
    return None
