"""An adapter or a checkpoint knows its base and its run's settings."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from graft import InputError, api
from graft.adapter.tokenizer import has_own_tokenizer
from graft.data import DataSource
from graft.data.records.forms import Completion, Text
from graft.model import fingerprint, weights
from graft.model.export_cache import graph_of
from graft.options import resolve_options
from graft.options.saved import SAVED_OPTIONS, saved_form
from graft.options.table import SPECS
from graft.runs.inheritance import INHERITED, inherited_settings
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file, save_file
from tiny_tokenizer import CHATML, PHI3
from transformers import AutoModelForCausalLM, AutoTokenizer

ROWS = [{"input_ids": list(range(10 + n, 40 + n))} for n in range(4)]
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return path


@pytest.fixture(scope="module")
def run(llama, data, tmp_path_factory):
    """In NF4, with a checkpoint of each of its two steps."""
    graph_of(llama)
    return api.train(
        **{"model": llama, "data": data, "eval_data": data, "max_steps": 2, "save_steps": 1},
        **{"quant": "nf4", "dtype": "float32", "max_length": 20, "learning_rate": 1e-2},
        **{"eval_steps": 1, "output_dir": tmp_path_factory.mktemp("run")},
    ).output_dir


def held_out_losses(run):
    return [json.loads(it)["eval_loss"] for it in (run / "metrics.jsonl").read_text().splitlines()]


def changed(model, destination, change):
    """A copy of the model, with the tensors that `change` returns."""
    shutil.copytree(model, destination)
    tensors = change(load_file(model / "model.safetensors"))
    save_file(tensors, destination / "model.safetensors", {"format": "pt"})
    return destination


def test_another_base_is_refused_unless_it_is_allowed(graft, llama, run, data, tmp_path):
    other = changed(llama, tmp_path / "other", lambda it: it | {UP: it[UP] + 2e-4})
    commands = [
        ("eval", "--data", data, "--adapter", run),
        ("eval", "--data", data, "--adapter", run / "checkpoint-1"),
        ("merge", "--adapter", run, "--output-dir", tmp_path / "merged"),
        ("train", "--data", data, "--init-adapter", run, "--output-dir", tmp_path / "more"),
    ]
    for command in commands:
        result = graft(*command, "--model", other)
        assert result.is_refusal("is not the base", run, UP, f"--model {llama}")
        assert graft(*command, "--model", other, "--allow-other-base").status == 0

    # The adapter would count twice.
    assert graft(*commands[0], "--model", tmp_path / "merged").is_refusal("is not the base")
    packed = api.quantize(model=other, quant="nf4", output_dir=tmp_path / "packed").output_dir
    assert graft(*commands[0], "--model", packed).is_refusal("is not the base", UP)

    unmarked = shutil.copytree(run, tmp_path / "unmarked")
    (unmarked / fingerprint.BASE_FINGERPRINT).unlink()
    assert graft("eval", "--data", data, "--adapter", unmarked, "--model", other).status == 0


def test_copies_are_the_same_base(llama, run, tmp_path):
    copies = [tmp_path / name for name in ("bfloat16", "float16", "float32")]
    for folder in copies:
        network = AutoModelForCausalLM.from_pretrained(llama, dtype=getattr(torch, folder.name))
        network.save_pretrained(folder, max_shard_size="50kB")
    copies.append(api.quantize(model=llama, quant="nf4", output_dir=tmp_path / "nf4").output_dir)
    # As bitsandbytes would leave it.
    copies.append(shutil.copytree(copies[-1], tmp_path / "unmarked"))
    (copies[-1] / fingerprint.BASE_FINGERPRINT).unlink()
    for folder in copies:
        assert fingerprint.describe_difference(run, folder) is None
        # And the other way round.
        fingerprint.write_fingerprint(folder, tmp_path)
        assert fingerprint.describe_difference(tmp_path, llama) is None


@pytest.mark.parametrize("factor", [1, 2])
def test_a_prefix_neither_makes_nor_hides_another_base(llama, run, tmp_path, factor):
    def change(tensors):
        tensors[UP] *= factor
        return {key.removeprefix("model."): it for key, it in tensors.items()}

    bare = changed(llama, tmp_path / "bare", change)
    fingerprint.write_fingerprint(bare, tmp_path)
    for result, model in ((run, bare), (tmp_path, llama)):
        assert (fingerprint.describe_difference(result, model) is None) == (factor == 1)


def test_a_fingerprint_reads_little_of_a_large_model(tmp_path, monkeypatch):
    size, count = 2 * 8192 * 12288, 700
    entries = {
        f"layers.{n}.weight": {"dtype": "BF16", "shape": [8192, 12288]}
        | {"data_offsets": [n * size, (n + 1) * size]}
        for n in range(count)
    }
    header = json.dumps(entries).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + count * size)  # 141 GB, all of it a hole.
    sizes, read = [], weights.StoredTensor.read
    monkeypatch.setattr(weights.StoredTensor, "read", lambda *it: sizes.append(it[2]) or read(*it))
    assert len(fingerprint.fingerprint_of(tmp_path)) == count
    assert sum(sizes) < 2**20
    (tmp_path / "model.safetensors").unlink()


def test_the_first_format_of_fingerprints_is_read():
    frozen = Path(__file__).parent / "frozen" / "base-v1"
    assert fingerprint.describe_difference(frozen, frozen / "same") is None
    assert "1 of 3 tensors differ" in fingerprint.describe_difference(frozen, frozen / "other")


def test_an_adapter_or_a_checkpoint_alone_gives_the_runs_loss(graft, run, data, tmp_path):
    first, second = held_out_losses(run)
    for adapter, expected in ((run, second), (run / "checkpoint-1", first)):
        result = api.evaluate(adapter=adapter, data=data)
        assert (result.loss, result.supervised_tokens) == (pytest.approx(expected, rel=1e-6), 76)

    merged = api.merge(adapter=run / "checkpoint-1", output_dir=tmp_path / "merged").output_dir
    result = api.evaluate(model=merged, data=data, max_length=20, dtype="float32")
    assert result.loss == pytest.approx(first, rel=1e-5)

    assert graft("eval", "--data", data).is_refusal("needs --model")
    assert graft("eval", "--data", data, "--model", run / "checkpoint-1").is_refusal("an adapter")
    moved = shutil.copytree(run, tmp_path / "moved")
    config = json.loads((moved / "adapter_config.json").read_text())
    config["base_model_name_or_path"] = str(tmp_path / "gone")
    (moved / "adapter_config.json").write_text(json.dumps(config))
    assert graft("eval", "--data", data, "--adapter", moved).is_refusal("gone", "pass --model")
    (moved / "adapter_config.json").unlink()
    assert graft("eval", "--data", data, "--adapter", moved).is_refusal(moved / "checkpoint-2")


def test_training_goes_on_with_the_runs_settings(run, data, tmp_path):
    start = {"init_adapter": run / "checkpoint-1", "data": data}
    more = api.train(**start, output_dir=tmp_path / "more")
    assert more.last_step.loss == pytest.approx(held_out_losses(run)[0], rel=1e-5)
    saved = json.loads((more.output_dir / SAVED_OPTIONS).read_text())["options"]
    assert (saved["quant"], saved["init_adapter"]) == ("nf4", str(run / "checkpoint-1"))

    job = api.compile_job(**start, output_dir=tmp_path / "out", job_dir=tmp_path / "job")
    assert Path(json.loads(job.read_text())["adapter"]).is_file()


def test_a_resumed_run_keeps_what_it_started_with(run, data, tmp_path):
    """An earlier release took no quantization from `--init-adapter`."""
    start = {"init_adapter": run, "data": data, "max_steps": 2, "save_steps": 1}
    first = api.train(**start, quant="none", output_dir=tmp_path / "first")
    checkpoint = first.output_dir / "checkpoint-1"
    again = api.train(**start, output_dir=tmp_path / "again", resume_from_checkpoint=checkpoint)
    assert again.last_step.loss == first.last_step.loss


def with_run_settings(options, command):
    return replace(options, **inherited_settings(options, command))


def inheriting(folder, command, trained, **given):
    files = {"model": "m", "data": "d", "output_dir": "o"}
    options = resolve_options("train", (files | trained).items())
    (folder / SAVED_OPTIONS).write_text(json.dumps(saved_form(options), default=str))
    files |= {"init_adapter" if command == "train" else "adapter": str(folder)}
    taken = {name: it for name, it in (files | given).items() if command in SPECS[name].commands}
    return with_run_settings(resolve_options(command, taken.items()), command)


@pytest.mark.parametrize("command", ["eval", "train"])
def test_what_is_given_wins_over_the_run(tmp_path, command):
    trained = {"prompt_column": "q", "completion_column": "a", "sample_by": "paragraph"}
    trained |= {"dtype": "bfloat16", "round_attention": False, "max_length": 77}
    trained |= {"quant": "fp8", "quant_head": True, "dataset_config": "main"}
    options = inheriting(tmp_path, command, trained | {"learning_rate": 1.0})
    assert {name: getattr(options, name) for name in trained} == trained
    assert options.learning_rate != 1

    options = inheriting(tmp_path, command, trained, bf16=False, quant="nf4", data="other")
    assert (options.dtype, options.quant_head, options.dataset_config) == ("float32", False, None)
    options = inheriting(tmp_path, command, trained, completion_column="b")
    assert (options.prompt_column, options.completion_column) == ("q", "b")
    options = inheriting(tmp_path, command, trained, text_column="t")
    assert (options.prompt_column, options.completion_column) == (None, None)
    # It would choose the type of the files.
    assert inheriting(tmp_path, "merge", trained).dtype == "auto"


def test_the_runs_columns_are_scored_where_a_file_has_them(llama, jsonl, tmp_path):
    inheriting(tmp_path, "eval", {"prompt_column": "q", "completion_column": "a"})

    def examples(row):
        files = {"model": str(llama), "adapter": str(tmp_path), "data": str(jsonl(row))}
        options = with_run_settings(resolve_options("eval", files.items()), "eval")
        source = DataSource.from_options(options.data, options, split="test")
        return [example for _, example in source.examples(lambda *_: None, lambda _: None)]

    assert examples({"text": "Low.", "q": "Tide?", "a": "High."}) == [Completion("Tide?", "High.")]
    assert examples({"text": "Low."}) == [Text("Low.")]
    with pytest.raises(InputError):
        examples({"text": "Low.", "q": "Tide?"})


def test_an_adapters_tokenizer_wins_over_the_models(llama, run, jsonl, tmp_path):
    assert not has_own_tokenizer(run, llama, is_template_given=False)
    # A copy of the base with another template and end token, in the files that take precedence.
    copy = shutil.copytree(llama, tmp_path / "copy")
    (copy / "chat_template.jinja").write_text(PHI3)
    (copy / "special_tokens_map.json").write_text('{"eos_token": "<|user|>"}')
    turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "High."}]
    options = {"data": jsonl({"messages": turns}, {"text": "Low."}), "max_length": 64}
    expected = api.evaluate(adapter=run, **options).loss
    assert api.evaluate(adapter=run, model=copy, **options).loss == expected

    merged = api.merge(adapter=run, model=copy, output_dir=tmp_path / "merged").output_dir
    tokenizer = AutoTokenizer.from_pretrained(merged)
    assert (tokenizer.chat_template, tokenizer.eos_token) == (CHATML, "</s>")


def test_every_option_that_reads_rows_is_inherited_or_names_an_input():
    reading = {name for name, it in SPECS.items() if {"data", "train"} <= set(it.commands)}
    inputs = {"model", "revision", "model_revision", "trust_remote_code", "data"}
    assert reading - set(INHERITED) == inputs


def test_peft_finds_a_base_that_was_named_from_home(llama, data, tmp_path, monkeypatch):
    graph_of(llama)
    monkeypatch.setenv("HOME", str(llama.parent))
    (tmp_path / "run.yaml").write_text(f"model: ~/{llama.name}\n")
    api.train(tmp_path / "run.yaml", data=data, output_dir=tmp_path / "out")
    network = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "out")
    assert network.peft_config["default"].base_model_name_or_path == str(llama)
