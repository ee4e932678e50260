"""Data files, with the options that say how to read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from graft.data.locations import Location, locate
from graft.data.readers.data_set import DataSet
from graft.data.readers.files import is_parquet, read_file
from graft.data.readers.record import Note, Place, Reading, Record
from graft.data.records import forms_v1
from graft.data.records.columns import Columns
from graft.data.records.fields import Fields
from graft.data.records.forms import ColumnsError, Example, Unwanted, fits_a_form, parse_record
from graft.data.row import Row
from graft.data.suggestions import has_chat_template, suggest_columns
from graft.errors import InputError
from graft.options import Options
from graft.options.table import LABELS_VERSION
from graft.support.console import count
from graft.support.files import digest_of


@dataclass(frozen=True)
class DataSource:
    locations: tuple[Location, ...]
    # None keeps rows whole.
    max_length: int | None
    columns: Columns = field(default_factory=Columns)
    sample_by: str = "line"
    # The share of the rows that is held out, with the seed that chooses them.
    held_out: tuple[float, int] | None = None
    labels_version: int = LABELS_VERSION
    # Only for advice in errors, which depends on the model. They are no part of the cache's key.
    options: Options | None = field(default=None, repr=False, compare=False)
    # Those of an earlier run: a row that has none of them is read as if none were named.
    has_inherited_columns: bool = False

    @staticmethod
    def from_options(names: Sequence[str], options: Options, *, split: str) -> "DataSource":
        locations = locate(names, options.dataset_config, split)
        held_out = (options.eval_share, options.seed) if options.eval_share else None
        return DataSource(
            locations,
            options.max_length,
            Columns.of(options),
            options.sample_by,
            held_out,
            options.labels_version,
            options,
            options.has_inherited_columns,
        )

    @property
    def name(self) -> str:
        first, *others = self.locations
        return f"{first} and {count(len(others), 'more file')}" if others else str(first)

    @property
    def has_data_set(self) -> bool:
        return any(isinstance(location, DataSet) for location in self.locations)

    @property
    def needs_arrow(self) -> bool:
        """Whether reading imports libraries that should not stay in memory during training."""
        return any(isinstance(it, DataSet) or is_parquet(it) for it in self.locations)

    @cached_property
    def digests(self) -> list[str]:
        """Of the files' contents, since a time stamp survives some edits and no copy."""
        return [digest_of(path) for path in self.files()]

    def files(self) -> list[Path]:
        return [path for location in self.locations for path in _files_of(location)]

    def examples(
        self, note: Note, advance_to: Callable[[float], None]
    ) -> Iterator[tuple[Place, Example | Unwanted]]:
        """`advance_to` takes the bytes that have been read."""
        start = 0
        for location in self.locations:
            size = sum(path.stat().st_size for path in _files_of(location))
            yield from self._examples(location, note, partial(_advance, advance_to, start, size))
            start += size

    def check_first_rows(self) -> bool:
        """Catches a wrong file or column at once. Returns whether they are tokenized already."""
        are_tokens = True
        for location in self.locations:
            first = next(self._examples(location, lambda *_: None, lambda _: None), None)
            if first is None:
                raise InputError(f"{location} has no rows")
            are_tokens &= isinstance(first[1], Row)
        return are_tokens

    def _examples(
        self, location: Location, note: Note, advance_to: Callable[[float], None]
    ) -> Iterator[tuple[Place, Example | Unwanted]]:
        reading = Reading(self._fits_a_form, self.sample_by, note, advance_to)
        if isinstance(location, Path):
            records = read_file(location, reading)
        else:
            records = location.records(reading)
        # Rows may do without a system turn, so a misspelt column shows only at the end.
        missing = None if self.has_inherited_columns else self.columns.system
        for place, record in records:
            if all(value is None for value in record.values()):
                note(place, "skipped, because it is blank")
                continue
            if missing and Fields(record).has_column(missing):
                missing = None
            for example in self._parse(place, record, note):
                yield place, example
        if missing:
            raise InputError(f"no row of {location} has the column {missing} of --system-column")

    def _fits_a_form(self, names: list[str]) -> bool:
        return fits_a_form(self._columns_for(dict.fromkeys(names)), names)

    def _columns_for(self, record: Record) -> Columns:
        if not self.has_inherited_columns:
            return self.columns
        names = self.columns.wanted or [self.columns.system or ""]
        return self.columns if any(map(Fields(record).has_column, names)) else Columns()

    def _parse(self, place: Place, record: Record, note: Note) -> Sequence[Example | Unwanted]:
        columns = self._columns_for(record)
        if columns is not self.columns:
            note(place, "read by its own form, since it has none of the run's columns")
        try:
            if self.labels_version == 1:
                return [forms_v1.parse_record(record, self.columns)]
            return parse_record(record, columns, partial(note, place))
        except ColumnsError as error:
            has_template = self.options is None or has_chat_template(self.options)
            advice = suggest_columns(record, columns, has_template=has_template)
            raise place.error(f"{error}; {advice}") from None
        except InputError as error:
            raise place.error(error) from None


def _files_of(location: Location) -> list[Path]:
    return [location] if isinstance(location, Path) else location.files()


def _advance(advance_to: Callable[[float], None], start: int, size: int, share: float) -> None:
    advance_to(start + share * size)
