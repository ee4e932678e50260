"""The options that make sense of a row's columns. Each is tried on the row before it is offered."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from graft.data.readers.record import Record
from graft.data.records.columns import Columns
from graft.data.records.fields import Fields
from graft.data.records.forms import Conversation, parse_record
from graft.data.records.messages import has_messages
from graft.data.records.side_columns import CONVERSATIONAL
from graft.data.templates import template_text
from graft.errors import InputError
from graft.model.location import find_model
from graft.options import Options

_QUESTIONS = (
    *("prompt", "question", "instruction", "query", "problem", "user", "input", "source"),
    *("messages", "conversations", "conversation"),
)
_ANSWERS = (
    *("chosen", "chosen_response", "response_chosen", "preferred_output", "preferred_completion"),
    *("corrected", "completion", "answer", "response", "output", "assistant", "solution"),
    *("target", "generation"),
)


def has_chat_template(options: Options) -> bool:
    """A model that cannot be found is taken for a chat model, and is refused in its turn."""
    if options.chat_template:
        return True
    try:
        folder = find_model(options.model, revision=options.revision, weights=False)
    except InputError:
        return True
    with suppress(InputError):
        return bool(template_text(str(folder)))
    return False


def suggest_columns(record: Record, named: Columns, *, has_template: bool) -> str:
    fields = Fields(record)
    is_alpaca = len(fields.filled(("instruction", "input"))) == 2
    wants_turns = has_template or is_alpaca or named.system or fields.filled(CONVERSATIONAL)
    pair = ("user", "assistant") if wants_turns else ("prompt", "completion")
    obstacles = []
    for guess in _guesses(fields, pair):
        try:
            (example,) = parse_record(record, replace(guess, system=named.system), lambda _: None)
        except InputError as error:
            obstacles.append(str(error))
            continue
        if not isinstance(example, Conversation) or example.answers:
            is_chat = guess.are_turns or any(_holds_messages(fields, it) for it in guess.wanted)
            template = " --chat-template plain" if is_chat and not has_template else ""
            return f"name the columns, as in: {guess.as_options()}{template}"
    if obstacles:
        return f"besides, {obstacles[0]}"
    return f"name the columns with --{pair[0]}-column and --{pair[1]}-column, or --text-column"


def _holds_messages(fields: Fields, name: str) -> bool:
    with suppress(InputError):
        value = fields.structure(name)
        return has_messages(value.get("messages", value) if isinstance(value, dict) else value)
    return False


def _guesses(fields: Fields, pair: tuple[str, str]) -> Iterator[Columns]:
    """The likeliest first. An answer that the data rejects is never among them."""

    def as_pair(question: str, answer: str) -> Columns:
        if _holds_messages(fields, question):
            return Columns(prompt=question, completion=answer)
        return Columns(**dict(zip(pair, (question, answer), strict=True)))

    names = [it for it in fields.record if "rejected" not in it.lower() and "non_pref" not in it]
    chats = [name for name in names if _holds_messages(fields, name)]
    questions, answers = fields.filled(_QUESTIONS), fields.filled(_ANSWERS)
    chosen = [name for name in names if "chosen" in name.lower()]
    if chosen:  # Any other answer may be the rejected one.
        answers = [name for name in answers if "chosen" in name]
        chats = [name for name in chats if name in chosen]
    elif questions[:1] == ["messages"]:  # An answer beside them is a reference to grade by.
        answers = []
    pairs = [as_pair(question, answer) for question in questions[:1] for answer in answers[:1]]
    wholes = [Columns(messages=name) for name in chats]
    # Where both are there, the conversation is the fuller form, unless it is one of the pair.
    is_pair_of_chats = any(name.lower() in (*questions[:1], *answers[:1]) for name in chats)
    yield from pairs + wholes if is_pair_of_chats else wholes + pairs

    # In a table without a header, the names are the first row's sentences.
    texts = [name for name in names if isinstance(fields.record[name], str)]
    texts = [name for name in texts if name.lower() not in CONVERSATIONAL]
    has_gap = any(fields.has_column(it) and not fields.has(it) for it in (*_QUESTIONS, *_ANSWERS))
    if has_gap or not all(name.isidentifier() for name in texts):
        return
    if len(texts) == 1:
        yield Columns(text=texts[0])
    elif len(texts) == 2:
        yield as_pair(*sorted(texts, key=lambda name: name in chosen or name.lower() in _ANSWERS))
