"""What a run shows, and what it leaves for people to look at."""

import json
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import yaml
from graft.data import Row, Statistics
from graft.options import Options
from graft.reports.metrics import Step, read_steps
from graft.reports.model_card import model_card
from graft.reports.plot import draw
from graft.support import activity
from markdown_it import MarkdownIt
from transformers import AutoTokenizer

STEP = Step(1, 2.0, 1.0, 1e-3, 100, 50, 0.5, 2**20)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(graft, llama, jsonl, out):
    rows = jsonl(*({"input_ids": list(range(10, 14 + index))} for index in range(8)))

    def run(*more):
        result = graft("train", "--model", llama, "--data", rows, "--output-dir", out, *more)
        assert result.status == 0, result.err
        return result

    return run


def curves(svg):
    """The points of each curve, by its name."""
    groups = (g for g in ElementTree.fromstring(svg).iterfind(".//{*}g") if g.get("fill"))
    return {
        group.find("{*}text").text: [
            tuple(map(float, point.split(",")))
            for point in group.find("{*}polyline").get("points").split()
        ]
        for group in groups
    }


def test_a_run_gives_a_summary_a_plot_and_a_card(train, out):
    shown = train("--max-steps", 4, "--eval-share", 0.25, "--eval-steps", 2).err
    summary = shown.partition("step 1/4")[0]
    for fact in (
        "trainable",
        "14 of 15 linears",
        "Mesh: 1 rank",
        "peak memory",
        ": 6 rows",
        ": 2 rows",
    ):
        assert fact in summary

    counts = {name: len(it) for name, it in curves((out / "training.svg").read_text()).items()}
    assert counts == {"loss": 4, "held-out loss": 2, "learning rate": 4, "tokens a second": 4}
    _, metadata, card = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(metadata)["library_name"] == "peft"
    assert f"held-out loss is {list(read_steps(out / 'metrics.jsonl'))[-1].eval_loss:.4f}" in card


def test_only_grafts_own_card_is_replaced(train, out):
    train("--max-steps", 1)
    train("--max-steps", 2, "--overwrite-output-dir")
    assert "2 steps" in (out / "README.md").read_text()
    (out / "README.md").write_text("Mine")
    assert "no model card" in train("--overwrite-output-dir").err
    assert (out / "README.md").read_text() == "Mine"


def test_a_report_that_fails_costs_no_weights(train, out, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("graft.reports.files.model_card", fail)
    assert "No space left" in train().err
    assert (out / "adapter_model.safetensors").exists()


def test_tensorboard_has_each_step_once_after_a_resume(train, out):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.util.tensor_util import make_ndarray

    logged = ("--report-to", "tensorboard", "--save-steps", 2)
    train(*logged, "--max-steps", 3)
    train(*logged, "--max-steps", 5, "--resume-from-checkpoint", out / "checkpoint-2")
    log = events.EventAccumulator(str(out / "tensorboard")).Reload()
    losses = [(it.step, make_ndarray(it.tensor_proto)) for it in log.Tensors("train/loss")]
    steps = read_steps(out / "metrics.jsonl")
    assert losses == [(step.step, pytest.approx(step.loss)) for step in steps]
    assert len(losses) == 5


def test_a_supplied_template_is_saved_and_evaluated_with(graft, llama, jsonl, out):
    files = ("--model", llama, "--data", jsonl({"instruction": "Count.", "output": "1"}))
    held_out = ("--eval-data", files[-1], "--chat-template", "plain")
    result = graft("train", *files, *held_out, "--output-dir", out)
    assert f"Tokenizing {files[-1]}" in result.err
    question = [{"role": "user", "content": "a"}]
    rendered = AutoTokenizer.from_pretrained(out).apply_chat_template(question, tokenize=False)
    assert rendered == "<s>User:\na\n"

    result = graft("eval", *files, "--adapter", out, "--json")
    assert "Reusing the tokens" in result.err
    expected = json.loads((out / "metrics.jsonl").read_text())["eval_loss"]
    assert result.json_lines()[0]["loss"] == pytest.approx(expected, rel=1e-4)


def test_a_long_run_is_averaged_and_gaps_are_left_out():
    steps = [replace(STEP, step=n, loss=None if n == 7 else 1 / n) for n in range(1, 10_001)]
    loss = curves(draw(steps, len(steps)))["loss"]
    assert len(loss) == 500
    # On a page, y grows downwards.
    assert loss == sorted(loss)
    assert loss[0][1] < loss[-1][1]


def test_a_run_without_loss_or_learning_rate_can_be_drawn():
    step = replace(STEP, loss=None, learning_rate=0, step_seconds=0)
    assert list(curves(draw([step], 1))) == ["learning rate"]


def test_a_users_text_stays_text_in_the_card(tmp_path):
    name = "a`|<script>\n# [b](c)```"
    statistics = Statistics(name, 8)
    statistics.keep(Row([1, 2], [1, 2]), truncated=False)
    options = Options(name, output_dir=tmp_path / name, lora_target_modules="(q|v)_proj")
    _, metadata, card = model_card(options, [statistics], STEP, "plot.svg").split("---\n", 2)
    assert yaml.safe_load(metadata)["base_model"] == name
    page = MarkdownIt().enable("table").render(card)
    assert [page.count(tag) for tag in ("<script", "<a ", "<h1>", "<pre>")] == [0, 0, 1, 1]
    assert "<td><code>(q|v)_proj</code></td>" in page


@pytest.mark.parametrize("terminal", [False, True])
def test_slow_work_shows_a_bar_or_lines(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(activity, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with activity.activity("Tokenizing [/a].csv", 2**22, unit="bytes") as advance_to:
        advance_to(2**20)
    out, err = capsys.readouterr()
    assert out == ""
    assert ("\x1b[" in err) == terminal
    assert "Tokenizing [/a].csv" in err
    assert "1.0 MiB of 4.0 MiB" in err
