"""A tokenizer's added tokens and its size, from its files: loading it would take seconds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.support.console import count, warn
from graft.support.files import read_json_object

_SHOWN = 3


@dataclass(frozen=True)
class TokenIds:
    ordinary: dict[str, int]
    # Those that are matched as they stand, such as the special tokens.
    added: dict[str, int]

    @staticmethod
    def read(folder: Path) -> "TokenIds":
        """Empty if the files are malformed, which shows when a row needs them."""
        with suppress(InputError, AttributeError, LookupError, TypeError, ValueError):
            tokenizer = _read(folder / "tokenizer.json")
            ids = TokenIds(_ordinary(folder, tokenizer), dict(_added(folder, tokenizer)))
            if {type(it) for part in (ids.ordinary, ids.added) for it in part.values()} <= {int}:
                return ids
        return TokenIds({}, {})

    @property
    def size(self) -> int:
        return 1 + max((*self.ordinary.values(), *self.added.values()), default=-1)


def warn_of_surplus_tokens(ids: TokenIds, vocabulary: int | None) -> None:
    if vocabulary is None or ids.size <= vocabulary:
        return
    tokens = ids.ordinary | ids.added
    surplus = sorted((it for it in tokens if tokens[it] >= vocabulary), key=tokens.__getitem__)
    warn(
        f"the tokenizer has {count(ids.size, 'token')}, but the model's embedding has "
        f"{vocabulary:,}. A row with one of the others, such as "
        f"{', '.join(map(repr, surplus[:_SHOWN]))}, will be refused; to train them, name them in "
        "--add-special-tokens"
    )


def _read(path: Path) -> dict[str, Any]:
    return read_json_object(path) if path.exists() else {}


def _ordinary(folder: Path, tokenizer: dict[str, Any]) -> dict[str, int]:
    entries = tokenizer["model"]["vocab"] if tokenizer else _read(folder / "vocab.json")
    if isinstance(entries, list):  # A unigram model lists its tokens with their scores.
        return {token: index for index, (token, _) in enumerate(entries)}
    return dict(entries)


def _added(folder: Path, tokenizer: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield from ((added["content"], added["id"]) for added in tokenizer.get("added_tokens", []))
    yield from _read(folder / "added_tokens.json").items()
    config = _read(folder / "tokenizer_config.json")
    for index, added in config.get("added_tokens_decoder", {}).items():
        yield added["content"], int(index)
