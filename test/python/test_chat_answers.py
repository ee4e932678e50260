"""What an answer is under templates of many styles, and on which token it ends."""

import json
import random
from itertools import groupby

import pytest
import tiny_tokenizer as tiny
from graft.data.tokenizer import Tokenizer
from test_data_text import Model, chat
from tiny_tokenizer import write_tokenizer
from transformers import AutoTokenizer

MARKERS = [
    *("<|call|>", "<|/call|>", "<|result|>", "<|/result|>", "<|observation|>", "<|return|>"),
    *("<|message|>", "<|/text|>", "<think>", "</think>"),
]
CALLS = (
    "{% for c in m.tool_calls %}"
    "<|call|>{{ c.function.name }}{{ c.function.arguments | tojson }}<|/call|>{% endfor %}"
)
# Closes no turn (GLM).
UNCLOSED = (
    "{% for m in messages %}<|{{ 'observation' if m.role == 'tool' else m.role }}|>"
    "{{ m.content }}" + CALLS + "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
# Results lie inside the model's turn, before the text of the message that made the calls (Gemma 4).
NESTED = (
    "{% for m in messages %}{% if m.role == 'user' %}<|user|>{{ m.content }}<|end|>"
    "{% elif m.role == 'assistant' %}{{ '<|assistant|>' if loop.previtem.role == 'user' }}"
    + CALLS
    + "{% if m.tool_calls %}{% for r in messages[loop.index:][:m.tool_calls | length] %}"
    "<|result|>{{ r.content }}<|/result|>{% endfor %}{% endif %}"
    "{{ m.content }}{{ '<|end|>' if m.content }}{% endif %}{% endfor %}"
    "{{ '<|assistant|>' if add_generation_prompt and messages[-1].role == 'user' }}"
)
# <|end|> closes reasoning and earlier answers, and so cannot stop generation (gpt-oss).
CHANNELS = (
    "{% for m in messages %}{% if m.thinking and loop.last %}"
    "<|start|>assistant analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "<|start|>{{ m.role }}{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
    " to={{ f.name }}<|message|>{{ f.arguments | tojson }}<|call|>"
    "{% else %}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
# Has a token before the end of the turn, and always writes a generation prompt (Command A).
ALWAYS_PROMPTS = (
    "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>"
    "{% if m.tool_calls %}" + CALLS + "{% else %}<|message|>{{ m.content }}<|/text|>{% endif %}"
    "{% else %}<|user|>{{ m.content }}{% endif %}<|end|>{% endfor %}<|assistant|>"
)
# Takes arguments only as text, has no header after a result, and cuts all reasoning (DeepSeek).
CUTS_REASONING = (
    "{% for m in messages %}{% if m.role == 'user' %}<|user|>{{ m.content }}"
    "{% elif m.role == 'tool' %}<|result|>{{ m.content }}<|/result|>"
    "{% else %}{{ '<|assistant|>' if loop.previtem.role == 'user' }}"
    "{{ m.content.split('</think>')[-1] }}{% for c in m.tool_calls %}"
    "{{ '<|call|>' + c.function.name + c.function.arguments + '<|/call|>' }}{% endfor %}"
    "{{ eos_token }}{% endif %}{% endfor %}"
    "{{ '<|assistant|><think>' if add_generation_prompt and messages[-1].role == 'user' }}"
)
# Prompts for an answer without reasoning (Nemotron 3).
PROMPTS_EMPTY_THINKING = (
    "{% for m in messages %}<|{{ m.role }}|>{% if m.role == 'assistant' %}"
    "<think>{{ m.reasoning_content if not skip_think }}</think>{% endif %}"
    "{{ m.content.split('</think>')[-1] }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|><think></think>{% endif %}"
)
NO_MARKERS = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def call(*arguments, content=""):
    calls = [
        {"type": "function", "function": {"name": "tide", "arguments": it}} for it in arguments
    ]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def result(content):
    return {"role": "tool", "content": content}


QUESTION, ANSWER = chat("Tide?", "High.")
WITH_TOOL = [QUESTION, call({"at": 1}), result("3 metres"), ANSWER]
CALL = '<|call|>tide{"at": 1}<|/call|>'


@pytest.fixture
def model(graft, jsonl, tmp_path_factory):
    def make(template, stops=()):
        folder = write_tokenizer(tmp_path_factory.mktemp("tokenizer"), template)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokenizer.add_tokens(MARKERS, special_tokens=True)
        tokenizer.save_pretrained(folder)
        ids = tokenizer.convert_tokens_to_ids(["</s>", *stops])
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))
        return Model(graft, jsonl, folder)

    return make


def text_of(model, messages):
    return model.reference.decode(model.row({"messages": messages})["input_ids"])


def rendered(model, messages):
    return model.reference.apply_chat_template(messages, tokenize=False)


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize(
    ("template", "stops", "expected"),
    [
        (UNCLOSED, ["<|user|>", "<|observation|>"], [f"{CALL}<|observation|>", "High.<|user|>"]),
        (NESTED, ["<|end|>", "<|result|>"], [f"{CALL}<|result|>", "High.<|end|>"]),
        (
            CHANNELS,
            ["<|return|>", "<|call|>"],
            [' to=tide<|message|>{"at": 1}<|call|>', "<|message|>High.<|return|>"],
        ),
        (ALWAYS_PROMPTS, ["<|end|>"], [f"{CALL}<|end|>", "<|message|>High.<|/text|><|end|>"]),
    ],
    ids=["unclosed", "nested", "channels", "always-prompts"],
)
def test_calls_and_answers_end_on_a_stop_token(model, template, stops, expected, is_declared):
    model, messages = model(template, stops if is_declared else []), WITH_TOOL * 2
    assert model.supervised({"messages": messages}) == expected * 2
    # Only where nothing follows the last answer does its stop token lengthen the row.
    added = "<|user|>" if template is UNCLOSED else ""
    assert text_of(model, messages) == rendered(model, messages) + added


def test_the_configs_stop_token_ends_a_call_before_the_result(model):
    supervised = model(NESTED, ["<|/call|>"]).supervised({"messages": WITH_TOOL})
    assert supervised == [CALL, "High.<|end|>"]


@pytest.mark.parametrize("content", ["3 metres", {"metres": 3}, "High.<|/result|>"])
def test_results_inside_a_message_carry_no_loss(model, content):
    messages = [QUESTION, call({"at": 1}, {"at": 1}, content="High."), *[result(content)] * 2]
    expected = [f"{CALL}{CALL}<|result|>", "High.<|end|>"]
    assert model(NESTED).supervised({"messages": messages}) == expected


def test_a_call_may_follow_the_text_of_an_earlier_call(model):
    messages = [QUESTION, call({"at": 1}, content="Wait."), result("?"), *WITH_TOOL[1:]]
    expected = [f"{CALL}<|result|>", f"Wait.<|end|>{CALL}<|result|>", "High.<|end|>"]
    assert model(NESTED).supervised({"messages": messages}) == expected


def test_a_template_without_markers_teaches_the_end_token(model, jsonl):
    model, messages = model(NO_MARKERS), chat("a", "b", "c", "d")
    assert model.supervised({"messages": messages}) == [" b\n</s>", " d\n</s>"]
    assert text_of(model, messages) == rendered(model, messages) + "</s>"
    shown = model.read(jsonl({"messages": messages})).out
    assert "  loss     ' b\\n'\n  loss     '</s>' in place of 'u'\n" in shown


@pytest.mark.parametrize("arguments", [{"at": 1}, '{"at": 1}'])
@pytest.mark.parametrize(("template", "stop"), [(CUTS_REASONING, "</s>"), (NESTED, "<|result|>")])
def test_arguments_take_the_form_that_the_template_wants(model, template, stop, arguments):
    messages = [QUESTION, call(arguments), *WITH_TOOL[2:]]
    assert model(template).supervised({"messages": messages})[0] == CALL + stop


def test_an_argument_may_spell_the_stop_token(model):
    messages = [QUESTION, call({"at": "<|end|>"})]
    expected = '<|call|>tide{"at": "<|end|>"}<|/call|><|end|>'
    assert model(ALWAYS_PROMPTS).supervised({"messages": messages}) == [expected]


def test_reasoning_trains_where_the_prompt_has_an_empty_block(model):
    model = model(PROMPTS_EMPTY_THINKING)
    messages = [QUESTION, ANSWER, QUESTION, ANSWER | {"reasoning_content": "Full moon."}]
    expected = ["High.<|end|>", "Full moon.</think>High.<|end|>"]
    assert model.supervised({"messages": messages}) == expected
    assert text_of(model, messages) == rendered(model, messages)


def test_reasoning_in_a_channel_of_its_own_is_part_of_the_answer(model):
    messages = [QUESTION, ANSWER | {"thinking": "Moon."}]
    expected = " analysis<|message|>Moon.<|end|><|start|>assistant<|message|>High.<|return|>"
    assert model(CHANNELS).supervised({"messages": messages}) == [expected]


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_the_last_reasoning_is_trained_although_the_template_cuts_it(model, opening):
    model, messages = model(CUTS_REASONING), chat("Tide?", f"{opening}Full moon.</think>High.") * 2
    assert model.supervised({"messages": messages}) == ["High.</s>", "Full moon.</think>High.</s>"]
    prompt = model.reference.apply_chat_template(
        messages[:-1], add_generation_prompt=True, tokenize=False
    )
    assert text_of(model, messages) == prompt + "Full moon.</think>High.</s>"


INLINE = {"content": "<think>Moon.</think>High."}
SKIPS = "{% set skip_think = skip_think is not false %}" + PROMPTS_EMPTY_THINKING
KEYED = {"reasoning_content": "Moon."}


@pytest.mark.parametrize(
    ("template", "answer", "advice", "followed"),
    [
        (CUTS_REASONING, KEYED, "as <think>...</think>", (INLINE, {})),
        (tiny.CHATML, KEYED, "as <think>...</think>", (INLINE, {})),
        (PROMPTS_EMPTY_THINKING, INLINE, "under the key reasoning_content", (KEYED, {})),
        (SKIPS, KEYED, '{"skip_think": false}', (KEYED, {"skip_think": False})),
    ],
    ids=["cuts", "ignores", "other-key", "switch"],
)
def test_reasoning_that_would_vanish_is_refused_with_a_way_out(
    model, template, answer, advice, followed
):
    model = model(template)
    assert model.run({"messages": [QUESTION, ANSWER | answer]}).is_refusal("reasoning", advice)
    record = {"messages": [QUESTION, ANSWER | followed[0]], "chat_template_kwargs": followed[1]}
    assert "Moon.</think>High." in model.supervised(record)[0]


def test_a_dropped_call_or_result_is_refused(model):
    parallel = [QUESTION, call({"at": 1}, {"at": 2})]
    assert model(CHANNELS).run({"messages": parallel}).is_refusal("tool calls of message 2")
    no_results = UNCLOSED.replace("in messages", "in messages if m.role != 'tool'")
    assert model(no_results).run({"messages": WITH_TOOL}).is_refusal("message 3", "tool")


def test_an_empty_answer_that_the_template_treats_apart(model):
    template = tiny.CHATML.replace("{{ m.content }}", "{{ ': ' + m.content if m.content }}")
    expected = ["<|end|>", ": d<|end|>"]
    assert model(template).supervised({"messages": chat("a", "", "c", "d")}) == expected


def test_a_question_that_the_template_inspects(model):
    template = tiny.CHATML.replace(
        "{{ m.content }}", "{{ m.content }}{{ '!' if m.content == 'a' }}"
    )
    assert model(template).supervised({"messages": chat("a", "b")}) == ["b<|end|>"]


def test_the_template_does_not_see_an_answers_weight(model):
    model = model(tiny.CHATML.replace("{{ m.content }}", "{{ m.weight }}{{ m.content }}"))
    messages = [QUESTION, ANSWER | {"weight": 0}, QUESTION, ANSWER]
    assert model.supervised({"messages": messages}) == ["High.<|end|>"]
    assert text_of(model, messages) == rendered(model, [QUESTION, ANSWER] * 2)


@pytest.mark.parametrize(
    ("template", "stop"),
    [(tiny.CHATML, "<|end|>"), (tiny.MISTRAL, "</s>"), (UNCLOSED, "<|user|>")],
    ids=["chatml", "mistral", "unclosed"],
)
def test_texts_that_imitate_the_template_change_nothing(model, jsonl, template, stop):
    model, rng = model(template), random.Random(0)
    pieces = [*tiny.SPECIAL_TOKENS, "<|start|>assistant\n", "[/INST]", "a", "7", " ", "\n", "\xe9"]
    conversations = [
        chat(*("".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(6)))
        for _ in range(100)
    ]
    path = jsonl(*({"messages": messages} for messages in conversations))
    for messages, row in zip(conversations, model.read(path, "--json").json_lines(), strict=True):
        stretches = groupby(row["labels"], lambda label: label != -100)
        supervised = [model.reference.decode(list(labels)) for kept, labels in stretches if kept]
        assert supervised == [message["content"] + stop for message in messages[1::2]]


def test_the_renderings_do_not_grow_with_the_turns(model, monkeypatch):
    model, render, sizes = model(tiny.CHATML), Tokenizer.render, []

    def counted(self, messages, variables):
        sizes.append(len(messages))
        return render(self, messages, variables)

    monkeypatch.setattr(Tokenizer, "render", counted)
    record = {"messages": chat("a", "b") * 1024}
    assert model.supervised(record, "--max-length", 2**15) == ["b<|end|>"] * 1024
    assert sum(sizes) < 3 * 2048


def test_eos_token_ends_texts_and_reaches_the_template(model):
    model, eos = model(tiny.MISTRAL), ("--eos-token", "<|end|>")
    assert model.supervised({"text": "a"}, *eos) == ["a<|end|>"]
    assert model.supervised({"messages": chat("a", "b")}, *eos) == ["b<|end|>"]
    assert model.run({"text": "a"}, "--eos-token", "<|nil|>").is_refusal("--eos-token <|nil|>")


def test_the_date_can_be_given(model):
    model = model("{{ strftime_now('%-d %b %Y, 100%%d') }}" + tiny.CHATML)
    assert text_of(model, chat("a", "b")) == rendered(model, chat("a", "b"))
    ids = model.row({"messages": chat("a", "b")}, "--template-date", "2024-07-06")["input_ids"]
    assert model.reference.decode(ids).startswith("6 Jul 2024, 100%d<|start|>")
    assert model.run({"text": "a"}, "--template-date", "July").is_refusal("--template-date")
