"""Gets a run's tokenized rows, without importing Transformers into this process."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from graft.data import DataSource
from graft.data.cache import StoredRows, cached_rows, stored_rows
from graft.data.tokenizer import Tokenizer, TokenizerUnavailableError
from graft.model.folder import Limits
from graft.support.worker import call_in_worker, hide_pytorch


def prepare_rows(
    sources: Sequence[DataSource], tokenizer: Tokenizer, limits: Limits
) -> list[StoredRows]:
    """The rows of each source, and after it of its held-out share. The cache may have them."""
    if all(_needs_no_worker(source, tokenizer, limits) for source in sources):
        # Text may follow rows of tokens.
        with suppress(TokenizerUnavailableError):
            return _store(sources, replace(tokenizer, may_load=False), limits)
    return call_in_worker(_store_in_worker, sources, tokenizer, limits)


def check_first_rows(source: DataSource) -> None:
    if source.needs_arrow:
        call_in_worker(source.check_first_rows)
    else:
        source.check_first_rows()


def _needs_no_worker(source: DataSource, tokenizer: Tokenizer, limits: Limits) -> bool:
    if source.has_data_set:
        return False
    if cached_rows(source, tokenizer, limits):
        return True
    return not source.needs_arrow and source.check_first_rows()


def _store_in_worker(
    sources: Sequence[DataSource], tokenizer: Tokenizer, limits: Limits
) -> list[StoredRows]:
    if not tokenizer.trust_remote_code:
        hide_pytorch()
    return _store(sources, tokenizer, limits)


def _store(sources: Sequence[DataSource], tokenizer: Tokenizer, limits: Limits) -> list[StoredRows]:
    return [part for source in sources for part in stored_rows(source, tokenizer, limits)]
