"""Tokenized rows are kept, and a share of them can be held out."""

import os
import tracemalloc
from itertools import islice

import pytest
import tiny_tokenizer as tiny
from graft.data import DataSource
from graft.data.cache import stored_rows
from graft.data.held_out import held_out_flags
from graft.data.rows_file import read_rows
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError
from graft.model.folder import Limits

CHAT = {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAFT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/rows"


@pytest.fixture
def data(graft, tmp_path):
    model = tiny.write_tokenizer(tmp_path / "model")
    return lambda path, *more: graft("data", "--model", model, "--data", path, "--json", *more)


def store(path, **settings):
    return stored_rows(DataSource((path,), 1024, **settings), Tokenizer(path.parent), Limits())


def test_a_second_run_reuses_the_rows_and_repeats_the_warnings(data, jsonl, monkeypatch):
    path = jsonl(CHAT, {"text": ""})
    first = data(path)
    monkeypatch.delattr(Tokenizer, "_backend")
    second = data(path)
    assert second.json_lines() == first.json_lines()
    assert "Reusing" in second.err
    assert "1 row, from line 2: dropped" in second.err


def test_whatever_changes_the_tokens_is_noticed(data, jsonl, tmp_path):
    path = jsonl(CHAT | {"note": "c"})
    outputs = [data(path).out]
    for option in (("--max-length", 21), ("--text-column", "note"), ("--chat-template", "plain")):
        outputs.append(data(path, *option).out)
    tiny.write_tokenizer(tmp_path / "model", tiny.LLAMA3)
    outputs.append(data(path).out)

    before = path.stat()
    path.write_text(path.read_text().replace('"b"', '"x"'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    outputs.append(data(path).out)
    assert all(outputs)
    assert len(set(outputs)) == len(outputs)


@pytest.mark.parametrize("name", ["rows.safetensors", "index.json"])
def test_a_damaged_entry_is_written_again(data, jsonl, cache, name):
    expected = data(jsonl(CHAT)).json_lines()
    (damaged,) = cache.glob(f"*/{name}")
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert data(jsonl(CHAT)).json_lines() == expected


def test_failed_and_interrupted_runs_leave_no_rows(data, jsonl, cache):
    assert data(jsonl(CHAT)).status == 0
    (index,) = cache.glob("*/index.json")
    index.unlink()
    assert data(jsonl(CHAT, {"text": []})).is_refusal(":2: ")
    assert list(cache.glob("*/*")) == []


def test_memory_does_not_grow_with_the_rows(jsonl):
    def peak_bytes(rows):
        path = jsonl(*[{"input_ids": list(range(300, 364))}] * rows, name=f"{rows}.jsonl")
        tracemalloc.start()
        try:
            assert store(path)[0].statistics.rows == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(2400) < 1.1 * peak_bytes(800)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.9])
def test_the_held_out_share_is_exact_and_follows_the_seed(share):
    def flags(seed):
        return list(islice(held_out_flags(share, seed), 1000))

    assert sum(flags(1)) == round(1000 * share)
    assert flags(1) == flags(1) != flags(2)


def test_each_row_is_trained_on_or_held_out(jsonl):
    path = jsonl(*({"input_ids": [1, index]} for index in range(20)))
    kept, held = (
        [row.input_ids[1] for row in read_rows(part.path)]
        for part in store(path, held_out=(0.2, 7))
    )
    assert len(held) == 4
    assert sorted(kept + held) == list(range(20))
    with pytest.raises(InputError, match="of 20 rows leaves none to evaluate on"):
        store(path, held_out=(1e-6, 7))
