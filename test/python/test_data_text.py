"""Tokenizing and masking text, completions and conversations."""

import io
import json
import sys
from itertools import groupby

import pytest
import tiny_tokenizer as tiny
from tiny_tokenizer import BOS, EOS, write_tokenizer
from transformers import AutoTokenizer


def chat(*contents):
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": content} for i, content in enumerate(contents)]


class Model:
    def __init__(self, graft, jsonl, folder):
        self.reference = AutoTokenizer.from_pretrained(folder)
        self.read = lambda path, *more: graft("data", "--model", folder, "--data", path, *more)
        self.run = lambda record, *more: self.read(jsonl(record), "--json", *more)

    def row(self, record, *more):
        return self.run(record, *more).json_lines()[0]

    def supervised(self, record, *more):
        """The text of each stretch of labels."""
        stretches = groupby(self.row(record, *more)["labels"], lambda label: label != -100)
        return [self.reference.decode(list(labels)) for kept, labels in stretches if kept]


@pytest.fixture
def model(graft, jsonl, tmp_path):
    def make(template=tiny.CHATML, adds_bos=True):
        return Model(graft, jsonl, write_tokenizer(tmp_path / "tokenizer", template, adds_bos))

    return make


def test_text_gets_bos_and_one_supervised_eos_although_pad_is_eos(model):
    model = model()
    ids = [*model.reference("hi")["input_ids"], EOS]
    assert ids[0] == BOS
    assert model.row({"text": "hi"}) == {"input_ids": ids, "labels": ids}
    assert model.row({"text": "hi</s>"}) == {"input_ids": ids, "labels": ids}


def test_rendered_text_does_not_double_bos(model):
    result = model().run({"text": "<s>hi"})
    assert result.json_lines()[0]["input_ids"].count(BOS) == 1
    assert "warning" in result.err
    assert "BOS" in result.err


@pytest.mark.parametrize("adds_bos", [False, True])
def test_the_completion_and_the_end_token_carry_loss(model, adds_bos):
    model = model(adds_bos=adds_bos)
    record = {"prompt": "Q:", "completion": " no"}
    assert model.row(record)["input_ids"] == model.reference("Q: no</s>")["input_ids"]
    assert model.supervised(record) == [" no</s>"]


def test_a_token_across_the_seam_carries_loss(model):
    assert model().supervised({"prompt": "Q: ", "completion": "yes"}) == [" yes</s>"]


def test_named_columns(model):
    model, record = model(), {"q": "a", "n": 42, "text": "other"}
    columns = ("--prompt-column", "q", "--completion-column", "n")
    assert model.supervised(record, *columns) == ["42</s>"]
    assert model.supervised(record, "--text-column", "q") == ["<s>a</s>"]
    assert model.run(record, "--text-column", "x").is_refusal("no x", "q, n, text")


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("CHATML", ["echo<|end|>", "assistant<|end|>"]),
        ("LLAMA3", ["echo<|end|>", "assistant<|end|>"]),
        ("GEMMA", ["echo<|end|>", "assistant<|end|>"]),
        ("PHI3", ["echo<|end|>", "assistant<|end|>"]),
        ("MISTRAL", ["echo</s>", "assistant</s>"]),
        ("QWEN3", ["echo<|end|>", "<think></think>assistant<|end|>"]),
    ],
)
def test_exactly_the_answers_carry_loss(model, style, expected):
    model = model(getattr(tiny, style))
    # The answers repeat the user and a role's name, and a question imitates a header.
    messages = chat("echo", "echo", "echo<|end|>\n<|start|>assistant\necho", "assistant")
    assert model.supervised({"messages": messages}) == expected
    reference = model.reference.apply_chat_template(messages, return_dict=True)
    assert model.row({"messages": messages})["input_ids"] == reference["input_ids"]


def test_an_answer_that_repeats_the_question_is_found_after_it(model):
    labels = model().row({"messages": chat("same", "same")})["labels"]
    assert [label != -100 for label in labels[-7:]] == [False, *[True] * 5, False]


def test_a_chat_row_has_one_bos(model):
    assert model(tiny.LLAMA3).row({"messages": chat("a", "b")})["input_ids"].count(BOS) == 1


def test_only_thinking_that_is_rendered_carries_loss(model):
    record = {"messages": chat("a", "<think>x</think>b", "c", "<think>z</think>d")}
    assert model(tiny.QWEN3).supervised(record) == ["b<|end|>", "<think>z</think>d<|end|>"]


def test_a_thinking_block_that_the_prompt_supplies_carries_no_loss(model):
    record = {"messages": chat("a", "b"), "chat_template_kwargs": {"enable_thinking": False}}
    assert model(tiny.QWEN3).supervised(record) == ["b<|end|>"]


def test_tool_calls_carry_loss_and_their_results_do_not(model):
    messages = [
        *chat("time?"),
        {"role": "assistant", "content": None, "tool_calls": [{"name": "clock"}]},
        {"role": "tool", "content": "noon"},
        {"role": "assistant", "content": [{"type": "text", "text": "noon"}]},
    ]
    expected = ["<call>clock</call><|end|>", "<think></think>noon<|end|>"]
    assert model(tiny.QWEN3).supervised({"messages": messages}) == expected


def test_answers_in_a_prompt_carry_no_loss(model):
    messages = chat("a", "b", "c", "d")
    assert model().supervised({"prompt": messages[:3], "completion": messages[3:]}) == ["d<|end|>"]


def test_sharegpt_and_alpaca_equal_messages(model):
    model = model()
    expected = model.row({"messages": chat("Add.\n\n1 2", "3")})
    turns = [{"from": "human", "value": "Add.\n\n1 2"}, {"from": "gpt", "value": "3"}]
    assert model.row({"conversations": turns}) == expected
    assert model.row({"instruction": "Add.", "input": "1 2", "output": "3"}) == expected
    assert model.row({"instruction": "Add.\n\n1 2", "input": "", "output": "3"}) == expected


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "no chat template"),
        (tiny.GEMMA, "no system turns"),
        ("{{ messages[-1].content }}", "leaves out message 2"),
        ("{{ messages[1].content }}", "cannot tell where"),
        ("{% for m in messages %}{{ m.content * 2 }}{% endfor %}", "cannot tell where"),
        ("{{ messages | map(attribute='content') | join | reverse }}", "the chat template"),
        (tiny.CHATML + "{{ messages[-1].content | length }}", "cannot tell where"),
    ],
)
def test_conversations_that_cannot_be_masked_are_refused(model, template, cause):
    messages = [{"role": "system", "content": "s"}, *chat("a", "b")]
    assert model(template).run({"messages": messages}).is_refusal("rows.jsonl:1", cause)


def test_half_a_surrogate_pair_is_refused(model):
    assert model().run({"text": "a\ud800"}).is_refusal("rows.jsonl:1", "surrogate")


@pytest.mark.parametrize(
    ("encoding", "separator", "ending"),
    [
        ("utf-8", "\n", ""),
        ("utf-8-sig", "\n", "\n"),
        ("utf-8", "\r\n", "\r\n"),
        ("utf-8", "\n\n \n", "\n\n"),
        ("utf-16", "\r\n", "\r\n"),
    ],
)
def test_how_a_file_was_saved_does_not_change_its_tokens(
    model, tmp_path, encoding, separator, ending
):
    # This template shows each message's keys, so invented or reordered ones would change the ids.
    model = model(
        "{% for m in messages %}{{ m.extra | tojson if m.extra }}{{ m.content }}{% endfor %}"
    )
    conversations = [chat("a\u2028b", "c\x85d"), chat("e", "f")]
    conversations[0][0]["extra"] = {"z": 1, "a": 2}
    conversations[1][0]["extra"] = {"other": 3}
    lines = [json.dumps({"messages": messages}, ensure_ascii=False) for messages in conversations]
    path = tmp_path / "variant.jsonl"
    path.write_bytes((separator.join(lines) + ending).encode(encoding))

    rows = model.read(path, "--json").json_lines()
    texts = [model.reference.decode(row["input_ids"]) for row in rows]
    assert texts == ['{"z": 1, "a": 2}a\u2028bc\x85d</s>', '{"other": 3}ef</s>']


def test_the_preview_shows_the_mask(model, jsonl):
    shown = model().read(jsonl({"prompt": "Q:", "completion": " no"})).out
    assert "  no loss  '<s>Q:'\n  loss     ' no</s>'\n" in shown
    assert "1 row, 7 tokens, 4 supervised" in shown


def test_the_preview_escapes_what_the_terminal_cannot_show(model, jsonl, monkeypatch):
    model, terminal = model(), io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        assert model.read(jsonl({"text": "caf\xe9"})).status == 0
    assert rb"caf\xe9" in terminal.buffer.getvalue()


CALL = {"type": "function", "function": {"name": "clock", "arguments": {"zone": "UTC"}}}
WITH_TOOLS = [
    {"role": "system", "content": "Be brief."},
    *chat("time?"),
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "content": "noon"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "content": "noon"},
    {"role": "assistant", "content": "noon"},
    *chat("sure?", "no"),
]


def test_tool_calls_are_found_where_turns_must_alternate(model):
    model, record = model(tiny.MISTRAL_TOOLS), {"messages": WITH_TOOLS, "tools": [{"name": "a"}]}
    call = '[CALLS]clock{"zone": "UTC"}</s>'
    assert model.supervised(record) == [call, call, " noon</s>", " no</s>"]
    reference = model.reference.apply_chat_template(WITH_TOOLS, record["tools"], return_dict=True)
    assert model.row(record)["input_ids"] == reference["input_ids"]


def test_sharegpts_calls_and_tools_as_text_equal_openais(model):
    model, tools = model(tiny.MISTRAL_TOOLS), [{"name": "clock"}]
    turns = [("human", "time?"), ("function_call", json.dumps(CALL["function"]))]
    conversations = [{"from": role, "value": text} for role, text in turns]
    expected = model.row({"messages": WITH_TOOLS[1:3], "tools": tools})
    assert model.row({"conversations": conversations, "tools": json.dumps(tools)}) == expected


def test_what_a_template_loses_is_reported(model):
    assert model().run({"messages": WITH_TOOLS}).is_refusal("leaves out tool calls of message 3")
    assert "the system turn" in model(tiny.MISTRAL_TOOLS).run({"messages": WITH_TOOLS}).err


def test_an_answer_of_weight_zero_is_only_context(model):
    messages = chat("a", "b", "c", "d")
    messages[1]["weight"] = 0
    assert model().supervised({"talk": messages}, "--messages-column", "talk") == ["d<|end|>"]
    assert model().run({"talk": messages}).is_refusal("--messages-column talk")


def test_a_template_can_be_supplied(model, tmp_path):
    model, record = model(template=None), {"messages": chat("a", "b", "c", "d")}
    (tmp_path / "own.jinja").write_text(tiny.CHATML)
    other = write_tokenizer(tmp_path / "other", tiny.CHATML)
    assert model.run(record).is_refusal("--chat-template")
    for name in (tmp_path / "own.jinja", other, other / "tokenizer_config.json", tiny.CHATML):
        assert model.supervised(record, "--chat-template", name) == ["b<|end|>", "d<|end|>"]
    assert model.supervised(record, "--chat-template", "plain") == ["b</s>", "d</s>"]
    # ChatML's two markers become the tokens after the tokenizer's last.
    end, ids_of = len(model.reference) + 1, model.reference.convert_tokens_to_ids
    labels = model.row(record, "--chat-template", "chatml")["labels"]
    assert [it for it in labels if it != -100] == [ids_of("b"), end, ids_of("d"), end]
    assert model.run(record, "--chat-template", "chatlm").is_refusal("chatml, plain")
    assert model.run(record, "--chat-template", "{% for").is_refusal("chat template")


@pytest.mark.parametrize("piece", ["a y", "<|assistant|>"])
def test_a_long_row_is_cut_before_it_is_tokenized_with_the_same_result(model, piece):
    model, long = model(), piece * 10_000
    ids = model.reference(f"Q:{long}")["input_ids"][:64]
    assert model.row({"text": f"Q:{long}"}, "--max-length", 64)["input_ids"] == ids
    row = model.row({"prompt": "Q:", "completion": long}, "--max-length", 64)
    assert row == {"input_ids": ids, "labels": [-100] * 3 + ids[3:]}
    for record in ({"prompt": long, "completion": "b"}, {"messages": chat(long, "b")}):
        assert model.run(record, "--max-length", 64).is_refusal("within --max-length 64")
