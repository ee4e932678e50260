"""However rows were saved, they give the same tokens, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graft.data.readers import json_rows
from graft.data.readers.record import MAX_NESTING, MAX_ROW_CHARACTERS
from tiny_tokenizer import write_tokenizer
from transformers import AutoTokenizer

NAMED = ("--prompt-column", "question", "--completion-column", "answer")
ROWS = [
    {"question": 'Is "a, b; c"\ta list?', "answer": " Oui,\n\nd\xe9j\xe0 \u2028\U0001f600"},
    {"question": "Price: ", "answer": "1.50"},
    {"question": "Agent ", "answer": "007"},
]
TEXTS = [f"{row['question']}{row['answer']}</s>" for row in ROWS]
# Shows each message's keys, so invented ones would change the text.
SHOW_EXTRAS = "{% for m in messages %}{{ m.extra | tojson if m.extra }}{{ m.content }}{% endfor %}"
CHATS = [
    [{"role": "user", "content": "a", "extra": {key: 1}}, {"role": "assistant", "content": "b"}]
    for key in "xy"
]
CHAT_TEXTS = ['{"x": 1}ab</s>', '{"y": 1}ab</s>']


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows, header=None, **dialect):
    text = io.StringIO()
    cells = [header or rows[0], *(row.values() for row in rows)]
    csv.writer(text, lineterminator="\n", **dialect).writerows(cells)
    return text.getvalue()


def parquet(content):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(content) if isinstance(content, list) else content, file)
    return file.getvalue()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer"), SHOW_EXTRAS)


@pytest.fixture
def read(graft, model, tmp_path):
    def run(name, content, *more):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return graft("data", "--model", model, "--json", "--data", tmp_path / name, *more)

    return run


@pytest.fixture(scope="module")
def texts(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    return lambda result: [tokenizer.decode(row["input_ids"]) for row in result.json_lines()]


SAVED = {
    "rows.jsonl": lines(ROWS),
    "numbers.jsonl": lines(ROWS).replace('"1.50"', "1.50"),
    "lines.json": lines(ROWS),
    "array.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "indented.json": "".join(json.dumps(row, indent=1) + "\n" for row in ROWS),
    "case.jsonl": lines({key.title(): value for key, value in row.items()} for row in ROWS),
    "nulls.json": json.dumps([ROWS[0], {"question": None, "answer": None}, {}, *ROWS[1:]]),
    "utf16.json": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
    "unmarked.jsonl": lines(ROWS).encode("utf-16-be"),
    "utf32.csv.GZ": gzip.compress(table(ROWS).encode("utf-32")),
    "big-endian.tsv": ("\ufeff" + table(ROWS, delimiter="\t")).encode("utf-32-be"),
    "no-suffix": lines(ROWS),
    "rows.jsonl.gz": gzip.compress(lines(ROWS).encode()),
    "rows.json.xz": lzma.compress(json.dumps(ROWS).encode()),
    "rows.csv.bz2": bz2.compress(table(ROWS).encode()),
    "rows.csv": table(ROWS),
    "ROWS.TSV": table(ROWS, delimiter="\t"),
    "semicolons.csv": table(ROWS, delimiter=";"),
    "hint.csv": "sep=;\n" + table(ROWS, delimiter=";"),
    "windows.csv": table(ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
    "excel.txt": table(ROWS, delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "title.csv": 'Sums, 12" edition\n,\n\n' + table(ROWS),
    "blanks.csv": table([ROWS[0], {"question": "", "answer": ""}, *ROWS[1:]]) + "\n\n",
    "case.csv": table(ROWS, header=["QUESTION ", "Answer"]),
    "index.csv": table([{"": index, **row} for index, row in enumerate(ROWS)]),
    "joined.csv": table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
    "rows.parquet": parquet(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_rows_give_the_same_tokens(read, texts, name):
    result = read(name, SAVED[name], *NAMED)
    assert texts(result) == TEXTS
    assert result.out == read("clean.jsonl", lines(ROWS), *NAMED).out


@pytest.mark.parametrize("name", ["rows.jsonl", "array.json", "semicolons.csv", "rows.parquet"])
def test_unknown_columns_are_listed_with_the_options_for_them(read, name):
    options = "--user-column question --assistant-column answer"
    assert read(name, SAVED[name]).is_refusal("columns: question, answer", options)


def test_an_array_is_read_through_a_window_of_any_size(read, texts, monkeypatch):
    rows = [row | {"flags": [True, None, -1.5e-3]} for row in ROWS]
    for size in range(1, 24):
        monkeypatch.setattr(json_rows, "_CHUNK_CHARACTERS", size)
        assert texts(read(f"{size}.json", json.dumps(rows, indent=1), *NAMED)) == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("json.csv", table([{"messages": json.dumps(chat)} for chat in CHATS])),
        ("pandas.csv", table([{"id": 1, "messages": repr(chat)} for chat in CHATS])),
        ("halves.csv", table([{"prompt": repr(c[:1]), "completion": repr(c[1:])} for c in CHATS])),
        ("structs.parquet", parquet([{"messages": chat} for chat in CHATS])),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_conversations_in_tables_gain_no_fields(read, texts, name, content):
    assert texts(read(name, content)) == CHAT_TEXTS


def test_numbers_stay_as_typed(read, texts):
    typed = ["1.50", "1e3", "12345678901234567890123", "-0.10", "true"]
    content = "".join(f'{{"text": {number}}}\n' for number in typed)
    assert texts(read("a.jsonl", content)) == [f"{number}</s>" for number in typed]
    stored = pa.table({"text": pa.array([0.1, 2.5], pa.float32())})
    assert texts(read("a.parquet", parquet(stored))) == ["0.1</s>", "2.5</s>"]


@pytest.mark.parametrize(
    ("sample_by", "expected"),
    [
        ("line", ["a, text", " b", "c"]),
        ("paragraph", ["a, text\n b", "c"]),
        ("document", ["a, text\n b\n\nc"]),
    ],
)
def test_plain_text(read, texts, sample_by, expected):
    content = "\r\n".join(["", *["a, text", " b", "", "c", ""]])
    result = read("a.txt", content, "--sample-by", sample_by)
    assert texts(result) == [f"{text}</s>" for text in expected]


def test_commas_and_quotes_that_can_only_be_text(read, texts):
    expected = ["a, text, b</s>", '"Yes", she said</s>', "c, d</s>"]
    assert texts(read("a.csv", 'text\na, text, b\n"Yes", she said\n"c, d"\n')) == expected
    assert texts(read("a.tsv", 'id\ttext\n1\t"Yes", she said\n')) == expected[1:2]


def test_lines_above_the_header_are_reported(read, texts):
    result = read("a.csv", "Text\nid,text\n1,a\n")
    assert texts(result) == ["a</s>"]
    assert "1 row, from line 1: skipped, because it is above the header" in result.err


BAD = {
    "wide.csv": ('id,text\n1,"a\nb"\n2,c,d\n', "wide.csv:4: the row has 3 cells"),
    "narrow.csv": ("text,id\na,1\nb,2\nc\n", "narrow.csv:4: the row has 1 cell"),
    "quote.csv": ('id,text\n1,a\n2,"b\n3,c\n', "quote.csv:3: a cell's quotes do not pair up"),
    "twice.csv": ("text,text\na,b\n", "twice.csv:2: two columns are named text"),
    "case.csv": ("Text,TEXT\na,b\n", "both 'Text' and 'TEXT'"),
    "latin.csv": (b"id,text\n1,a\n2,caf\xe9\n", "latin.csv:3: not valid UTF-8"),
    "latin.json": (b'[\n{"text": "a"},\n{"text": "\xe9"}]', "latin.json:3: not valid UTF-8"),
    "preference.csv": ("Prompt,Chosen,Rejected\na,b,c\n", "preference data"),
    "rated.csv": ("prompt,completion,label\na,b,TRUE\n", "preference data"),
    "comma.json": ('[\n{"text": "a"}\n{"text": "b"}]', "comma.json:3: malformed JSON"),
    "cut.json": ('[\n{"text": "a"},\n', "not the end of the file"),
    "row.json": ('[\n{"text": "a"},\n{\n"text": []}]', "row.json:3: text must be text"),
    "twice.jsonl": ('{"text": "a", "text": "b"}', "twice.jsonl:1: the key 'text' is there twice"),
    "cut.jsonl.gz": (gzip.compress(b'{"text": "a"}\n' * 9)[:-9], "damaged or cut short"),
    "packed.jsonl": (gzip.compress(b'{"text": "a"}', mtime=0), "end its name in .gz"),
    "plain.jsonl.xz": ('{"text": "a"}', "not compressed as its name says"),
    "plain.jsonl.bz2": ('{"text": "a"}', "not compressed as its name says"),
    "pointer.jsonl": ("version https://git-lfs.github.com/spec/v1\n", "git-lfs"),
    "rows.tar.gz": (gzip.compress(b"rows.txt"), "unpack it"),
    "cut.parquet": (parquet([{"text": "a"}])[:-9], "is damaged"),
    "row.parquet": (parquet([{"text": "a", "n": 1}, {"n": 2}]), "row.parquet, row 2: "),
    "book.xlsx": (b"PK\x03\x04", "save it as CSV"),
    "rows.dat": ("some words\n", "cannot tell the format"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, name):
    content, cause = BAD[name]
    assert read(name, content).is_refusal(cause)


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "', "a"),
        ("a.json", '[\n{"text": "', "a"),
        ("a.csv", 'id,text\n1,"', "a" * 1023 + "\n"),
        ("a.txt", "a\n", "a"),
    ],
    ids=["jsonl", "json", "csv", "txt"],
)
def test_a_row_past_the_size_limit_is_refused_unread(read, name, start, filler):
    # Compressed pieces that unpack to 4 GiB. Reading them all would take gigabytes.
    piece = gzip.compress(filler.encode() * (2**22 // len(filler)), 1)
    result = read(f"{name}.gz", gzip.compress(start.encode()) + piece * 1024)
    assert result.is_refusal(":2: ", f"{MAX_ROW_CHARACTERS:,} characters")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_the_limit_on_nesting(read, name):
    def nested(levels):
        return '{"text": "a", "more": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    assert read(name, nested(MAX_NESTING)).status == 0
    assert read(name, nested(MAX_NESTING + 1)).is_refusal(":1: ", f"{MAX_NESTING} levels")


def test_several_files_of_several_formats(graft, model, texts, tmp_path):
    (tmp_path / "1.csv").write_text(table(ROWS[:1]))
    (tmp_path / "2.json").write_text(json.dumps(ROWS[1]))
    (tmp_path / "3.parquet").write_bytes(parquet(ROWS[2:]))
    (tmp_path / "run.json").write_text(json.dumps({"model": str(model), "json": True}))
    first, *others, run_file = sorted(tmp_path.iterdir())
    spellings = ([first, *others], [first, "--data", *others], [tmp_path / "[0-9].*"])
    for data in spellings:
        assert texts(graft("data", *NAMED, "--data", *data, run_file)) == TEXTS
    others[0].write_text('\n{"question": "a"}')
    assert graft("data", run_file, *NAMED, "--data", first, *others).is_refusal("2.json:2: ")


def test_a_saved_data_set(graft, model, texts, tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_list([{"messages": chat} for chat in CHATS])
    datasets.DatasetDict(train=rows, other=rows.select([1])).save_to_disk(tmp_path / "set")
    command = ("data", "--model", model, "--json", "--data", tmp_path / "set")
    assert texts(graft(*command)) == CHAT_TEXTS
    assert texts(graft(*command, "--dataset-train-split", "other")) == CHAT_TEXTS[1:]
    assert graft(*command, "--dataset-train-split", "x").is_refusal("no split x", "train, other")


def test_a_name_on_the_hub_goes_to_the_library(graft, model, texts, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    (tmp_path / "rows.jsonl").write_text(lines({"messages": chat} for chat in CHATS))
    files, requests = str(tmp_path / "rows.jsonl"), []

    def load_dataset(name, config, split, **_):
        requests.append((name, config, split))
        return datasets.Dataset.from_json(files, cache_dir=str(tmp_path / "cache"))

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    command = ("data", "--model", model, "--json", "--data")
    assert texts(graft(*command, "owner/name", "--dataset-config", "main")) == CHAT_TEXTS
    assert graft(*command, "owner/name.jsonl").is_refusal("does not exist")
    assert requests == [("owner/name", "main", "train")]

    monkeypatch.setattr("graft.data.readers.data_set.find_spec", lambda _: None)
    assert graft(*command, "owner/name").is_refusal("pip install datasets")
