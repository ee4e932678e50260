"""Reading files, rows of `input_ids`, and the checks that every row passes."""

import json

import pytest
from graft.data import Row, write_rows
from safetensors import safe_open
from tiny_tokenizer import EOS, VOCABULARY


@pytest.fixture
def data(graft, config_only):
    return lambda path, *more: graft("data", "--model", config_only, "--data", path, *more)


def test_token_rows_are_used_as_they_are(data, jsonl):
    labelled = {"input_ids": [5, 6, 7], "labels": [-100, -100, 9]}
    rows = data(jsonl({"input_ids": [3, 4]}, labelled), "--json").json_lines()
    assert rows == [{"input_ids": [3, 4], "labels": [3, 4]}, labelled]


def test_padding_is_known_by_position_even_when_it_equals_eos(data, jsonl):
    path = jsonl({"input_ids": [5, 6, EOS, EOS, EOS], "attention_mask": [1, 1, 1, 0, 0]})
    assert data(path, "--json").json_lines() == [{"input_ids": [5, 6, EOS], "labels": [5, 6, EOS]}]


def test_a_completion_mask_is_honoured(data, jsonl):
    path = jsonl({"input_ids": [5, 6, 7], "completion_mask": [0, 0, 1]})
    assert data(path, "--json").json_lines()[0]["labels"] == [-100, -100, 7]


def test_truncated_and_dropped_rows_are_counted(data, jsonl):
    path = jsonl(
        {"input_ids": [5] * 20},
        {"input_ids": [5] * 42, "labels": [-100] * 40 + [5, 5]},
        {"input_ids": [5, 6], "labels": [5, -100]},
        {"input_ids": []},
        {"input_ids": [5, 6, 7]},
    )
    result = data(path, "--json", "--max-length", 16)
    assert [len(row["input_ids"]) for row in result.json_lines()] == [16, 3]
    assert "2 rows, 19 tokens, 17 supervised" in result.err
    assert "1 truncated, 3 dropped" in result.err
    assert "1 row, from line 2: dropped, with no supervised token within --max-length" in result.err


def test_a_file_with_nothing_to_learn_is_refused(data, jsonl):
    path = jsonl({"input_ids": [5] * 42, "labels": [-100] * 40 + [5, 5]})
    assert data(path, "--max-length", 16).is_refusal("no rows are left", "--max-length 16")
    assert data(jsonl()).is_refusal("no rows")


def test_rows_stay_whole_by_default(data, jsonl, config_only):
    (config_only / "config.json").write_text('{"max_position_embeddings": 4096}')
    result = data(jsonl({"input_ids": [5] * 4096}), "--json")
    assert len(result.json_lines()[0]["input_ids"]) == 4096
    assert "warning" not in result.err
    (config_only / "config.json").write_text("{}")
    assert data(jsonl({"input_ids": [5] * (2**20 + 1)})).is_refusal(f"--max-length {2**20} ")


def test_positions_are_checked_after_truncation(data, jsonl):
    path = jsonl({"input_ids": [5] * 257})
    assert data(path).is_refusal("rows.jsonl:1", "257 tokens", "256 positions")
    assert data(path, "--max-length", 256).status == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps({"input_ids": [1, VOCABULARY]}), f"token {VOCABULARY} is outside"),
        ('{"input_ids": [1, -100]}', "token -100 is outside"),
        ('{"input_ids": [1, 2], "labels": [1, -1]}', "label -1 is outside"),
        ('{"input_ids": [1, 2], "labels": [1, 99999999999]}', "label 99999999999 is outside"),
        ('{"input_ids": [1, 2], "labels": []}', "labels has 0 entries"),
        ('{"input_ids": [1, 2.5]}', "holds 2.5"),
        ('{"input_ids": [1, true]}', "holds True"),
        ('{"input_ids": "1 2"}', "list of integers"),
        ('{"input_ids": [1, 2', "malformed JSON"),
        ("[", "one object a line"),
        ("12", "one object a line"),
        pytest.param('{"a":' * 100_000, "too deep", id="deep"),
        ('{"question": "a", "answer": "b"}', "columns: question, answer"),
        ('{"prompt": "a", "completion": null}', "completion (null)"),
        ('{"prompt": "a", "chosen": "b", "rejected": "c"}', "preference data"),
        ('{"prompt": "a", "completion": "b", "label": false}', "preference data"),
        ('{"text": ["a"]}', "text must be text"),
        ('{"text": "a"}', "has no tokenizer"),
        ('{"messages": [{"role": "asistant", "content": "a"}]}', "role 'asistant'"),
        ('{"messages": [{"role": "user"}]}', "messages[0]'s content"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(data, tmp_path, line, cause):
    path = tmp_path / "rows.jsonl"
    path.write_text(f'{{"input_ids": [1, 2]}}\n\n{line}\n')
    assert data(path).is_refusal(f"{path}:3: ", cause)


def test_bytes_that_are_not_utf8_are_named_by_line(data, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b'{"input_ids": [1, 2]}\n{"text": "caf\xe9"}\n')
    assert data(path).is_refusal(f"{path}:2: ", "UTF-8")


def test_files_that_cannot_be_read(data, tmp_path, jsonl):
    assert data(tmp_path / "absent.jsonl").is_refusal("does not exist")
    assert data(tmp_path).is_refusal("is a folder")
    assert data("/dev/null").is_refusal("not a regular file")
    assert data(tmp_path / "*.csv").is_refusal("no data file matches")
    assert data(jsonl(name="rows.csv")).is_refusal("has no rows")


def test_the_rows_file_is_safetensors(tmp_path):
    write_rows(tmp_path / "rows", iter([Row([1, 2, 3], [-100, 2, 3]), Row([4, 5], [4, 5])]))
    with safe_open(tmp_path / "rows", "np") as file:
        assert file.metadata() == {"format": "graft-rows", "version": "1"}
        assert file.get_tensor("input_ids").tolist() == [1, 2, 3, 4, 5]
        assert file.get_tensor("labels").tolist() == [-100, 2, 3, 4, 5]
        assert file.get_tensor("row_offsets").tolist() == [0, 3, 5]
