"""Tells a data file's format, and reads it."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from graft.data.readers.json_rows import read_json, read_json_lines
from graft.data.readers.plain_text import read_plain_text
from graft.data.readers.record import Reading, Records
from graft.data.readers.table_layout import find_layout
from graft.data.readers.table_rows import read_table, sample_lines
from graft.data.readers.text_file import DECOMPRESSORS, TextFile, open_text
from graft.errors import InputError

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_TEXT_SUFFIXES = (".txt", ".text", ".md")
_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (
    *DECOMPRESSORS,
    *_JSON_SUFFIXES,
    *_TABLE_SUFFIXES,
    *_TEXT_SUFFIXES,
    *_PARQUET_SUFFIXES,
)
_REFUSED = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a spreadsheet; save it as CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz"), "an archive; unpack it"),
    **dict.fromkeys(_PARQUET_SUFFIXES, "a compressed Parquet file; unpack it"),
    ".zst": "compressed with Zstandard; unpack it, or use gzip",
    ".pdf": "a PDF file; extract its text",
}
_CHARACTERS_SNIFFED = 2**16


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET_SUFFIXES


def read_file(path: Path, reading: Reading) -> Records:
    try:
        if is_parquet(path):
            from graft.data.readers.arrow_rows import read_parquet

            yield from read_parquet(path, reading)
            return
        reader = _text_reader(path, reading)
        with open_text(path, reading.advance_to) as file:
            yield from reader(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _text_reader(path: Path, reading: Reading) -> Callable[[TextFile], Records]:
    """The suffix decides, unless it is as vague as .txt, which spreadsheets give to tables."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    suffix = next((it for it in reversed(suffixes) if it not in DECOMPRESSORS), "")
    if suffix in _REFUSED:
        raise InputError(f"{path} is {_REFUSED[suffix]}")
    if suffix in _TABLE_SUFFIXES:
        return lambda file: read_table(file, reading)

    with open_text(path, lambda _: None) as file:
        start = file.read(_CHARACTERS_SNIFFED, line=1).lstrip("\ufeff").lstrip()
    first_line = start.partition("\n")[0].strip()
    is_text = suffix in _TEXT_SUFFIXES
    if suffix in _JSON_SUFFIXES or (not is_text and start[:1] in ("", "[", "{")):
        # Lines are read one at a time where they can be, so a broken one never blames the next.
        is_lines = suffix != ".json" and not first_line.startswith("[") and first_line != "{"
        return read_json_lines if is_lines else read_json
    if _is_json_row(first_line, reading):
        return read_json_lines

    with open_text(path, lambda _: None) as file:
        layout = find_layout([text for _, text in sample_lines(file.lines())], reading.is_header)
    if layout and (not is_text or (layout.header_index == 0 and len(layout.names) > 1)):
        return lambda file: read_table(file, reading)
    if is_text:
        return lambda file: read_plain_text(file, reading.sample_by)
    raise InputError(
        f"cannot tell the format of {path}; end its name in .jsonl, .json, .csv, .tsv, .parquet "
        "or .txt"
    )


def _is_json_row(line: str, reading: Reading) -> bool:
    with suppress(ValueError, RecursionError):
        return line.startswith("{") and reading.is_header(list(json.loads(line)))
    return False
