"""Rows as the model will see them."""

from collections.abc import Iterator
from dataclasses import replace

from graft.data import DataSource, Row, Statistics
from graft.data.cache import StoredRows, stored_rows
from graft.data.rows_file import read_rows
from graft.data.tokenizer import Tokenizer
from graft.model.folder import limits_from_config
from graft.model.location import model_folder
from graft.options import Options
from graft.runs.steps.data import date_settings
from graft.runs.steps.options import template_settings
from graft.tokens.added import run_tokens


class Rows:
    """Iterates over tokenized rows, which stay on disk."""

    def __init__(self, stored: StoredRows, tokenizer: Tokenizer) -> None:
        self.statistics: Statistics = stored.statistics
        self._path = stored.path
        self._tokenizer = tokenizer

    def __len__(self) -> int:
        return self.statistics.rows

    def __iter__(self) -> Iterator[Row]:
        return read_rows(self._path)

    def decode(self, ids: list[int]) -> str | None:
        """None if the model has no tokenizer."""
        return self._tokenizer.decode(ids) if self._tokenizer.exists else None


def tokenize(options: Options) -> Rows:
    source = DataSource.from_options(options.data, options, split=options.dataset_train_split)
    source.check_first_rows()
    options = replace(options, **template_settings(options))
    model_dir = model_folder(options, weights=False)
    options = replace(options, **date_settings(options, model_dir))
    tokens = run_tokens(options, model_dir, adds_markers=True)
    tokenizer, limits = Tokenizer.of(tokens.tokenizer_dir, options), limits_from_config(model_dir)
    limits = replace(limits, vocabulary=tokens.vocabulary(limits.vocabulary))
    (stored,) = stored_rows(source, tokenizer, limits)
    return Rows(stored, tokenizer)
