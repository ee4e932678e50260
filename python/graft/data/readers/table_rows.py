"""Reads CSV and TSV. Every cell is text, so numbers stay as they were typed."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain

from graft.data.readers.record import (
    MAX_ROW_CHARACTERS,
    Place,
    Reading,
    Record,
    Records,
    TableRecord,
)
from graft.data.readers.table_layout import Layout, find_layout, guess_layout
from graft.data.readers.text_file import TextFile
from graft.support.console import count

_LINES_SAMPLED = 400
_CHARACTERS_SAMPLED = 2**18

Lines = Iterator[tuple[Place, str]]


def read_table(file: TextFile, reading: Reading) -> Records:
    lines = file.lines()
    first_lines = sample_lines(lines)
    texts = [text for _, text in first_lines]
    layout = find_layout(texts, reading.is_header) or guess_layout(texts)
    if layout is None:
        return
    for place, text in first_lines[: layout.header_index]:
        if text.strip(f"{layout.delimiter} \n") and not text.lower().startswith("sep="):
            reading.note(place, "skipped, because it is above the header")

    for place, cells in _rows(chain(first_lines[layout.header_index + 1 :], lines), layout):
        stripped = [cell.strip() for cell in cells]
        if stripped == layout.names:
            reading.note(place, "skipped, because it repeats the header")
        elif any(stripped):
            yield place, _record(cells, layout.names, place)


def sample_lines(lines: Lines) -> list[tuple[Place, str]]:
    """Takes enough of the first lines to tell a table's layout."""
    # The limit is the module's, not a reader's. Ours is checked with the line's number at hand.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
    sample, characters = [], 0
    for place, text in lines:
        sample.append((place, text))
        characters += len(text)
        if len(sample) == _LINES_SAMPLED or characters > _CHARACTERS_SAMPLED:
            break
    return sample


def _rows(lines: Iterable[tuple[Place, str]], layout: Layout) -> Iterator[tuple[Place, list[str]]]:
    """Each row with its first line. A quoted cell may span several."""
    start: Place | None = None
    first_line, characters = "", 0

    def texts() -> Iterator[str]:
        nonlocal start, first_line, characters
        for place, text in lines:
            if start is None:
                start, first_line, characters = place, text, 0
            characters += len(text)
            if characters > MAX_ROW_CHARACTERS + 1:
                raise start.too_large()
            yield text

    rows = layout.split(texts())
    while True:
        start = None
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            assert start is not None
            # As in: "Yes", she said. On one line, the quotes can only be the cell's own.
            if not (layout.has_optional_quotes and characters == len(first_line)):
                raise start.error(
                    f"a cell's quotes do not pair up ({error}); put the cell in quotes, and "
                    "double the quotes inside it"
                ) from None
            cells = first_line.removesuffix("\n").split(layout.delimiter)
        assert start is not None
        yield start, cells


def _record(cells: list[str], names: list[str], place: Place) -> Record:
    # A delimiter may end every line, or only some.
    width = max(index for index, name in enumerate(names, 1) if name or index == 1)
    if len(cells) < width or any(cell.strip() for cell in cells[len(names) :]):
        raise place.error(
            f"the row has {count(len(cells), 'cell')}, but the header has {len(names)}; "
            "a cell that holds the delimiter or a line break must be in quotes"
        )
    record = TableRecord()
    for name, cell in zip(names, cells, strict=False):
        if name and record.setdefault(name, cell) != cell:
            raise place.error(f"two columns are named {name}, and their cells differ")
    return record
