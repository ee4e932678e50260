"""Rows in the runtime's format (docs/reference/graft-run.md), written and read one at a time."""

import json
import shutil
import struct
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graft.data.row import Row

# The header's numbers are known only at the end, so it gets a fixed space, padded with blanks.
_HEADER_BYTES = 504
_DATA_START = 8 + _HEADER_BYTES


@contextmanager
def rows_writer(path: Path) -> Iterator[Callable[[Row], None]]:
    with (
        path.open("wb") as file,
        tempfile.TemporaryFile(dir=path.parent) as labels,
        tempfile.TemporaryFile(dir=path.parent) as offsets,
    ):
        token_count = row_count = 0

        def write(row: Row) -> None:
            nonlocal token_count, row_count
            layout = f"<{len(row.input_ids)}i"
            file.write(struct.pack(layout, *row.input_ids))
            labels.write(struct.pack(layout, *row.labels))
            token_count += len(row.input_ids)
            row_count += 1
            offsets.write(struct.pack("<q", token_count))

        file.seek(_DATA_START)
        offsets.write(struct.pack("<q", 0))
        yield write
        for part in (labels, offsets):
            part.seek(0)
            shutil.copyfileobj(part, file)
        file.seek(0)
        file.write(struct.pack("<Q", _HEADER_BYTES) + _header(token_count, row_count))


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    with rows_writer(path) as write:
        for row in rows:
            write(row)


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a file that `rows_writer` wrote."""
    with path.open("rb") as ids, path.open("rb") as labels, path.open("rb") as offsets:
        header = json.loads(ids.read(_DATA_START)[8:])
        labels.seek(_DATA_START + header["labels"]["data_offsets"][0])
        offsets.seek(_DATA_START + header["row_offsets"]["data_offsets"][0] + 8)
        start = 0
        while entry := offsets.read(8):
            (end,) = struct.unpack("<q", entry)
            yield Row(
                *(array("i", file.read(4 * (end - start))).tolist() for file in (ids, labels))
            )
            start = end


def _header(token_count: int, row_count: int) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "graft-rows", "version": "1"}}
    start = 0
    for name, bits, length in (
        ("input_ids", 32, token_count),
        ("labels", 32, token_count),
        ("row_offsets", 64, row_count + 1),
    ):
        end = start + length * bits // 8
        header[name] = {"dtype": f"I{bits}", "shape": [length], "data_offsets": [start, end]}
        start = end
    return json.dumps(header).encode().ljust(_HEADER_BYTES)
