"""What other tools' formats put beside a row's text is honoured or refused, and advice works."""

import csv
import json
import shlex
from itertools import groupby
from pathlib import Path

import pytest
import torch
from graft.data.records import forms_v1
from graft.data.records.columns import Columns
from graft.data.records.forms import Completion, Conversation
from graft.options.resolve import resolve_options
from tiny_tokenizer import CHATML, write_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

# Shows everything that a row can hand to a template.
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}</s>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
CALL = {"name": "gauge", "arguments": {"port": "Brest"}}
TOOL = {"name": "gauge", "parameters": {"type": "object"}}
CALLS = {"tool_calls": [{"type": "function", "function": CALL}]}


def user(content="Tide?", **more):
    return {"role": "user", "content": content, **more}


def answer(content="High.", **more):
    return {"role": "assistant", "content": content, **more}


def part(text, **more):
    return {"type": "text", "text": text, **more}


SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [user(), answer()]
EARLIER = [user("Moon?"), answer("Full.")]
PAIR = {"prompt": "Tide?", "completion": "High."}
ALPACA = {"instruction": "Tide?", "output": "High."}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("chat"), TEMPLATE)


@pytest.fixture(scope="module")
def reference(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def data(graft, jsonl, folder):
    def run(records, *more, model=folder):
        path = records if isinstance(records, Path) else jsonl(*records)
        return graft("data", "--model", model, "--json", "--data", path, *more)

    return run


@pytest.fixture
def trained(reference):
    """The text of each stretch of labels, in all rows."""

    def stretches(result):
        labels = [label for row in result.json_lines() for label in row["labels"]]
        groups = groupby(labels, lambda label: label != -100)
        return [reference.decode(list(it)).removesuffix("</s>") for kept, it in groups if kept]

    return stretches


@pytest.fixture
def ids_of(reference):
    return lambda messages, tools=None: reference.apply_chat_template(
        messages, tools=tools, return_dict=True
    )["input_ids"]


def write_table(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def advice(result):
    assert result.is_refusal("as in: ")
    return shlex.split(result.err.rpartition("as in: ")[2])


@pytest.mark.parametrize(
    "mark",
    [{"label": False}, {"label": "False"}, {"Kto Tag": False}, {"kto_tag": 0}, {"loss_scale": 0}],
    ids=str,
)
@pytest.mark.parametrize(
    ("unwanted", "wanted", "options"),
    [
        ({"messages": [user(), answer("Low.")]}, {"messages": CHAT}, ()),
        ({"conversations": [user(), answer("Low.")]}, {"conversations": CHAT}, ()),
        (ALPACA | {"output": "Low."}, ALPACA, ()),
        (PAIR | {"completion": "Low."}, PAIR, ("--prompt-column", "prompt")),
    ],
    ids=["messages", "conversations", "alpaca", "named"],
)
def test_an_unwanted_answer_is_not_trained(data, trained, mark, unwanted, wanted, options):
    result = data([unwanted | mark, wanted | dict.fromkeys(mark, True)], *options)
    assert trained(result) == ["High."]
    assert "1 row, from line 1: dropped, with a " in result.err


def test_a_false_label_beside_named_columns_may_be_a_class(data, trained):
    named = ("--user-column", "question", "--assistant-column", "answer")

    def rows(column):
        answers = {"No.": False, "Yes.": True}
        return [{"question": "High?", "answer": it, column: answers[it]} for it in answers]

    assert data(rows("label"), *named).is_refusal("could be a class", "kto_tag")
    assert trained(data(rows("kto_tag"), *named)) == ["Yes."]
    assert trained(data(rows("class"), *named)) == ["No.", "Yes."]


def test_a_label_that_is_no_mark(data, trained):
    assert trained(data([{"text": "Low.", "label": False}])) == ["Low."]
    assert trained(data([{"messages": CHAT, "label": "weather"}])) == ["High."]
    named = ("--user-column", "text", "--assistant-column", "label")
    assert trained(data([{"text": "High?", "label": False}], *named)) == ["false"]
    assert data([{"messages": CHAT, "label": False}]).is_refusal("no rows are left", "unwanted")


@pytest.mark.parametrize(
    "turn",
    [
        *(answer("Full.", **{key: 0}) for key in ("weight", "loss_scale", "loss_weight")),
        *(answer("Full.", **{key: False}) for key in ("weight", "train", "training", "loss")),
        answer("Full.", weight="0"),
        answer("Full.", Train="false"),
        answer("Full.", loss=True, loss_scale=0.0),
        answer([part("Fu", train=False), part("ll.", weight=0)]),
        {"from": "gpt", "value": "Full.", "weight": 0.0},
    ],
    ids=str,
)
def test_an_unwanted_turn_is_only_context(data, trained, ids_of, turn):
    result = data([{"messages": [user("Moon?", loss_weight=0), turn, user(loss=True), answer()]}])
    assert trained(result) == ["High."]
    assert result.json_lines()[0]["input_ids"] == ids_of(EARLIER + CHAT)


@pytest.mark.parametrize("role", ["function_call", "tool_call"])
def test_an_unwanted_call_is_only_context(data, trained, role):
    call = {"role": role, "content": json.dumps(CALL), "loss": False}
    result = {"role": "tool_response", "content": "3 m"}
    assert trained(data([{"messages": [user(), call, call, result, answer()]}])) == ["High."]


SHAPES = {
    "parts with value": (
        {"messages": [user([{"type": "text", "value": "Tide?"}]), answer()]},
        CHAT,
    ),
    "parts with content": (
        {"messages": [user(["Ti", {"type": "text", "content": "de?"}]), answer()]},
        CHAT,
    ),
    "role with value": ({"conversations": [{"role": "user", "value": "Tide?"}, answer()]}, CHAT),
    "from with content": (
        {"conversations": [{"from": "human", "content": "Tide?"}, answer()]},
        CHAT,
    ),
    "exchanges": ({"conversation": [{"human": "Tide?", "assistant": "High."}]}, CHAT),
    "refusal": ({"messages": [user(), answer(None, refusal="High.")]}, CHAT),
    "one message": ({"prompt": [user()], "completion": answer()}, CHAT),
    "prompt again": ({"prompt": "Tide?", "completion": [SYSTEM, *CHAT]}, [SYSTEM, *CHAT]),
    "system_prompt": (ALPACA | {"system_prompt": "Be brief."}, [SYSTEM, *CHAT]),
    "history": (
        ALPACA | {"system": "Be brief.", "history": [["Moon?", "Full."]]},
        [SYSTEM, *EARLIER, *CHAT],
    ),
    "query": (
        {"query": "Tide?", "response": "High.", "history": '[["Moon?", "Full."]]'},
        EARLIER + CHAT,
    ),
    "gaps": (ALPACA | {"history": [], "images": [], "system": "", "tools": "", "label": ""}, CHAT),
    "reasoning part": (
        {"messages": [user(), answer([{"type": "reasoning", "value": "Moon."}, part("High.")])]},
        [user(), answer(reasoning_content="Moon.")],
    ),
    "reasoning in parts": (
        {"messages": [user(), answer(reasoning_content=[part("Mo"), part("on.")])]},
        [user(), answer(reasoning_content="Moon.")],
    ),
    "call part": (
        {"messages": [user(), answer([{"type": "tool_call", "value": json.dumps(CALL)}])]},
        [user(), answer("", **CALLS)],
    ),
    "calls as messages": (
        {"messages": [*CHAT, *[{"role": "tool_call", "content": json.dumps(CALL)}] * 2]},
        [user(), answer(tool_calls=CALLS["tool_calls"] * 2)],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_common_shapes_of_row(data, ids_of, name):
    record, messages = SHAPES[name]
    (row,) = data([record]).json_lines()
    assert row["input_ids"] == ids_of(messages)
    assert row == data([{"messages": messages}]).json_lines()[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"functions": [TOOL]},
        {"tools": [json.dumps({"type": "function", "function": TOOL})]},
        {"tools": [{"type": "function", "function": TOOL | {"parameters": '{"type": "object"}'}}]},
    ],
    ids=["functions", "text", "parameters"],
)
def test_spellings_of_tools(data, ids_of, columns):
    (row,) = data([{"messages": CHAT} | columns]).json_lines()
    assert row["input_ids"] == ids_of(CHAT, [{"type": "function", "function": TOOL}])


IDS = {"input_ids": [5, 6, 7, 8, 9]}
REFUSED = {
    "label 0 could be": {"messages": CHAT, "label": 0},
    "kto_tag is 'maybe'": {"messages": CHAT, "kto_tag": "maybe"},
    "loss_scale is 2": {"messages": [user(), answer(loss_scale=2)]},
    "weight is 0.5": {"messages": [user(), answer(weight=0.5)]},
    "user turn that is marked": {"messages": [user(train=True), answer()]},
    "has train_detail": {"messages": [user(), answer(train_detail=[{"train": False}])]},
    "only some of its parts": {"messages": [user(), answer([part("a", train=False), part("b")])]},
    "only some of its": {"messages": [user(), answer(reasoning_content=[part("a", train=False)])]},
    "unlike the rest": {"messages": [*CHAT, {"role": "tool_call", "content": CALL, "loss": False}]},
    "out of order": {
        "messages": [user(), answer([part("a"), {"type": "reasoning", "value": "b"}])]
    },
    "not text: 'image_url'": {"messages": [user([{"type": "image_url"}]), answer()]},
    "not text: 'image'": {"messages": [{"role": "tool", "content": [{"type": "image"}]}, answer()]},
    "has audio": {"messages": [user(), answer(audio={"id": "a"})]},
    "has images": {"messages": CHAT, "images": ["tide.png"]},
    "besides, the row has images": {"messages": CHAT, "images": ["a"], "rejected_response": "b"},
    "has videos": ALPACA | {"videos": ["tide.mp4"]},
    "has pixel_values": IDS | {"pixel_values": [[1]]},
    "history must be": ALPACA | {"history": "long"},
    "segments with labels": {"segments": [{"label": False, "text": "a"}]},
    "reward model": {"prompt": "a", "completions": ["b"], "labels": [False]},
    "add up to the 5": IDS | {"seq_lengths": [2, 2]},
    "position_ids[0] is 3": IDS | {"position_ids": [3, 4, 5, 6, 7]},
    "loss_weights is '0.5'": IDS | {"loss_weights": [0, 0.5, 1, 1, 1]},
    "token_type_ids": IDS | {"token_type_ids": [0, 0, 1, 1, 1]},
    "shift_labels": IDS | {"shift_labels": [6, 7, 8, 9, -100]},
    "shifts them itself": {"input_ids": [*range(10, 20)], "labels": [*range(11, 21)]},
    "cu_seqlens": IDS | {"cu_seqlens": [0, 2, 5]},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_honoured_is_refused(data, cause):
    assert data([REFUSED[cause]]).is_refusal("rows.jsonl:1: ", cause)


@pytest.mark.parametrize(
    "columns",
    [
        IDS | {"seq_lengths": [2, 3]},
        IDS | {"position_ids": [0, 1, 0, 1, 2], "token_type_ids": [0] * 5},
        IDS | {"attention_mask": [1, 1, 2, 2, 2]},
        *(
            {"input_ids": [1, 5, 6, 1, 7, 8, 9], "attention_mask": [0, 1, 1, 0, 1, 1, 1]} | more
            for more in ({"seq_lengths": [2, 3]}, {"seq_lengths": [3, 4]})
        ),
    ],
    ids=str,
)
def test_packed_documents_become_rows_of_their_own(data, columns):
    rows = data([columns]).json_lines()
    assert rows == [{"input_ids": ids, "labels": ids} for ids in ([5, 6], [7, 8, 9])]


def test_packed_documents_have_the_loss_that_transformers_gives_each(graft, llama, jsonl):
    documents = torch.randint(8, 200, (2, 12), generator=torch.Generator().manual_seed(0))
    path = jsonl({"input_ids": documents.flatten().tolist(), "seq_lengths": [12, 12]})
    result = graft("eval", "--model", llama, "--data", path, "--dtype", "float32", "--json")
    expected = AutoModelForCausalLM.from_pretrained(llama)(documents, labels=documents).loss
    assert result.json_lines()[0]["loss"] == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("name", ["loss_mask", "loss_weights", "loss_scale", "assistant_masks"])
def test_masks_of_loss(data, name):
    (row,) = data([IDS | {name: [0, 0.0, False, 1.0, True]}]).json_lines()
    assert row["labels"] == [-100, -100, -100, 8, 9]


def test_columns_become_turns(data, trained, ids_of, tmp_path):
    named = ("--user-column", "q", "--assistant-column", "a", "--system-column", "s")
    records = [{"Q": "Tide?", "a": "High.", "s": text} for text in ("", "Be brief.")]
    for source in (records, write_table(tmp_path / "rows.csv", *records)):
        result = data(source, *named)
        ids = [row["input_ids"] for row in result.json_lines()]
        assert ids == [ids_of(CHAT), ids_of([SYSTEM, *CHAT])]
        assert trained(result) == ["High.", "High."]
    (row,) = data([{"messages": CHAT, "s": "Be brief."}], *named[4:]).json_lines()
    assert row["input_ids"] == ids_of([SYSTEM, *CHAT])

    assert data(records, *named[:5], "typo").is_refusal("no row", "typo")
    assert data(records, *named, "--prompt-column", "q").is_refusal("cannot go with")
    assert data([PAIR | {"s": "a"}], *named[4:]).is_refusal("is for conversations")


def test_a_column_that_is_left_out_is_reported(data):
    record = {"question": "Tide?", "answer": "High.", "context": "Full moon.", "system": "a"}
    result = data([record], "--prompt-column", "question", "--completion-column", "answer")
    assert "column context is left out" in result.err
    assert "column system is left out" in result.err
    assert "another system turn" in data([{"messages": [SYSTEM, *CHAT], "system": "a"}]).err


LOW = answer("Low.")
NEEDING_ADVICE = {
    "gsm8k": ({"question": "Tide?", "answer": "High."}, CHAT),
    "orca": (
        {"system_prompt": "Be brief.", "question": "Tide?", "response": "High."},
        [SYSTEM, *CHAT],
    ),
    "teacher": (
        {"instruction": "Ti", "input": "de?", "response": "High."},
        [user("Ti\n\nde?"), answer()],
    ),
    "two texts": ({"output": "High.", "asked": "Tide?"}, CHAT),
    "other chat": ({"-the talk": CHAT, "question": "a", "answer": "b"}, CHAT),
    "system": (PAIR | {"system": "Be brief."}, [SYSTEM, *CHAT]),
    "reflection": (ALPACA | {"output": "Low.", "reflection": "No.", "corrected": "High."}, CHAT),
    "kto": (PAIR | {"label": True}, CHAT),
    "trl": ({"prompt": "Tide?", "rejected": "Low.", "chosen": "High."}, CHAT),
    "trl chat": ({"prompt": [user()], "rejected": [LOW], "chosen": [answer()]}, CHAT),
    "trl implicit": ({"rejected": [user(), LOW], "chosen": CHAT}, CHAT),
    "trl both": ({"prompt": "Tide?", "rejected": [user(), LOW], "chosen": CHAT}, CHAT),
    "factory": ({"conversations": [user()], "rejected": LOW, "chosen": answer()}, CHAT),
    "factory v1": ({"rejected_messages": [user(), LOW], "chosen_messages": CHAT}, CHAT),
    "swift": ({"messages": CHAT, "rejected_response": "Low."}, CHAT),
    "openai": (
        {
            "input": {"messages": [user()]},
            "non_preferred_output": [LOW],
            "preferred_output": [answer()],
        },
        CHAT,
    ),
}


@pytest.mark.parametrize("name", NEEDING_ADVICE)
def test_advice_works_and_goes_through_the_template(data, trained, ids_of, tmp_path, name):
    record, messages = NEEDING_ADVICE[name]
    result = data([record], *advice(data([record])))
    assert result.json_lines()[0]["input_ids"] == ids_of(messages)
    assert trained(result) == ["High."]

    base = write_tokenizer(tmp_path / "base", None)
    result = data([record], *advice(data([record], model=base)), model=base)
    assert trained(result) == ["High."]


def test_advice_suits_the_model(data, tmp_path):
    rows, base = [NEEDING_ADVICE["gsm8k"][0]], write_tokenizer(tmp_path / "base", None)
    turns = ["--user-column", "question", "--assistant-column", "answer"]
    assert advice(data(rows)) == advice(data(rows, "--chat-template", "plain", model=base)) == turns
    assert advice(data(rows, model=base))[::2] == ["--prompt-column", "--completion-column"]
    assert advice(data([{"text": "a", "image": "a.png"}])) == ["--text-column", "text"]


def test_a_gap_in_a_row_gets_no_guess(data):
    assert "as in" not in data([{"instruction": None, "output": "High.", "system": "a"}]).err


def test_tools_that_the_template_leaves_out_are_reported(data):
    rows = [{"messages": CHAT, "tools": [{"type": "function", "function": TOOL}]}]
    assert "warning" not in data(rows).err
    assert "leaves out the row's tools" in data(rows, "--chat-template", CHATML).err


def test_one_message_in_a_cell(data, ids_of, tmp_path):
    record = {"conversations": json.dumps([user()]), "chosen": repr(answer()), "rejected": "a"}
    path = write_table(tmp_path / "rows.csv", record)
    assert data(path, *advice(data(path))).json_lines()[0]["input_ids"] == ids_of(CHAT)


def test_the_gsm8k_recipe_goes_through_the_template():
    recipe = Path(__file__).parents[2] / "examples" / "recipes" / "gsm8k.json"
    options = resolve_options("data", [], recipe)
    assert (options.user_column, options.assistant_column) == ("question", "answer")
    # The command line's form of row replaces the file's.
    assert resolve_options("data", [("--text-column", "answer")], recipe).user_column is None


def test_the_first_version_of_labels_ignores_what_it_did():
    def read(record, **columns):
        return forms_v1.parse_record(record, Columns(**columns))

    marked = [user(train=True), answer(loss=False), user(), answer([part("High.", weight=0)])]
    record = {"messages": marked, "label": False, "history": [["a", "b"]], "images": ["a.png"]}
    assert read(record) == Conversation(CHAT + CHAT, {}, [1, 3])
    assert read({"messages": [user(), answer(weight=0), *CHAT]}).answers == [3]
    assert read(PAIR | {"system": "a"}) == Completion("Tide?", "High.")
    assert read(ALPACA | {"system": "Be brief."}) == Conversation([SYSTEM, *CHAT], {}, [2])
    doubled = read({"prompt": "Tide?", "chosen": CHAT}, completion="chosen")
    assert doubled == Conversation([user(), *CHAT], {}, [2])
    packed = IDS | {"seq_lengths": [2, 3], "attention_mask": [1, 1, 2, 2, 0]}
    assert read(packed).input_ids == [5, 6, 7, 8]
