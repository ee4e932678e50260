"""Tokenizes examples and decides which of their tokens carry loss."""

from collections.abc import Callable, Iterator, Sequence

from graft.data.chat.labels import RenderedChat, render_conversation
from graft.data.records.forms import Completion, Conversation, Example, Text
from graft.data.row import IGNORED, Row, common_prefix_length
from graft.data.tokenizer import Tokenizer

Warn = Callable[[str], None]
# An example that can no longer be refused, and so can be tokenized along with others.
Draft = Row | Text | Completion | RenderedChat


def draft_example(example: Example, tokenizer: Tokenizer, warn: Warn) -> Draft:
    if isinstance(example, Conversation):
        chat = render_conversation(example, tokenizer, warn)
        tokenizer.check(chat.text)
        return chat
    for text in _plain_texts(example):
        tokenizer.check(text)
    if isinstance(example, Completion):
        for name, text in (("prompt", example.prompt), ("completion", example.completion)):
            if not text.strip():
                warn(f"the {name} is empty")
    return example


def size_of(draft: Draft) -> int:
    """In characters, or in tokens if it has them."""
    if isinstance(draft, Row):
        return len(draft.input_ids)
    return (
        len(draft.text) if isinstance(draft, RenderedChat) else sum(map(len, _plain_texts(draft)))
    )


def encode_drafts(
    drafts: Sequence[tuple[Draft, Warn]], tokenizer: Tokenizer, max_length: int
) -> Iterator[Row]:
    """A row that is far longer than `max_length` may lack its end, but is still longer."""
    texts = [text for draft, _ in drafts for text in _plain_texts(draft)]
    chats = [draft.text for draft, _ in drafts if isinstance(draft, RenderedChat)]
    plain = iter(tokenizer.encode(texts, max_length))
    rendered = iter(tokenizer.encode_rendered(chats, max_length))
    for draft, warn in drafts:
        match draft:
            case Row():
                yield draft
            case Text(text):
                ids = _with_one_bos(next(plain), tokenizer, warn)
                ids = _ended(ids, tokenizer, warn) if text.strip() else []
                yield Row(ids, ids)
            case Completion():
                yield _completion_row(next(plain), next(plain), tokenizer, warn)
            case RenderedChat():
                yield draft.row(*next(rendered))


def _plain_texts(draft: Draft) -> list[str]:
    if isinstance(draft, Completion):
        # As in TRL, the two parts are tokenized as one text.
        return [draft.prompt, draft.prompt + draft.completion]
    return [draft.text] if isinstance(draft, Text) else []


def _completion_row(prompt: list[int], whole: list[int], tokenizer: Tokenizer, warn: Warn) -> Row:
    prompt = _with_one_bos(prompt, tokenizer, lambda _: None)
    ids = _with_one_bos(whole, tokenizer, warn)
    # A token can span the seam, as when the prompt ends in a space. It holds the start of the
    # answer, so it must carry loss.
    shared = common_prefix_length(ids, prompt)
    ids = _ended(ids, tokenizer, warn)
    return Row(ids, [IGNORED] * shared + ids[shared:])


def _with_one_bos(ids: list[int], tokenizer: Tokenizer, warn: Warn) -> list[int]:
    if ids[:2] == [tokenizer.bos_id] * 2 and tokenizer.adds_bos:
        warn("the text starts with the BOS token, which the tokenizer adds too; one was kept")
        return ids[1:]
    return ids


def _ended(ids: list[int], tokenizer: Tokenizer, warn: Warn) -> list[int]:
    if tokenizer.eos_id is None:
        warn("the tokenizer has no end token, so the model will not learn where to stop")
        return ids
    return ids if ids[-1:] == [tokenizer.eos_id] else [*ids, tokenizer.eos_id]
