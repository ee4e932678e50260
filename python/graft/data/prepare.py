"""Gets a run's graph and tokenized rows, without importing PyTorch into this process."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from graft.data import DataSource
from graft.data.cache import StoredRows, cached_rows, stored_rows
from graft.data.templates import template_text
from graft.data.tokenizer import Tokenizer, TokenizerUnavailableError
from graft.model.export_cache import Graph, graph_of
from graft.model.folder import Limits
from graft.options import Options
from graft.support.worker import call_in_worker, hide_pytorch

_DEFAULTS = Options()


@dataclass(frozen=True)
class Prepared:
    graph: Graph
    # For each source, and after it for its held-out share.
    rows: list[StoredRows]


def prepare(
    model_dir: Path,
    sources: Sequence[DataSource],
    options: Options = _DEFAULTS,
    tokenizer_dir: Path | None = None,
) -> Prepared:
    """Exports the model and tokenizes the sources, unless the cache has them."""
    graph = graph_of(model_dir, options.trust_remote_code)
    if size := options.resized_vocabulary:
        graph = replace(graph, limits=replace(graph.limits, vocabulary=size))
    tokenizer = Tokenizer.of(tokenizer_dir or model_dir, options)
    if all(_needs_no_worker(source, tokenizer, graph.limits) for source in sources):
        # Text may follow rows of tokens.
        with suppress(TokenizerUnavailableError):
            return Prepared(
                graph, _store(sources, replace(tokenizer, may_load=False), graph.limits)
            )
    return Prepared(graph, call_in_worker(_store_in_worker, sources, tokenizer, graph.limits))


def check_first_rows(source: DataSource) -> None:
    if source.needs_arrow:
        call_in_worker(source.check_first_rows)
    else:
        source.check_first_rows()


def with_template_text(options: Options) -> Options:
    """With the template itself in place of its name, which is how a run saves it."""
    if options.chat_template is None:
        return options
    return replace(options, chat_template=template_text(options.chat_template))


def with_template_date(options: Options, model_dir: Path) -> Options:
    """With today as the date of a template that prints one, for the run to save and keep."""
    if options.template_date or not Tokenizer.of(model_dir, options).prints_date:
        return options
    return replace(options, template_date=date.today().isoformat())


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
