"""Checks the tokens and labels that Graft gives conversations under a folder of chat templates.

    python benchmarks/chat_templates.py FOLDER [--show NAME]

Each `*.jinja` gets a tokenizer of one token a byte, plus the template's markers. It is tried as a
chat model, whose config has its stop tokens, and as a base model, whose config has none.

The check shares no code with Graft's labelling. It plays a server: an answer starts where
`apply_chat_template` ends the prompt for it, and ends on a token of `STOPS`. Every text is a word
of its own, and must carry loss if and only if it is the assistant's.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from graft.data.chat.labels import render_conversation
from graft.data.records.forms import Conversation
from graft.data.row import IGNORED, Row
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError
from graft.support.worker import hide_pytorch

Message = dict[str, Any]

EOS = "<|eos|>"
# What the families' models stop on. GLM's have no closing token, and stop by opening a turn.
STOPS = (
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|endoftext|>", "</s>"),
    *("<end_of_turn>", "<turn|>", "<|tool_response>", "<end_of_utterance>", "[|endofturn|]"),
    *("<|END_OF_TURN_TOKEN|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|end|>", EOS),
)
OWN_STOPS = {
    "<|observation|>": ("<|user|>", "<|observation|>"),
    "<|return|>": ("<|return|>", "<|call|>"),
}
MARKER = re.compile(
    r"<[|\uff5c][^\s<>'\"]+>|<[^\s<>'\"]+\|>|\[\|\w+\|\]|\[/?[A-Z_]{4,}\]"
    r"|</?(?:s|think|tool_call|tool_response|\w+_of_\w+)>"
)
EMPTY_THINKING = re.compile(r"\s*(<think>)?\s*(</think>)?\s*")
WORD = re.compile(r"(Own|Other)\d+x")

PARAMETERS = {
    "type": "object",
    "properties": {"port": {"type": "string", "description": "A port."}},
    "required": ["port"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "tide", "description": "A.", "parameters": PARAMETERS},
    }
]


def conversation(turns: str) -> list[Message]:
    """From a letter for each turn; see `CONVERSATIONS`."""
    messages: list[Message] = []
    pending: list[str] = []
    for index, letter in enumerate(turns):
        own, extra, other = f"Own{index}x", f"Own{100 + index}x", f"Other{index}x"
        answer: Message = {"role": "assistant", "content": own}
        if letter in "su":
            messages.append({"role": "system" if letter == "s" else "user", "content": other})
        elif letter == "t":
            result = {"name": "tide", "tool_call_id": pending.pop(0), "content": other}
            messages.append({"role": "tool", **result})
        elif letter in "cpw":
            ports = [extra, own] if letter == "p" else [extra]
            pending = [f"call{index:03}{n:02}" for n in range(len(ports))]
            calls = [
                {
                    "id": id_,
                    "type": "function",
                    "function": {"name": "tide", "arguments": {"port": it}},
                }
                for id_, it in zip(pending, ports, strict=True)
            ]
            messages.append(answer | {"content": own if letter == "w" else "", "tool_calls": calls})
        else:
            variants = {
                "a": {},
                "e": {"content": ""},
                "i": {"content": f"<think>\n{extra}\n</think>\n\n{own}"},
                "r": {"reasoning_content": extra},
                "h": {"thinking": extra},
            }
            messages.append(answer | variants[letter])
    return messages


# System, user and tool turns; an answer that is plain or empty, or has reasoning inline, as
# reasoning_content or as thinking; a call, two parallel calls, and a call with text.
CONVERSATIONS = {
    "plain": ("ua", "sua", "ue"),
    "multi-turn": ("uaua", "suauaua", "ueua", "uau"),
    "reasoning": ("ui", "uiui", "ur", "urur", "uh", "uhuh"),
    "tools": ("uc", "ucta", "suctaua", "uctcta", "uctaucta", "uptta", "uwta", "uwtcta", "uctr"),
}


@dataclass
class Model:
    tokenizer: Tokenizer
    reference: Any
    stops: set[str]

    def render(self, messages: list[Message], **variables: Any) -> str | None:
        """With arguments as objects, or else as text. None if the template refuses both."""
        as_text = json.loads(json.dumps(messages))
        for call in (call for message in as_text for call in message.get("tool_calls", [])):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        for form in (messages, as_text):
            try:
                text = self.reference.apply_chat_template(form, tokenize=False, **variables)
            except Exception:  # A template can raise anything.
                continue
            if "{'port'" not in text:
                return str(text)
        return None


def make_model(template: str, folder: Path, *, is_chat_model: bool) -> Model:
    import tokenizers
    from transformers import AutoTokenizer

    markers = ["<|bos|>", EOS, *MARKER.findall(template), "<|user|>", "<|assistant|>"]
    markers = list(dict.fromkeys(markers))
    symbols = [*markers, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {symbol: index for index, symbol in enumerate(symbols)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(markers)
    backend.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|bos|>",
        "eos_token": EOS,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": template}))

    family = next((stops for key, stops in OWN_STOPS.items() if key in markers), STOPS)
    stops = {EOS, *family} & set(markers)
    declared = sorted(vocabulary[stop] for stop in (stops if is_chat_model else [EOS]))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": declared}))
    return Model(Tokenizer(folder), AutoTokenizer.from_pretrained(folder), stops)


def stretches(model: Model, row: Row) -> list[tuple[str, str, list[str]]]:
    """For each stretch of labels: the text since the last, its own text, and its tokens."""
    result, before = [], ""
    pairs = zip(row.input_ids, row.labels, strict=True)
    for has_loss, group in groupby(pairs, lambda pair: pair[1] != IGNORED):
        ids, labels = map(list, zip(*group, strict=True))
        if has_loss:
            tokens = model.reference.convert_ids_to_tokens(labels)
            result.append((before, model.reference.decode(labels), tokens))
        before = model.reference.decode(ids)
    return result


def fault_in(model: Model, messages: list[Message], variables: Any, row: Row) -> str | None:
    expected, text = (
        model.render(messages, **variables) or "",
        model.reference.decode(row.input_ids),
    )
    ids = model.reference(expected, add_special_tokens=False)["input_ids"]
    is_stop_added = model.reference.decode(row.input_ids[-1:]) in model.stops
    # Only the last answer's reasoning, if the template cuts it, may be put back.
    last = messages[-1]["content"]
    restored = expected.replace(last.rpartition("</think>")[2] or "\0", last)
    is_restored = not is_whole(messages, expected) and text.startswith(restored)
    if not (row.input_ids == ids or (is_stop_added and row.input_ids[:-1] == ids) or is_restored):
        return "other ids than apply_chat_template's"

    found = stretches(model, row)
    trained = "".join(own for _, own, _ in found)
    if words_of(trained) != [word for word in words_of(text) if word.startswith("Own")]:
        return "the wrong texts carry loss"
    if len(found) < sum(message["role"] == "assistant" for message in messages):
        return "an answer carries no loss"
    for before, own, tokens in found:
        if [token for token in tokens if token in model.stops] != tokens[-1:]:
            return f"{own!r} does not end on its first stop token"
        if not starts_after_prompt(model, messages, variables, before, own):
            return f"{own!r} does not start where its prompt ends, but after {before[-60:]!r}"
    return None


def starts_after_prompt(
    model: Model, messages: list[Message], variables: Any, before: str, own: str
) -> bool:
    """Compares from the last text on, since templates render earlier turns anew."""
    if not words_of(before):  # No prompt lies between two answers in a row.
        return True
    word = words_of(before)[-1]
    # It also moves a call's text behind the result, where it would pass for the prompt.
    messages = [it | {"content": ""} if "tool_calls" in it else it for it in messages]
    count = next(index for index, it in enumerate(messages) if it["content"] == word) + 1
    lead = before.rpartition(word)[2]

    def prompt(**more: bool) -> str:
        text = model.render(messages[:count], add_generation_prompt=True, **variables, **more)
        return (text or "").rpartition(word)[2]

    if (lead + own).startswith(prompt()):
        return lead == prompt()
    # The template writes this answer otherwise than it prompts for one.
    same = takewhile(lambda pair: pair[0] == pair[1], zip(lead + own, prompt(), strict=False))
    shared = re.sub(r"<[^<>]*$", "", "".join(character for character, _ in same))
    is_switched = lead in (prompt(enable_thinking=False), prompt(enable_thinking=True))
    return is_switched or (
        lead.startswith(shared) and bool(EMPTY_THINKING.fullmatch(lead[len(shared) :]))
    )


def words_of(text: str) -> list[str]:
    return [match[0] for match in WORD.finditer(text)]


def is_whole(messages: list[Message], text: str) -> bool:
    """Whether it has all but the system turn, earlier reasoning and text beside a call."""
    needed = [messages[-1], *(it.get("tool_calls") for it in messages)]
    needed += [it["content"] for it in messages if it["role"] in ("user", "tool")]
    return set(words_of(json.dumps(needed))) <= set(words_of(text))


def outcome(model: Model, turns: str, *, show: bool = False) -> tuple[str, str]:
    """`trained`, `wrong` or `refused`, or `unrendered` if the template cannot write the row."""
    messages = conversation(turns)
    variables = {"tools": TOOLS} if any("tool_calls" in it for it in messages) else {}
    text = model.render(messages, **variables)
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    try:
        chat = render_conversation(
            Conversation(messages, variables, answers), model.tokenizer, lambda _: None
        )
    except InputError as error:
        return ("refused" if text and is_whole(messages, text) else "unrendered"), str(error)
    row = chat.row(*model.tokenizer.encode_rendered([chat.text], 2**16)[0])
    if show:
        print(turns, *(f"  {it[0][-50:]!r} {it[1]!r}" for it in stretches(model, row)), sep="\n")
    fault = fault_in(model, messages, variables, row)
    if not fault and not is_whole(messages, model.reference.decode(row.input_ids)):
        fault = "a text was dropped"
    return ("wrong", fault) if fault else ("trained", "")


def sweep(path: Path, *, show: bool) -> Counter[tuple[str, str]]:
    """Counts the outcomes for each kind of conversation, and prints the bad ones."""
    counts: Counter[tuple[str, str]] = Counter()
    for is_chat_model in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            template = path.read_text(encoding="utf-8")
            model = make_model(template, Path(folder), is_chat_model=is_chat_model)
            for kind, all_turns in CONVERSATIONS.items():
                for turns in all_turns:
                    result, cause = outcome(model, turns, show=show and is_chat_model)
                    counts[kind, result] += 1
                    if result in ("wrong", "refused"):
                        role = "chat" if is_chat_model else "base"
                        print(f"{path.stem}, {role} model, {turns}: {result}: {cause}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", metavar="NAME", help="only this template, with its answers")
    args = parser.parse_args()
    hide_pytorch()
    rows: Counter[tuple[str, str]] = Counter()
    templates: Counter[str] = Counter()
    for path in sorted(args.folder.glob(f"{args.show or '*'}.jinja")):
        counts = sweep(path, show=bool(args.show))
        results = {result for _, result in counts}
        worst = next(it for it in ("wrong", "refused", "trained", "unrendered") if it in results)
        if worst == "unrendered":
            print(f"{path.stem} takes no plain text")
        templates[worst] += 1
        rows += counts
    print("templates:", dict(templates))
    for kind in CONVERSATIONS:
        print(f"{kind}:", {result: count for (of, result), count in rows.items() if of == kind})
    return int(templates["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
