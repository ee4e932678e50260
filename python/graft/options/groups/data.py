"""How records are read and turned into tokens."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds, token_lists
from graft.options.spec import READING, RUNNING, OnResume, Spec

_NAME = kinds.text("NAME")


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    GROUP: ClassVar[str] = "data"

    user_column: Annotated[
        str | None, Spec(_NAME, "The column that holds the user's turn, for a chat model.", READING)
    ] = None
    assistant_column: Annotated[
        str | None, Spec(_NAME, "The column that holds the assistant's answer.", READING)
    ] = None
    system_column: Annotated[
        str | None, Spec(_NAME, "The column that holds a system turn.", READING)
    ] = None
    prompt_column: Annotated[
        str | None, Spec(_NAME, "The column that holds prompts, used without a template.", READING)
    ] = None
    completion_column: Annotated[
        str | None, Spec(_NAME, "The column that holds completions.", READING)
    ] = None
    text_column: Annotated[
        str | None, Spec(_NAME, "The column that holds plain text.", READING)
    ] = None
    messages_column: Annotated[
        str | None, Spec(_NAME, "The column that holds conversations.", READING)
    ] = None
    chat_template: Annotated[
        str | None,
        Spec(
            kinds.text("TEMPLATE"),
            "In place of the model's: plain, chatml, a Jinja file, or another model's name.",
            READING,
        ),
    ] = None
    add_special_tokens: Annotated[
        tuple[str, ...],
        Spec(
            token_lists.TOKENS,
            "Tokens to add and train, besides the markers of --chat-template.",
            (*READING, "merge"),
            on_resume=OnResume.REFUSE,
        ),
    ] = ()
    eos_token: Annotated[
        str | None, Spec(kinds.text("TOKEN"), "In place of the tokenizer's end token.", READING)
    ] = None
    template_date: Annotated[
        str | None,
        Spec(
            kinds.DATE,
            "The date that a chat template prints, if not today's.",
            READING,
            on_resume=OnResume.KEEP,
        ),
    ] = None
    sample_by: Annotated[
        str,
        Spec(
            kinds.choice("line", "paragraph", "document"),
            "What makes a row of a plain text file.",
            READING,
        ),
    ] = "line"
    dataset_config: Annotated[
        str | None, Spec(_NAME, "A Hugging Face data set's configuration.", READING)
    ] = None
    dataset_train_split: Annotated[
        str, Spec(_NAME, "The split of a data set to train on.", READING)
    ] = "train"
    dataset_test_split: Annotated[
        str, Spec(_NAME, "The split of a data set to evaluate.", RUNNING)
    ] = "test"
