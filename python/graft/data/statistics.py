"""Counts what happened to a source's rows, in memory that does not grow with them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from graft.data.readers.record import Place
from graft.data.row import Row
from graft.support.console import count, warn


@dataclass
class TokenizerUse:
    """What a result's tokenizer and configs must repeat. Empty if no tokenizer was needed."""

    class_name: str | None = None
    # The tokens that end the rows' answers and texts, that of a plain answer first.
    stop_ids: list[int] = field(default_factory=list)
    # The end token for the saved tokenizer, if generation would not stop on the model's own.
    new_eos: str | None = None


@dataclass
class Statistics:
    name: str
    max_length: int | None
    supervised_tokens: int = 0
    truncated: int = 0
    dropped: int = 0
    # The least --max-length that leaves any row a supervised token.
    least_useful_length: int = 0
    rows_by_length: dict[int, int] = field(default_factory=dict)
    # For each warning, how many rows earned it, and where the first one is.
    notes: dict[str, tuple[int, str]] = field(default_factory=dict)
    tokenizer_use: TokenizerUse = field(default_factory=TokenizerUse)

    @staticmethod
    def from_json(content: dict[str, Any]) -> "Statistics":
        lengths = {int(length): rows for length, rows in content["rows_by_length"].items()}
        use = TokenizerUse(**content["tokenizer_use"])
        return replace(Statistics(**content), rows_by_length=lengths, tokenizer_use=use)

    def keep(self, row: Row, *, truncated: bool) -> None:
        length = len(row.input_ids)
        self.rows_by_length[length] = self.rows_by_length.get(length, 0) + 1
        self.supervised_tokens += row.supervised_tokens
        self.truncated += truncated
        useful = row.truncated(self.least_useful_length or length).length_to_first_loss
        self.least_useful_length = useful or self.least_useful_length

    def drop(self, place: Place, reason: str) -> None:
        self.dropped += 1
        self.note(place, f"dropped, with {reason}")

    def note(self, place: Place, message: str) -> None:
        """Records a warning, to be shown once however many rows earn it."""
        where = f"{place.unit} {place.number}" if place.source == self.name else str(place)
        rows, first = self.notes.get(message, (0, where))
        self.notes[message] = rows + 1, first

    @property
    def rows(self) -> int:
        return sum(self.rows_by_length.values())

    @property
    def tokens(self) -> int:
        return self.most_tokens_in(self.rows)

    @property
    def longest(self) -> int:
        return max(self.rows_by_length)

    def most_tokens_in(self, rows: int) -> int:
        """The tokens of the `rows` longest rows."""
        tokens = 0
        for length in sorted(self.rows_by_length, reverse=True):
            taken = min(rows, self.rows_by_length[length])
            tokens += taken * length
            rows -= taken
        return tokens

    def warnings(self) -> list[str]:
        messages = [
            f"{count(rows, 'row')}, from {first}: {note}"
            for note, (rows, first) in self.notes.items()
        ]
        if self.truncated:
            rows = count(self.truncated, "row")
            messages.append(f"{rows} truncated to --max-length {self.max_length}")
        return messages

    def report(self, show: Callable[[str], None]) -> None:
        middle = (self.rows + 1) // 2
        median = self.most_tokens_in(middle) - self.most_tokens_in(middle - 1)
        show(
            f"{self.name}: {count(self.rows, 'row')}, {count(self.tokens, 'token')}, "
            f"{self.supervised_tokens:,} supervised; lengths {min(self.rows_by_length)} to "
            f"{self.longest}, median {median}; {self.truncated:,} truncated, "
            f"{self.dropped:,} dropped"
        )
        for message in self.warnings():
            warn(f"{self.name}: {message}")
