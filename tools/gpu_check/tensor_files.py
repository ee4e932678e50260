"""Safetensors files, with nothing but PyTorch."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import torch

Tensors = dict[str, torch.Tensor]

_DTYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16, "U8": torch.uint8}
BFLOAT16_BYTES = 2


def read_tensors(path: Path, device: str = "cpu") -> Tensors:
    """One at a time, so that a model on its way to a GPU is never whole in host memory."""
    tensors = {}
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        for name, entry in json.loads(file.read(header_bytes)).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                data = bytearray(end - first)
                file.seek(8 + header_bytes + first)
                if file.readinto(data) != len(data):
                    raise OSError(f"{path} ends within {name}")
                values = torch.frombuffer(data, dtype=_DTYPES[entry["dtype"]])
                tensors[name] = values.reshape(entry["shape"]).to(device)
    return tensors


def write_bfloat16_tensors(
    path: Path,
    shapes: Mapping[str, Sequence[int]],
    pieces_of: Callable[[str, int], Iterable[memoryview]],
) -> None:
    """`pieces_of(name, size)` gives the `size` bytes of a tensor."""
    sizes = {name: BFLOAT16_BYTES * math.prod(shape) for name, shape in shapes.items()}
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, size in sizes.items():
        header[name] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, size in sizes.items():
            file.writelines(pieces_of(name, size))
