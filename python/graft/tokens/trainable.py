"""Chooses the tokens whose rows an adapter trains by default: those that the base never learnt.

Low-rank adapters on the blocks cannot make a model say such a token, since its row in the head is
no different from that of any other unused one.
"""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from graft.adapter.tensors import TOKEN_ROWS, tensor_shapes
from graft.data.cache import StoredRows
from graft.data.rows_file import read_rows
from graft.errors import InputError
from graft.model.outline import Outline
from graft.model.selection import is_saved, selects
from graft.options import Options, Settings
from graft.options.token_lists import MAX_TRAINABLE_TOKENS, ids_by_module
from graft.support.console import say, warn
from graft.tokens.added import RunTokens
from graft.tokens.unlearnt_rows import unlearnt_ids

# A template's markers are in every row, so the start of the data shows them.
_SCANNED_TOKENS = 2**18
_SHOWN = 8


def tokens_to_train(
    options: Options, tokens: RunTokens, graph: Path, rows: Sequence[StoredRows]
) -> str | None:
    """The value of `--trainable-token-indices`, with a choice in place of auto."""
    chosen = options.trainable_token_indices
    added = set(tokens.special.values())
    if options.full_finetune or chosen == "":
        return chosen
    if chosen is not None:
        _check_added_are_trained(options, tokens, chosen)
        return chosen

    used = _used_added_ids(tokens, rows[0]) if rows else set()
    if not (added or used or tokens.new_markers):
        return ""
    outline = Outline.read(graph)
    ids = added | set(tokens.new_markers)
    for keys in {outline.weight_keys(outline.embedding), outline.weight_keys(outline.head)}:
        ids |= unlearnt_ids(tokens.model_dir, keys, used - ids, tokens.ids.added.values())
    modules = _modules_to_wrap(options, outline)
    if not ids or not modules:
        return ""
    if len(ids) > MAX_TRAINABLE_TOKENS:
        raise InputError(
            f"an adapter trains the rows of at most {MAX_TRAINABLE_TOKENS:,} tokens, and this run "
            f"has {len(ids):,} new ones; pass --modules-to-save {outline.embedding},{outline.head}"
        )

    names = [token for token, index in tokens.ids.added.items() if index in ids]
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    say(f"Training the rows of {', '.join(names[:_SHOWN])}{more}, which are new to the model")
    listed = ",".join(map(str, sorted(ids)))
    text = ";".join(f"{module}={listed}" for module in sorted(modules))
    is_plain = outline.is_tied and modules == [outline.embedding]
    return listed if is_plain else text


def tables_as_stored(options: Options, graph: Path) -> Settings:
    """Narrows an adapter's plain list of tokens to the tables that it has rows for.

    For the compiler it would otherwise be for every table of tokens, as it is not for PEFT.
    """
    folder, ids = options.adapter or options.init_adapter, options.trainable_token_indices
    if folder is None or not ids or "=" in ids:
        return {}
    tables, names = Outline.read(graph).embeddings, tensor_shapes(folder)
    stored = [it for it in tables if it + TOKEN_ROWS in names]
    if len(stored) in (0, len(tables)):
        return {}
    return {"trainable_token_indices": ";".join(f"{table}={ids}" for table in stored)}


def _used_added_ids(tokens: RunTokens, rows: StoredRows) -> set[int]:
    """Rows that came as ids are the user's own affair."""
    if not rows.statistics.tokenizer_use.stop_ids:
        return set()
    ids = chain.from_iterable(row.input_ids for row in read_rows(rows.path))
    # Some tokenizers have runs of spaces among their added tokens.
    added = {index for token, index in tokens.ids.added.items() if token.strip()}
    return added.intersection(islice(ids, _SCANNED_TOKENS))


def _modules_to_wrap(options: Options, outline: Outline) -> list[str]:
    """A module with an adapter, or that is trained in full, learns the tokens that way."""

    def is_free(module: str) -> bool:
        is_adapted = selects(options.lora_target_modules, module)
        return not is_adapted and not is_saved(options.modules_to_save, module)

    free = [it for it in (outline.embedding, outline.head) if it is not None and is_free(it)]
    if not outline.is_tied:
        return free
    # A tied head follows its embedding, and in PEFT cannot be kept from doing so.
    return free[:1] if outline.head in free else []


def _check_added_are_trained(options: Options, tokens: RunTokens, chosen: str) -> None:
    trained = set(chain.from_iterable(ids_by_module(chosen).values()))
    untrained = [token for token, index in tokens.special.items() if index not in trained]
    if not untrained:
        return
    if "trainable_token_indices" in options.given:
        warn(f"--trainable-token-indices leaves out {untrained[0]}, so its rows stay as they start")
    elif options.init_adapter and options.given & {"add_special_tokens", "chat_template"}:
        raise InputError(
            f"the adapter in {options.init_adapter} trains other tokens than {untrained[0]}; "
            "merge it with `graft merge`, and train a new adapter on the merged model"
        )
