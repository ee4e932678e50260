"""Saving, stopping and resuming from the command line. test/EndToEnd has the runtime's side."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from graft.options.resolve import resolve_options
from graft.support.stopping import ECHO_SECONDS, stop_on_signal
from graft.toolchain import runtime
from graft.workflows import training
from transformers import AutoTokenizer

ADAPTER = "adapter_model.safetensors"
# Generous, because it only bounds how long a failing test takes.
DEADLINE_SECONDS = 60
STOP_SIGNALS = (signal.SIGINT, signal.SIGHUP)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def options(llama, jsonl, out):
    rows = jsonl(*({"input_ids": list(range(10 + index, 20 + 3 * index))} for index in range(5)))
    files = ("--model", llama, "--data", rows, "--output-dir", out)
    training = ("--global-batch-size", 2, "--lora-dropout", 0.1, "--threads", 1)
    return (*files, *training, "--lr-scheduler-type", "constant", "--max-steps", 5)


@pytest.fixture
def train(graft, options):
    def run(*more):
        result = graft("train", *options, *more)
        assert result.status == 0, result.err
        return result

    return run


@pytest.fixture
def attempt(graft, options):
    return lambda *more: graft("train", *options, *more)


def losses(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [(line["step"], line["loss"]) for line in lines]


def result_of(folder):
    return losses(folder), (folder / ADAPTER).read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checkpoints_in(folder):
    return sorted(path.name for path in folder.glob("checkpoint-*"))


def saved_options(folder):
    return json.loads((folder / "graft_options.json").read_text())["options"]


def test_auto_starts_afresh_and_then_resumes_past_damage(train, attempt, out):
    resume = ("--resume-from-checkpoint", "auto", "--save-steps", 1, "--save-total-limit", 3)
    first = train(*resume)
    assert "starts afresh" in first.err
    assert f"Saved {out / 'checkpoint-5'}" in first.err
    assert "checkpoint snapshot" in first.err
    assert checkpoints_in(out) == ["checkpoint-3", "checkpoint-4", "checkpoint-5"]
    assert not (out / "checkpoint-5" / "files" / ADAPTER).exists()
    expected = result_of(out)

    # After the last step, only the results are left to write.
    (out / ADAPTER).unlink()
    assert "Trained for 5 steps" in train(*resume, "--overwrite-output-dir").out
    assert result_of(out) == expected
    assert len(checkpoints_in(out)) == 3

    (out / "checkpoint-5/files/graft_options.json").write_text("{}")
    second = train(*resume)
    assert f"skipped {out / 'checkpoint-5'}" in second.err
    assert "Resuming after step 4" in second.err
    assert result_of(out) == expected

    for checkpoint in out.glob("checkpoint-*"):
        (checkpoint / "manifest.json").unlink()
    before = contents(out)
    assert attempt(*resume).is_refusal("valid")
    assert contents(out) == before


def test_results_are_not_lost_to_a_new_run(train, attempt, out):
    train("--save-steps", 2)
    assert attempt().is_refusal("--overwrite-output-dir", "--resume-from-checkpoint auto")
    train("--overwrite-output-dir")
    assert checkpoints_in(out) == []
    assert attempt("--resume-from-checkpoint", "auto").is_refusal("--overwrite-output-dir")


def test_a_checkpoint_of_another_folder_brings_its_metrics(train, attempt, jsonl, out, tmp_path):
    train("--save-steps", 2)
    before, branch = contents(out), tmp_path / "branch"
    resume = ("--resume-from-checkpoint", out / "checkpoint-2", "--output-dir", branch)
    other_data = jsonl({"input_ids": list(range(60))}, name="other.jsonl")
    assert attempt(*resume, "--data", other_data).is_refusal("data")
    assert not branch.exists()
    train(*resume)
    assert result_of(branch) == result_of(out)
    assert contents(out) == before
    assert attempt(*resume).is_refusal("already holds results")


def test_options_that_would_change_the_model_are_refused(train, attempt, out, tmp_path):
    train("--save-steps", 2)
    before, resume = contents(out), ("--resume-from-checkpoint", "auto")
    changes = ("--lora-alpha 8", "--lora-r 8", "--quant nf4", "--seed 1", "--global-batch-size 4")
    for change in changes:
        flag, value = change.split()
        assert attempt(*resume, flag, value).is_refusal(f"{flag} is {value}", "checkpoint-4")
    assert attempt(*resume, "--lora-target-modules", "q_proj").is_refusal("_proj")
    assert attempt("--resume-from-checkpoint", out).is_refusal(out / "checkpoint-4")
    assert attempt("--resume-from-checkpoint", tmp_path / "absent").is_refusal("absent")
    assert contents(out) == before
    assert "warning: --weight-decay is 0.5" in train(*resume, "--weight-decay", 0.5).err


def test_another_config_is_refused(train, attempt, llama, tmp_path):
    train("--save-steps", 2)
    model = shutil.copytree(llama, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    resume = ("--resume-from-checkpoint", "auto", "--model", model)
    (model / "config.json").write_text(json.dumps(config | {"transformers_version": "9"}))
    train(*resume)
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.125}))
    assert attempt(*resume).is_refusal("config.json")


def test_a_finished_run_is_not_replaced_by_accident(train, attempt, graft, options, out, tmp_path):
    train("--save-steps", 3)
    before, resume = contents(out), ("--resume-from-checkpoint", "auto")
    assert attempt(*resume, "--max-steps", 4).is_refusal("5 steps", "--overwrite-output-dir")
    longer = ("--max-steps", 9, "--job-dir", tmp_path / "job")
    assert graft("compile", *options, *resume, *longer).status == 0
    inside = out / "checkpoint-3" / "files"
    consolidate = ("checkpoint", "consolidate", inside.parent, "--overwrite-output-dir")
    assert graft(*consolidate, "--output-dir", inside).is_refusal("change the checkpoint")
    assert graft("checkpoint", "verify", out).is_refusal(out / "checkpoint-3")
    assert contents(out) == before


def test_automatic_choices_are_kept_on_the_same_mesh(train, out):
    here = runtime.best_dtype()
    elsewhere = "bfloat16" if here == "float32" else "float32"
    train("--save-steps", 2, "--dtype", elsewhere, "--micro-batch-tokens", 77)
    expected = result_of(out)
    train("--resume-from-checkpoint", "auto")
    assert (saved_options(out)["dtype"], saved_options(out)["micro_batch_tokens"]) == (
        elsewhere,
        77,
    )
    assert result_of(out) == expected
    train("--resume-from-checkpoint", "auto", "--dp", 2, "--save-steps", 5, "--no-parallel-save")
    assert saved_options(out)["dtype"] == here
    assert saved_options(out)["micro_batch_tokens"] != 77
    assert not list(out.glob("checkpoint-5/shard-00002-*"))


def test_verify_inspect_and_consolidate(train, graft, out, tmp_path):
    train("--save-steps", 5)
    checkpoint, adapter = out / "checkpoint-5", tmp_path / "adapter"
    assert "is valid" in graft("checkpoint", "verify", checkpoint).out
    assert "5 of 5" in graft("checkpoint", "inspect", checkpoint).out
    (description,) = graft("checkpoint", "inspect", checkpoint, "--json").json_lines()
    assert (description["step"], description["seed"]) == (5, 42)

    consolidate = ("checkpoint", "consolidate", checkpoint, "--output-dir", adapter)
    assert graft(*consolidate).status == 0
    assert AutoTokenizer.from_pretrained(adapter).chat_template
    others = {"checkpoint-5", "metrics.jsonl", "README.md", "training.svg"}
    assert {p.name for p in adapter.iterdir()} == {p.name for p in out.iterdir()} - others
    assert graft(*consolidate).is_refusal("already holds results")
    assert graft(*consolidate, "--overwrite-output-dir").status == 0


def test_named_templates_reach_every_output_unless_replaced(train, graft, llama, out, tmp_path):
    model = shutil.copytree(llama, tmp_path / "model")
    (model / "chat_template.jinja").write_text("usual")
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text("tools")
    gathered, merged = tmp_path / "gathered", tmp_path / "merged"

    def templates_after(*options):
        train("--model", model, "--save-steps", 5, "--overwrite-output-dir", *options)
        for command in (
            ("checkpoint", "consolidate", out / "checkpoint-5", "--output-dir", gathered),
            ("merge", "--model", model, "--adapter", out, "--output-dir", merged),
        ):
            assert graft(*command, "--overwrite-output-dir").status == 0
        return [AutoTokenizer.from_pretrained(it).chat_template for it in (out, gathered, merged)]

    assert templates_after() == [{"default": "usual", "tool_use": "tools"}] * 3
    assert templates_after("--chat-template", "{{ messages }}") == ["{{ messages }}"] * 3


def test_bad_checkpoint_commands(graft, tmp_path):
    assert "consolidate" in graft("checkpoint", "--help").out
    assert graft("checkpoint").is_refusal("action")
    assert graft("checkpoint", "repair", tmp_path).is_refusal("repair", "verify")
    assert graft("checkpoint", "verify", tmp_path).is_refusal("manifest.json")
    assert graft("checkpoint", "consolidate", tmp_path).is_refusal("--output-dir")
    assert graft("checkpoint", "verify", tmp_path, "--output-dir", "o").is_refusal("--output-dir")


def test_a_compiled_job_can_be_started_again(graft, options, out, tmp_path):
    saving = ("--resume-from-checkpoint", "auto", "--overwrite-output-dir")
    assert graft("compile", *options, *saving, "--job-dir", tmp_path / "job").status == 0
    job, events = json.loads((tmp_path / "job/job.json").read_text()), []
    (tmp_path / "job/stop").touch()
    runtime.run_job(job, tmp_path, events.append)
    assert events[-1]["event"] == "stopped"
    (tmp_path / "job/stop").unlink(missing_ok=True)
    runtime.run_job(job, tmp_path, events.append)
    assert [event["step"] for event in events if event["event"] == "step"] == [1, 2, 3, 4, 5]
    assert (out / "checkpoint-1/files/adapter_config.json").exists()
    assert (out / ADAPTER).exists()


@contextmanager
def endless_run(*options):
    """`graft train` in a process group of its own, once it has taken a step."""
    command = [sys.executable, "-m", "graft", "train", *options, "--max-steps", 100_000_000]
    with subprocess.Popen(
        [str(word) for word in command],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and nohup with SIGHUP.
        preexec_fn=lambda: [signal.signal(it, signal.SIG_DFL) for it in STOP_SIGNALS],
    ) as process:
        try:
            assert any(line.startswith("step 1/") for line in process.stderr)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("send", "number", "mesh"),
    [
        pytest.param(os.killpg, signal.SIGINT, (), id="ctrl-c"),
        pytest.param(os.killpg, signal.SIGHUP, (), id="hangup"),
        pytest.param(os.kill, signal.SIGTERM, ("--pp", 2), id="sigterm-on-a-mesh"),
    ],
)
def test_a_signal_saves_and_says_how_to_go_on(options, train, out, tmp_path, send, number, mesh):
    with endless_run(*options, *mesh) as process:
        send(process.pid, number)
        _, messages = process.communicate(timeout=DEADLINE_SECONDS)
    assert process.returncode == 128 + number, messages
    assert "--resume-from-checkpoint auto" in messages
    step = len(losses(out))
    assert {path.name for path in out.iterdir()} == {f"checkpoint-{step}", "metrics.jsonl"}

    train(*mesh, "--max-steps", step + 2, "--resume-from-checkpoint", "auto")
    train(*mesh, "--max-steps", step + 2, "--output-dir", tmp_path / "whole")
    assert result_of(out) == result_of(tmp_path / "whole")


def test_only_the_first_signal_during_training_is_a_request(tmp_path):
    stop_file = tmp_path / "stop"
    with stop_on_signal(stop_file, lambda: False), pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
    assert not stop_file.exists()
    with stop_on_signal(stop_file, lambda: True):
        signal.raise_signal(signal.SIGTERM)
        assert stop_file.exists()
        time.sleep(ECHO_SECONDS)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)


def test_a_folder_takes_one_run_and_is_free_once_that_is_killed(options, attempt, out):
    resume = ("--resume-from-checkpoint", "auto")
    with endless_run(*options):
        assert attempt("--overwrite-output-dir").is_refusal("another run", out)
        assert attempt(*resume).is_refusal("another run", out)
    assert list(out.glob(".partial-*"))

    # The runtime outlives its parent by an instant.
    deadline = time.monotonic() + DEADLINE_SECONDS
    while "another run" in (result := attempt(*resume)).err:
        assert time.monotonic() < deadline
    assert result.status == 0, result.err
    assert [step for step, _ in losses(out)] == [1, 2, 3, 4, 5]
    assert not list(out.glob(".*"))


def test_a_run_resumes_with_the_defaults_that_it_was_started_with(graft, llama, jsonl, out):
    rows = jsonl(*({"input_ids": list(range(n, n + 24)), "seq_lengths": [12, 12]} for n in (3, 9)))
    settings = {"model": llama, "data": rows, "output_dir": out, "full_finetune": True}
    settings |= {"max_steps": 2, "save_steps": 1, "threads": 1}
    options = resolve_options("train", ((name, str(it)) for name, it in settings.items()))
    training.train(replace(options, learning_rate=2e-4, max_length=16, labels_version=1))
    expected = losses(out), (out / "model.safetensors").read_bytes()

    words = [f"--{name}={value}" for name, value in settings.items()]
    result = graft("train", *words, "--resume-from-checkpoint", out / "checkpoint-1")
    assert result.status == 0, result.err
    assert (losses(out), (out / "model.safetensors").read_bytes()) == expected
