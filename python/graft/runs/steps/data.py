"""Step 3: the run's tokens, and its rows, tokenized."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from graft.data import Statistics
from graft.data.cache import StoredRows
from graft.data.prepare import prepare_rows
from graft.data.tokenizer import Tokenizer
from graft.model.export_cache import Graph
from graft.options import Options, Settings
from graft.runs.steps.model import Model
from graft.runs.steps.options import Request
from graft.tokens.added import run_tokens, vocabulary_settings
from graft.tokens.tokenizer_size import warn_of_surplus_tokens
from graft.tokens.trainable import tokens_to_train


@dataclass(frozen=True)
class Data:
    # The rows to train on come first. A plan or a program may have none.
    rows: tuple[StoredRows, ...]
    # The model's own, unless the run has more tokens.
    tokenizer_dir: Path
    # The model's, with the limits of the run's vocabulary.
    graph: Graph
    # The template's date, the tokens that are added and trained, and the vocabulary's size.
    settings: Settings

    @property
    def statistics(self) -> list[Statistics]:
        return [stored.statistics for stored in self.rows]

    @property
    def row_count(self) -> int:
        """Of those that make the steps."""
        return self.rows[0].statistics.rows if self.rows else 0


def prepare_data(request: Request, model: Model) -> Data:
    dated = date_settings(request.options, model.folder)
    options = replace(request.options, **dated)
    adds_markers = request.train and request.resume.saved is None
    tokens = run_tokens(options, model.folder, adds_markers=adds_markers)
    settings = {**dated, **vocabulary_settings(options, tokens, model.graph)}

    limits = model.graph.limits
    limits = replace(limits, vocabulary=settings["resized_vocabulary"] or limits.vocabulary)
    graph = replace(model.graph, limits=limits)
    rows = prepare_rows(request.sources, Tokenizer.of(tokens.tokenizer_dir, options), limits)
    if request.train:
        warn_of_surplus_tokens(tokens.ids, limits.vocabulary)
        settings["trainable_token_indices"] = tokens_to_train(options, tokens, graph.path, rows)
    return Data(tuple(rows), tokens.tokenizer_dir, graph, settings)


def date_settings(options: Options, model_dir: Path) -> Settings:
    """Today as the date of a template that prints one, for the run to save and keep."""
    if options.template_date or not Tokenizer.of(model_dir, options).prints_date:
        return {}
    return {"template_date": date.today().isoformat()}
