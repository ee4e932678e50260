"""Notes, while rows are tokenized, what a result must repeat, so that saving loads no tokenizer."""

from graft.data.chat.labels import RenderedChat
from graft.data.chat.turn_format import turn_format
from graft.data.encoding import Draft
from graft.data.row import Row
from graft.data.statistics import TokenizerUse
from graft.data.tokenizer import Tokenizer


class UseRecorder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._stops: dict[str, None] = {}
        self._usual_stop: str | None = None
        self._has_chats = self._has_texts = self._has_tokens = False

    def add(self, draft: Draft) -> None:
        if isinstance(draft, RenderedChat):
            self._has_chats = True
            self._usual_stop = self._usual_stop or draft.usual_stop
            self._stops |= dict.fromkeys(draft.stop_ids)
        elif isinstance(draft, Row):
            self._has_tokens = True
        else:
            self._has_texts = True

    def use(self) -> TokenizerUse:
        tokenizer, usual = self._tokenizer, self._usual_stop
        if self._has_tokens and tokenizer.chat_template and tokenizer.exists:
            # The template that the user names is the one with which those rows were made.
            usual = usual or turn_format(tokenizer, {}).answer_ending.stop
        if not (self._has_chats or self._has_texts or tokenizer.eos_token or usual):
            return TokenizerUse()
        eos = tokenizer.eos if self._has_texts or tokenizer.eos_token else None
        stops = dict.fromkeys(filter(None, [usual, *self._stops, eos]))
        # Another end token would change the tokens of text rows, and of templates that write it.
        is_eos_used = self._has_texts or "eos_token" in tokenizer.template_source
        new_eos = None if is_eos_used or usual in tokenizer.stop_tokens else usual
        return TokenizerUse(tokenizer.class_name, list(map(tokenizer.id_of, stops)), new_eos)
