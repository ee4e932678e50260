"""Opens a text file, and counts its lines for messages."""

import bz2
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from graft.data.readers.record import MAX_ROW_CHARACTERS, Place
from graft.errors import InputError

# By the end of a file's name.
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_LINES_BETWEEN_REPORTS = 64


class TextFile:
    """Lines end at LF, CRLF or CR, and come with LF. U+2028 does not end one."""

    def __init__(self, name: str, stream: io.TextIOWrapper, report: Callable[[], None]) -> None:
        self.name = name
        self._stream = stream
        self._report = report

    def lines(self) -> Iterator[tuple[Place, str]]:
        place = Place(self.name, 1)
        while line := self._read(self._stream.readline, MAX_ROW_CHARACTERS + 1, place):
            if len(line) > MAX_ROW_CHARACTERS and not line.endswith("\n"):
                raise place.too_large()
            if place.number % _LINES_BETWEEN_REPORTS == 0:
                self._report()
            # Files that were joined with `cat` have a byte-order mark in the middle.
            yield place, line.removeprefix("\ufeff")
            place = Place(self.name, place.number + 1)

    def read(self, characters: int, line: int) -> str:
        """The next characters, which start on `line`."""
        self._report()
        return self._read(self._stream.read, characters, Place(self.name, line))

    def _read(self, read: Callable[[int], str], characters: int, place: Place) -> str:
        advice = (
            f"not valid {self._stream.encoding.upper().removesuffix('-SIG')}; save the file as "
            "UTF-8, or if it is compressed, end its name in .gz, .bz2 or .xz"
        )
        try:
            text = read(characters)
        except UnicodeError:
            raise place.error(advice) from None
        try:
            text.encode()
        except UnicodeError as error:
            number = place.number + text.count("\n", 0, getattr(error, "start", 0))
            raise Place(self.name, number).error(advice) from None
        return text


@contextmanager
def open_text(path: Path, advance_to: Callable[[float], None]) -> Iterator[TextFile]:
    with ExitStack() as stack:
        raw = content = stack.enter_context(path.open("rb"))
        size = max(path.stat().st_size, 1)
        try:
            if decompress := DECOMPRESSORS.get(path.suffix.lower()):
                content = stack.enter_context(decompress(raw))
            # JSON allows the same encodings as we do. The decoder reads ahead, and escaping bad
            # bytes puts off their error until their line.
            encoding = json.detect_encoding(content.peek(4))
            stream = io.TextIOWrapper(content, encoding, errors="surrogateescape")
            stack.enter_context(stream)
            yield TextFile(str(path), stream, lambda: advance_to(raw.tell() / size))
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            # The system's errors have a number, and those of gzip and bz2 have none.
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is damaged or cut short, or not compressed as its name says: {error}"
            ) from None
