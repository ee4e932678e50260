"""Recognizes what a record holds, from its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graft.data.readers.record import Record
from graft.data.records import side_columns
from graft.data.records.columns import Columns
from graft.data.records.content import require_text
from graft.data.records.fields import Fields
from graft.data.records.marks import truth_of, unwanted_mark
from graft.data.records.messages import Message, has_messages, parse_messages, turn
from graft.data.records.side_columns import Warn
from graft.data.records.token_rows import token_rows
from graft.data.row import Row
from graft.errors import InputError


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Completion:
    prompt: str
    completion: str


@dataclass(frozen=True)
class Conversation:
    messages: list[Message]
    # Passed to the chat template.
    variables: dict[str, Any]
    # The indices of the messages that carry loss.
    answers: list[int]


Example = Row | Text | Completion | Conversation


@dataclass(frozen=True)
class Unwanted:
    """A row whose answer the data marks as one not to learn."""

    mark: str


class ColumnsError(InputError):
    """Naming columns may make sense of the row."""


# A record takes the first form whose columns it has, as if the user had named these.
_FORMS = {
    ("input_ids",): None,
    ("messages",): Columns(messages="messages"),
    ("conversations",): Columns(messages="conversations"),
    ("prompt", "completion"): Columns(prompt="prompt", completion="completion"),
    ("instruction", "output"): Columns(user="instruction", assistant="output"),
    ("text",): Columns(text="text"),
    ("conversation",): Columns(messages="conversation"),
    ("query", "response"): Columns(user="query", assistant="response"),
}
_LISTS = ("input_ids", "messages", "conversations", "conversation")


def parse_record(record: Record, columns: Columns, warn: Warn) -> Sequence[Example | Unwanted]:
    """More than one example only if documents were packed into the record."""
    fields = Fields(record)
    if not columns.wanted and fields.get("input_ids") in (None, ""):
        _refuse_other_objectives(fields)
    form = columns if columns.wanted else recognize_columns(fields)
    if form is None:
        _refuse_system_column(columns, "a row of input_ids")
        side_columns.refuse_media(fields)
        return token_rows(fields)
    return [_Parser(fields, form, columns, warn).example()]


def fits_a_form(columns: Columns, names: list[str]) -> bool:
    """Whether rows with these columns would be understood."""
    present = set(Fields(dict.fromkeys(names)).names)
    forms = [columns.wanted] if columns.wanted else [*_FORMS, ("chosen", "rejected")]
    return any(present.issuperset(Fields(dict.fromkeys(form)).names) for form in forms)


def _refuse_other_objectives(fields: Fields) -> None:
    is_rated = fields.has("completion") and truth_of(fields.get("label")) is not None
    if is_rated or side_columns.is_paired_preference(fields):
        raise ColumnsError(
            f"this is preference data (columns: {fields}), and Graft does supervised "
            "fine-tuning, on the wanted answers alone"
        )
    side_columns.refuse_marked_pieces(fields)


def recognize_columns(fields: Fields) -> Columns | None:
    """None for a row of tokens."""
    for names, form in _FORMS.items():
        # In a table, a row of another form has an empty cell here.
        if fields.has(*names) and not (names[0] in _LISTS and fields.get(names[0]) == ""):
            return form
    raise ColumnsError(
        f"no known form of row fits these columns: {fields}. Expected input_ids, text, prompt and "
        "completion, messages, conversations, instruction and output, or query and response"
    )


def _refuse_system_column(columns: Columns, what: str) -> None:
    if columns.system:
        raise ColumnsError(f"--system-column is for conversations, and this is {what}")


class _Parser:
    """Reads one record in a `form`, which is the `named` columns if the user named any."""

    def __init__(self, fields: Fields, form: Columns, named: Columns, warn: Warn) -> None:
        self._fields = fields
        self._form = form
        self._named = named
        self._warn = warn
        # A column that is trained on has no other meaning, whatever its name.
        self._side = fields.without([*form.wanted, named.system])

    def example(self) -> Example | Unwanted:
        if self._form.text:
            return self._text(self._form.text)
        example = self._chat(self._form.messages) if self._form.messages else self._pair()
        mark = unwanted_mark(self._side)
        # No tool gives a label that meaning beside an answer of the user's own naming.
        answer = self._named.assistant or self._named.completion or "completion"
        if mark == "label" and answer != "completion":
            raise InputError(
                "the label false could be a class, or mark the answer as unwanted; rename the "
                "column to kto_tag to leave such rows out, or to class to train on them"
            )
        return Unwanted(mark) if mark else example

    def _text(self, name: str) -> Text:
        _refuse_system_column(self._named, "plain text")
        self._leave_out_media()
        return Text(require_text(self._fields.require(name), name))

    def _chat(self, name: str) -> Conversation:
        self._fields.require(name)
        return self._conversation(parse_messages(self._fields.structure(name), name))

    def _pair(self) -> Example:
        first, second = self._form.wanted
        is_implied = not self._named.wanted
        if is_implied and self._side.has("reflection", "corrected"):
            raise ColumnsError(f"either {second} or corrected could be the answer to learn")
        # The cells of Alpaca's form are text, whatever they look like.
        read = self._fields.text_or_messages
        if is_implied and self._form.are_turns:
            read = self._fields.require
        question, answer = self._question(first, read(first)), read(second)
        for name in self._side.filled(side_columns.LEFT_OUT):
            self._warn(f"the column {name} is left out")
        if self._form.are_turns or has_messages(question) or has_messages(answer):
            return self._exchange(_turns(question, first, "user"), _turns(answer, second))
        return self._completion(require_text(question, first), require_text(answer, second))

    def _question(self, name: str, value: Any) -> Any:
        if isinstance(value, dict) and "messages" in value:  # OpenAI's `input`, with its tools.
            self._side = Fields(self._side.record | value)
            return value["messages"]
        addition = self._side.get("input")
        is_alpaca = self._form.are_turns and name.strip().lower() == "instruction"
        if not is_alpaca or addition in (None, ""):
            return value
        self._side = self._side.without(["input"])
        return f"{require_text(value, name)}\n\n{require_text(addition, 'input')}"

    def _completion(self, prompt: str, completion: str) -> Completion:
        _refuse_system_column(self._named, "a prompt with its completion")
        self._leave_out_media()
        for name in self._side.filled(side_columns.CONVERSATIONAL):
            if not self._named.wanted:
                raise ColumnsError(
                    f"the row has {name}, but a prompt and its completion are joined as they are, "
                    "with no place for it"
                )
            self._warn(
                f"the column {name} is left out, since only a conversation has a place for it"
            )
        return Completion(prompt, completion)

    def _exchange(self, prompt: list[Message], completion: list[Message]) -> Conversation:
        # In many preference sets, `chosen` is the whole conversation, with the prompt again.
        opening = int(completion[0]["role"] == "system" and prompt[0]["role"] != "system")
        if completion[opening : opening + len(prompt)] == prompt and prompt[-1]["role"] == "user":
            shared = opening + len(prompt)
            prompt, completion = completion[:shared], completion[shared:]
        # The answers in a `history` are learnt, as in LLaMA-Factory; those in a prompt are not.
        context = [it | {"weight": 0} if it["role"] == "assistant" else it for it in prompt]
        return self._conversation(context + completion)

    def _conversation(self, messages: list[Message]) -> Conversation:
        side_columns.refuse_media(self._side)
        name = self._named.system
        systems = self._fields.filled([name]) if name else self._side.filled(side_columns.SYSTEM)
        messages = side_columns.with_history(self._side, messages)
        for name in systems:
            messages = side_columns.with_system(self._fields, name, messages, self._warn)
        answers = [
            index
            for index, message in enumerate(messages)
            if message["role"] == "assistant" and message.get("weight") != 0
        ]
        return Conversation(messages, side_columns.template_variables(self._side), answers)

    def _leave_out_media(self) -> None:
        """Whoever names the columns of plain text has chosen the text alone."""
        for name in side_columns.media(self._side):
            if not self._named.wanted:
                raise InputError(
                    f"the row has {name}, and Graft trains on text alone; to leave it out, name "
                    f"the columns, as in: {self._form.as_options()}"
                )
            self._warn(f"the column {name} is left out, since Graft trains on text alone")


def _turns(value: object, name: str, role: str = "assistant") -> list[Message]:
    return parse_messages(value, name) if has_messages(value) else [turn(role, value, name)]
