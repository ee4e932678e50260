"""A model's tokenizer, loaded on first use: rows of `input_ids` need none, and loading is slow."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from graft.data.content_parts import ignores_plain_text, in_parts
from graft.data.records.messages import Message
from graft.data.template_date import CLOCK, with_fixed_date
from graft.errors import InputError
from graft.model.folder import CONFIG, VOCABULARY_FILES, tokenizer_files
from graft.model.processor import processor_template
from graft.model.stop_tokens import stop_ids
from graft.options import Options
from graft.options.table import LABELS_VERSION
from graft.support.files import digest_of, read_json_object

Offsets = list[tuple[int, int]]

# Tokenizing takes some hundred bytes for each character, so a long text is cut first. The cut can
# change the tokens just before it, and so lies this many beyond the last one that is kept.
_SPARE_TOKENS = 1024
_CHARACTERS_A_TOKEN = 8


class TokenizerUnavailableError(Exception):
    """A row needs the tokenizer, in a process that must not import Transformers."""


@dataclass(frozen=True, eq=False)
class Tokenizer:
    folder: Path
    # In place of the model's own.
    chat_template: str | None = None
    trust_remote_code: bool = False
    may_load: bool = True
    # In place of the tokenizer's own.
    eos_token: str | None = None
    # What a template takes for today, as YYYY-MM-DD.
    template_date: str | None = None
    labels_version: int = LABELS_VERSION

    @staticmethod
    def of(folder: Path, options: Options) -> "Tokenizer":
        """`options` has the template's text, and not its name."""
        return Tokenizer(
            folder,
            options.chat_template,
            trust_remote_code=options.trust_remote_code,
            eos_token=options.eos_token,
            template_date=options.template_date,
            labels_version=options.labels_version,
        )

    @property
    def exists(self) -> bool:
        return any((self.folder / name).exists() for name in VOCABULARY_FILES)

    @cached_property
    def identity(self) -> object:
        """Has the same `repr` for tokenizers that give the same tokens."""
        files = [self.folder / name for name in tokenizer_files(self.folder)]
        files += sorted(self.folder.glob("*.py")) if self.trust_remote_code else []
        digests = {path.name: digest_of(path) for path in files if path.is_file()}
        # Transformers chooses the tokenizer's class by the model's type.
        config = self.folder / CONFIG
        model_type = read_json_object(config).get("model_type") if config.exists() else None
        versions = [metadata.version(name) for name in ("transformers", "tokenizers")]
        settings = self.chat_template, self.trust_remote_code, self.eos_token, self.labels_version
        others = stop_ids(self.folder), processor_template(self.folder), self.template_date
        return digests, model_type, versions, settings, others

    @property
    def prints_date(self) -> bool:
        """Whether the template may, which shows without loading anything."""
        if self.chat_template:
            return CLOCK in self.chat_template
        if CLOCK in (processor_template(self.folder) or ""):
            return True
        paths = (self.folder / name for name in tokenizer_files(self.folder))
        holders = (it for it in paths if it.suffix == ".jinja" or "config" in it.name)
        return any(CLOCK.encode() in path.read_bytes() for path in holders)

    @property
    def class_name(self) -> str | None:
        """None for a class that comes with the model, and that its config therefore names."""
        kind = type(self._backend)
        if not kind.__module__.startswith("transformers."):
            return None
        # The name under which every version of Transformers has that class.
        return "PreTrainedTokenizerFast" if kind.__name__ == "TokenizersBackend" else kind.__name__

    @cached_property
    def template_source(self) -> str:
        """Of all its templates, if it has several."""
        return str(self._backend.chat_template)

    @cached_property
    def eos(self) -> str | None:
        return None if self.eos_id is None else str(self._backend.eos_token)

    @cached_property
    def stop_tokens(self) -> list[str]:
        """The special tokens on which the model's generation stops before it is trained."""
        added = self._backend.added_tokens_decoder if self._backend.is_fast else {}
        declared = [str(added[it]) for it in stop_ids(self.folder) if it in added]
        return [it for it in dict.fromkeys([self.eos, *declared]) if it and it.strip()]

    def save_with(self, special_tokens: list[str], folder: Path) -> None:
        """Adds those tokens that it lacks, and writes its files."""
        self._backend.add_tokens(special_tokens, special_tokens=True)
        self._backend.save_pretrained(folder)

    def id_of(self, token: str) -> int:
        return int(self._backend.convert_tokens_to_ids(token))

    @property
    def bos_id(self) -> int | None:
        return self._special_ids[0]

    @property
    def eos_id(self) -> int | None:
        return self._special_ids[1]

    @cached_property
    def added_tokens(self) -> list[str]:
        return [token for token in self._backend.get_added_vocab() if token.strip()]

    @cached_property
    def adds_bos(self) -> bool:
        return bool(self._backend("")["input_ids"][:1] == [self.bos_id])

    def check(self, text: str) -> None:
        """Raises for one text what would otherwise be raised for its whole batch."""
        assert self._backend is not None
        try:
            text.encode()
        except UnicodeEncodeError as error:
            half = text[error.start]
            raise InputError(f"the text holds {half!a}, half of a surrogate pair") from None

    def encode(self, texts: Sequence[str], max_length: int) -> list[list[int]]:
        """With the special tokens that the tokenizer adds by itself.

        Past `max_length`, the tokens of a long text may be missing.
        """
        return [ids for ids, _ in self._encode(texts, max_length, is_rendered=False)]

    def encode_rendered(
        self, texts: Sequence[str], max_length: int
    ) -> list[tuple[list[int], Offsets]]:
        """Ids and character ranges of a template's output, which has its special tokens already."""
        return self._encode(texts, max_length, is_rendered=True)

    def decode(self, ids: list[int]) -> str:
        return str(self._backend.decode(ids))

    def render(self, messages: list[Message], variables: dict[str, Any]) -> str:
        return self._render(in_parts(messages) if self._needs_parts else messages, variables)

    @cached_property
    def _needs_parts(self) -> bool:
        return ignores_plain_text(lambda messages: self._render(messages, {}))

    def _render(self, messages: list[Message], variables: dict[str, Any]) -> str:
        if not self._backend.chat_template:
            raise InputError(
                "the row is a conversation, but the model's tokenizer has no chat template; "
                "supply one with --chat-template (`plain` suits a base model)"
            )
        if not self._backend.is_fast:
            raise InputError(f"chat rows need a tokenizer.json, which {self.folder} lacks")
        try:
            # Naming the template keeps a row's variables from replacing it.
            template = self._backend.get_chat_template(tools=variables.get("tools"))
            template, clock = with_fixed_date(template, self.template_date)
            return str(
                self._backend.apply_chat_template(
                    messages, chat_template=template, tokenize=False, **(variables | clock)
                )
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise InputError(f"the chat template refused the row: {error}") from None

    def _encode(
        self, texts: Sequence[str], max_length: int, *, is_rendered: bool, cut: int = 0
    ) -> list[tuple[list[int], Offsets]]:
        if not texts:
            return []
        enough = max_length + _SPARE_TOKENS
        cut = cut or enough * _CHARACTERS_A_TOKEN
        encoding = self._backend(
            [text[:cut] for text in texts],
            add_special_tokens=not is_rendered,
            return_offsets_mapping=is_rendered,
            return_attention_mask=False,
            # The warning about long rows knows nothing of our truncation.
            verbose=False,
        )
        offsets = encoding["offset_mapping"] if is_rendered else [[] for _ in texts]
        results = list(zip(encoding["input_ids"], offsets, strict=True))
        for index, text in enumerate(texts):
            if len(text) > cut and len(results[index][0]) < enough:
                longer = self._encode([text], max_length, is_rendered=is_rendered, cut=2 * cut)
                results[index] = longer[0]
        return results

    @cached_property
    def _special_ids(self) -> tuple[int | None, int | None]:
        return self._backend.bos_token_id, self._backend.eos_token_id

    @cached_property
    def _backend(self) -> Any:
        if not self.exists:
            raise InputError(
                f"the row is text, but {self.folder} has no tokenizer; "
                "add tokenizer.json, or give rows of input_ids"
            )
        if not self.may_load:
            raise TokenizerUnavailableError
        from transformers import AutoTokenizer

        # Or tiktoken would go on using the first file that it ever read at this path.
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", "")
        try:
            backend = AutoTokenizer.from_pretrained(
                self.folder, local_files_only=True, trust_remote_code=self.trust_remote_code
            )
        except Exception as error:  # The Rust library raises plain `Exception`s.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the tokenizer of {self.folder}: {cause}") from None
        backend.chat_template = (
            self.chat_template or backend.chat_template or processor_template(self.folder)
        )
        if self.eos_token:
            if self.eos_token not in backend.get_vocab():
                raise InputError(
                    f"--eos-token {self.eos_token} is not a token of the model; "
                    "name one that is, or add it with --add-special-tokens"
                )
            # As when the saved tokenizer is loaded, it becomes a special token.
            backend.add_special_tokens({"eos_token": self.eos_token})
        return backend
