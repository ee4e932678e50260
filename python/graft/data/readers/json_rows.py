"""Reads JSON Lines, and JSON arrays without holding them in memory."""

import json
import re

from graft.data.readers.json_values import decode, decode_at
from graft.data.readers.record import MAX_ROW_CHARACTERS, Place, Record, Records
from graft.data.readers.text_file import TextFile
from graft.errors import InputError

_CHUNK_CHARACTERS = 2**20
_BLANKS = re.compile(r"[\s\ufeff]*")
# An error this near the end of what has been read may be a literal or an escape that goes on.
_LONGEST_TOKEN = 12


def read_json_lines(file: TextFile) -> Records:
    for place, line in file.lines():
        if line.isspace() or not line:
            continue
        try:
            record = decode(line.rstrip())
        except json.JSONDecodeError as error:
            cause = f"malformed JSON at column {error.colno}: {error.msg}"
            found = "" if line.lstrip().startswith("{") else f", not {line.strip()!r:.50}"
            raise place.error(f"{cause}; expected one object a line{found}") from None
        except InputError as error:
            raise place.error(error) from None
        if not isinstance(record, dict):
            raise place.error("expected JSON Lines, with one object a line")
        yield place, record


def read_json(file: TextFile) -> Records:
    """Objects, laid out in any way, in arrays or one after another."""
    scanner = _Scanner(file)
    while character := scanner.peek():
        if character != "[":
            yield scanner.take_object()
            continue
        scanner.skip()
        while scanner.peek() != "]":
            yield scanner.take_object()
            if scanner.peek() == ",":
                scanner.skip()
            elif scanner.peek() != "]":
                raise scanner.unexpected("a comma or ]")
        scanner.skip()


class _Scanner:
    """A window on a file, which holds at least the value that is being read."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._text = ""
        self._position = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blanks = _BLANKS.match(self._text, self._position)
            assert blanks is not None
            self._move_to(blanks.end())
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def skip(self) -> None:
        self._position += 1

    def unexpected(self, wanted: str) -> InputError:
        found = repr(self._text[self._position :][:20]) if self.peek() else "the end of the file"
        return self._place().error(f"malformed JSON: expected {wanted}, not {found}")

    def take_object(self) -> tuple[Place, Record]:
        if self.peek() != "{":
            raise self.unexpected("an object with a row's columns")
        place = self._place()
        while True:
            try:
                record, end = decode_at(self._text, self._position)
                break
            except json.JSONDecodeError as error:
                self._read_past(error, place)
            except InputError as error:
                raise place.error(error) from None
        if end - self._position > MAX_ROW_CHARACTERS:
            raise place.too_large()
        self._move_to(end)
        return place, record

    def _read_past(self, error: json.JSONDecodeError, place: Place) -> None:
        """Raises the error, unless it may only mean that the value goes on outside the window."""
        is_at_end = len(self._text) - error.pos <= _LONGEST_TOKEN
        if is_at_end or error.msg.startswith("Unterminated string"):
            if len(self._text) - self._position > MAX_ROW_CHARACTERS:
                raise place.too_large() from None
            if self._read_more():
                return
        self._move_to(error.pos)
        raise self._place().error(f"malformed JSON: {error.msg.removesuffix(' at')}") from None

    def _read_more(self) -> bool:
        rest = self._text[self._position :]
        # Doubling keeps the work on a long value linear.
        more = self._file.read(max(_CHUNK_CHARACTERS, len(rest)), self._line + rest.count("\n"))
        if more:
            self._text, self._position = rest + more, 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _place(self) -> Place:
        return Place(self._file.name, self._line)
