"""The tokens that a run has beyond its base model's, and the size of embedding that they need."""

import filecmp
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from graft.adapter.config import trainable_tokens
from graft.adapter.tensors import stored_vocabulary
from graft.adapter.tokenizer import has_own_tokenizer
from graft.data.chat.markers import template_markers
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError
from graft.model.conversion import cached_folder
from graft.model.export_cache import Graph
from graft.model.folder import (
    CONFIG,
    GENERATION_CONFIG,
    TEMPLATE_FILE,
    copy_code,
    copy_tokenizer,
    limits_from_config,
)
from graft.model.processor import PROCESSOR_CONFIG
from graft.options import Options, Settings
from graft.options.token_lists import ids_by_module
from graft.support.files import read_json_object, read_text, write_json
from graft.support.worker import hide_pytorch
from graft.tokens.tokenizer_size import TokenIds

# Of what the cache holds.
_VERSION = "tokens 1"
_FINDINGS = "graft_tokens.json"
# Part of an answer's text. As special tokens, they would vanish when it is decoded.
_NO_MARKERS = ("<think>", "</think>")


@dataclass(frozen=True)
class RunTokens:
    model_dir: Path
    # Another folder only if the run has more tokens than the model, or its adapter's tokenizer.
    tokenizer_dir: Path
    # The ids of `--add-special-tokens`, and of the markers that had to be added.
    special: dict[str, int] = field(default_factory=dict)
    # The ids of a new template's markers that the model's own template does not have.
    new_markers: tuple[int, ...] = ()

    @cached_property
    def ids(self) -> TokenIds:
        return TokenIds.read(self.tokenizer_dir)

    @property
    def _has_more_tokens(self) -> bool:
        if self.tokenizer_dir == self.model_dir:
            return False
        return not self.ids.added.items() <= TokenIds.read(self.model_dir).added.items()

    def vocabulary(self, rows: int | None, others: Iterable[int] = ()) -> int | None:
        """The rows that the embedding needs, also for the `others`, if the model's has `rows`."""
        largest = max((*self.special.values(), *others), default=-1)
        if rows is None or (largest < rows and not self._has_more_tokens):
            return rows
        # As when PEFT loads an adapter: spare rows are used first, and are never dropped.
        return max(rows, largest + 1, self.ids.size)


def stored_tokens(options: Options, model_dir: Path) -> RunTokens:
    """Those that the model's tokenizer has already, or an adapter's."""
    tokens = RunTokens(model_dir, model_dir)
    folder = options.adapter or options.init_adapter
    is_given = bool(options.chat_template)
    # A resumed run of the first release goes on with its base's tokenizer.
    is_inherited = options.labels_version > 1
    if folder and is_inherited and has_own_tokenizer(folder, model_dir, is_template_given=is_given):
        tokens = RunTokens(model_dir, folder)
    elif folder and not _have_one_tokenizer(folder, model_dir):
        theirs = RunTokens(model_dir, folder)
        tokens = tokens if theirs.ids.added.items() <= tokens.ids.added.items() else theirs
    present = (token for token in options.add_special_tokens if token in tokens.ids.added)
    return replace(tokens, special={token: tokens.ids.added[token] for token in present})


def run_tokens(options: Options, model_dir: Path, *, adds_markers: bool) -> RunTokens:
    """Adds those that are missing. `options` has the template's text, and not its name."""
    stored, wanted = stored_tokens(options, model_dir), options.add_special_tokens
    tokenizer = Tokenizer.of(stored.tokenizer_dir, options)
    if wanted and not tokenizer.exists:
        raise InputError(f"--add-special-tokens needs a tokenizer, which {options.model} lacks")
    adds_markers = adds_markers and tokenizer.exists and _can_learn_new_template(options)
    is_the_models = stored.tokenizer_dir == model_dir
    if is_the_models and not adds_markers and len(stored.special) == len(wanted):
        return stored

    # An adapter's tokenizer is copied too, since it needs the model's configs beside it.
    settings = (_VERSION, tokenizer.identity, Tokenizer(model_dir).identity, wanted, adds_markers)
    names = (CONFIG, GENERATION_CONFIG, PROCESSOR_CONFIG)
    configs = [model_dir / it for it in names if (model_dir / it).is_file()]
    extend = partial(_extend, configs, tokenizer, wanted, adds_markers)
    folder = cached_folder([ascii(settings)], configs, None, extend)
    findings = read_json_object(folder / _FINDINGS)
    if is_the_models and not findings["has_grown"]:
        folder = model_dir
    return RunTokens(model_dir, folder, findings["special"], tuple(findings["new_markers"]))


def vocabulary_settings(options: Options, tokens: RunTokens, graph: Graph) -> Settings:
    """The tokens that were added, and the size that the model is resized to."""
    rows = graph.limits.vocabulary
    if folder := options.adapter or options.init_adapter:
        trained = chain.from_iterable(ids_by_module(trainable_tokens(folder)).values())
        size = stored_vocabulary(folder, graph.path) or tokens.vocabulary(rows, trained)
        if size and (unknown := [it for it, index in tokens.special.items() if index >= size]):
            raise InputError(
                f"the adapter in {folder} has its own embedding, with no row for {unknown[0]}; "
                "merge it with `graft merge`, and add the token to the merged model"
            )
    else:
        size = tokens.vocabulary(rows)
    resized = None if size == rows else size
    return {"add_special_tokens": tuple(tokens.special), "resized_vocabulary": resized}


def _can_learn_new_template(options: Options) -> bool:
    if not options.chat_template or options.trainable_token_indices == "":
        return False
    if options.init_adapter is None:
        return True
    # An adapter has learnt its own template's markers, even if as ordinary text.
    own = options.init_adapter / TEMPLATE_FILE
    is_its_own = own.is_file() and read_text(own) == options.chat_template
    return "chat_template" in options.given and not is_its_own


def _have_one_tokenizer(first: Path, second: Path) -> bool:
    """A quick look, which spares most adapters the reading of two tokenizers."""
    with suppress(OSError):
        return filecmp.cmp(first / "tokenizer.json", second / "tokenizer.json", shallow=False)
    return False


# The rest runs in the worker.


def _extend(
    configs: list[Path],
    tokenizer: Tokenizer,
    wanted: Sequence[str],
    adds_markers: bool,
    folder: Path,
) -> None:
    if not tokenizer.trust_remote_code:
        hide_pytorch()
    copy_tokenizer(tokenizer.folder, folder)
    copy_code(tokenizer.folder, folder)
    for path in configs:
        shutil.copyfile(path, folder / path.name)

    # The end token may be one of those to add.
    tokenizer = replace(tokenizer, eos_token=None)
    own = replace(tokenizer, chat_template=None)
    markers = _new_markers(tokenizer, own) if adds_markers else []
    rows = limits_from_config(folder).vocabulary
    missing = [it for it in markers if not _is_usable(it, own, rows)]
    special = list(dict.fromkeys([*wanted, *missing]))
    has_grown = bool(set(special) - set(own.added_tokens))
    if has_grown:
        own.save_with(special, folder)
    findings = {
        "has_grown": has_grown,
        "special": {token: own.id_of(token) for token in special},
        "new_markers": [own.id_of(token) for token in markers],
    }
    write_json(folder / _FINDINGS, findings)


def _new_markers(tokenizer: Tokenizer, own: Tokenizer) -> list[str]:
    """Those that the model has met neither in its own template, nor at the ends of a text."""
    known = {*_NO_MARKERS, *own.stop_tokens, *_markers_of(own)}
    markers = (it for it in _markers_of(tokenizer) if it not in known)
    return [it for it in markers if it not in own.added_tokens or own.id_of(it) != own.bos_id]


def _markers_of(tokenizer: Tokenizer) -> tuple[str, ...]:
    # If there is no template, or it refuses all conversations, the first row says so.
    with suppress(InputError):
        return template_markers(tokenizer)
    return ()


def _is_usable(token: str, tokenizer: Tokenizer, rows: int | None) -> bool:
    """Whether it is one token, with a row in the embedding."""
    return token in tokenizer.added_tokens and (rows is None or tokenizer.id_of(token) < rows)
