"""What a run on conversations saves and keeps: stop tokens, the tokenizer, the date, the labels."""

import json
import shutil
from dataclasses import replace
from datetime import date, timedelta

import pytest
import tiny_tokenizer as tiny
from graft.data import DataSource, prepare
from graft.data.cache import stored_rows
from graft.data.tokenizer import Tokenizer
from graft.model.folder import Limits, copy_tokenizer
from graft.options import Options
from graft.options.saved import saved_form
from graft.support.files import cache_dir
from graft.tokens.saved_tokenizer import write_tokenizer
from test_chat_answers import UNCLOSED
from test_data_text import chat
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

END, USER = (tiny.SPECIAL_TOKENS.index(token) for token in ("<|end|>", "<|user|>"))


@pytest.fixture(autouse=True)
def _no_worker_for_rows(monkeypatch):
    """Each worker would import Transformers anew."""
    in_worker = prepare.call_in_worker
    monkeypatch.setattr(prepare, "hide_pytorch", lambda: None)
    monkeypatch.setattr(
        prepare,
        "call_in_worker",
        lambda function, *args: (
            function(*args) if function is prepare._store_in_worker else in_worker(function, *args)
        ),
    )


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(graft, llama, jsonl, out):
    rows = jsonl({"messages": chat("Tide?", "High.", "Sure?", "Yes.")})

    def run(*more, rows=rows):
        files = ("--model", llama, "--data", rows, "--output-dir", out)
        result = graft("train", *files, "--max-steps", 1, "--threads", 1, *more)
        assert result.status == 0, result.err
        return result

    return run


def stops_of(folder):
    return GenerationConfig.from_pretrained(folder).eos_token_id


def test_every_result_stops_on_the_token_that_ends_its_answers(train, graft, llama, out, tmp_path):
    merged, full, gathered = tmp_path / "merged", tmp_path / "full", tmp_path / "gathered"
    train("--save-steps", 1)
    train("--full-finetune", "--output-dir", full)
    for command in (
        ("merge", "--model", llama, "--adapter", out, "--output-dir", merged),
        ("checkpoint", "consolidate", out / "checkpoint-1", "--output-dir", gathered),
    ):
        assert graft(*command).status == 0
    for folder in (out, merged, full, gathered):
        assert stops_of(folder) == [END, stops_of(llama)]
        assert AutoTokenizer.from_pretrained(folder).eos_token == "<|end|>"
    for folder in (merged, full):
        assert AutoConfig.from_pretrained(folder).eos_token_id == END


def test_an_end_token_that_the_rows_use_stays_the_tokenizers(train, jsonl, out):
    train(rows=jsonl({"messages": chat("a", "b")}, {"text": "c"}, name="mixed.jsonl"))
    assert stops_of(out)[:2] == [END, tiny.EOS]
    assert AutoTokenizer.from_pretrained(out).eos_token == "</s>"


def test_eos_token_is_saved(train, jsonl, out):
    train("--eos-token", "<|user|>", rows=jsonl({"text": "c"}, name="text.jsonl"))
    assert stops_of(out)[0] == AutoTokenizer.from_pretrained(out).eos_token_id == USER


def test_rows_of_tokens_stop_as_the_named_template_does(train, jsonl, out):
    rows = jsonl({"input_ids": [9, 10, END]}, name="ids.jsonl")
    train("--chat-template", tiny.CHATML, rows=rows)
    assert stops_of(out)[0] == END


@pytest.mark.parametrize(
    ("model_type", "named"), [("phi3", "Qwen2Tokenizer"), ("qwen2", "GPT2Tokenizer")]
)
def test_the_saved_tokenizer_splits_text_as_the_run_did(
    graft, jsonl, out, tmp_path, model_type, named
):
    model = tiny.write_tokenizer(tmp_path / "model")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = AutoConfig.for_model(
        model_type, vocab_size=tiny.VOCABULARY, pad_token_id=0, **sizes, **heads
    )
    config.save_pretrained(model)
    path = model / "tokenizer_config.json"
    path.write_text(path.read_text().replace("PreTrainedTokenizerFast", named))
    text = "A y, e\u0301 12"
    rows = jsonl({"text": text})
    trained = graft("data", "--model", model, "--data", rows, "--json").json_lines()[0]["input_ids"]

    out.mkdir()
    options = Options(str(model))
    source = DataSource.from_options([str(rows)], options, split="train")
    (stored,) = stored_rows(source, Tokenizer(model), Limits())
    copy_tokenizer(model, out)
    assert AutoTokenizer.from_pretrained(out)(text)["input_ids"] != trained[:-1]
    write_tokenizer(model, out, options, stored.statistics.tokenizer_use)
    assert AutoTokenizer.from_pretrained(out)(text)["input_ids"] == trained[:-1]


def test_a_run_keeps_its_date(train, out, tmp_path, monkeypatch):
    class Yesterday(date):
        @classmethod
        def today(cls):
            return date.today() - timedelta(days=1)

    options = ("--chat-template", "{{ strftime_now('%F') }}" + tiny.CHATML, "--save-steps", 1)
    with monkeypatch.context() as patch:
        patch.setattr("graft.runs.steps.data.date", Yesterday)
        train(*options)
    day = json.loads((out / "graft_options.json").read_text())["options"]["template_date"]
    assert day < date.today().isoformat()
    shutil.rmtree(cache_dir() / "rows")
    train(*options, "--max-steps", 2, "--resume-from-checkpoint", "auto")
    assert (out / "checkpoint-2").exists()
    assert json.loads((out / "graft_options.json").read_text())["options"]["template_date"] == day


def test_a_checkpoint_from_before_the_stop_tokens_keeps_its_labels(train, out, monkeypatch):
    def without_version(options):
        form = saved_form(options)
        del form["labels_version"]
        return form

    options = ("--chat-template", UNCLOSED, "--save-steps", 1, "--global-batch-size", 1)
    of = Tokenizer.of
    with monkeypatch.context() as patch:
        patch.setattr(Tokenizer, "of", lambda *args: replace(of(*args), labels_version=1))
        patch.setattr("graft.runs.steps.results.saved_form", without_version)
        train(*options)
    for steps in (2, 3):
        train(*options, "--max-steps", steps, "--resume-from-checkpoint", "auto")
    metrics = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    assert [line["supervised_tokens"] for line in metrics] == [len("High.Yes.")] * 3
