"""The manual's tables of models are what the sweep finds, and the sweep finds what is wrong."""

import os
import shutil
import signal
import time

import pytest
import sweep_page
import sweep_trial
from cases import some
from graft.errors import InputError
from graft.model.folder import GIVEN_GRAPH
from sweep import TYPES, in_a_child
from sweep_trial import (
    CRASHED,
    FAULTS,
    HUNG,
    MATCHES,
    REFUSED,
    VAGUE,
    WRONG,
    Outcome,
    try_type,
)

# A kind of model, or a cause of refusal, for each.
_COVERING = (
    *("bert", "gemma3", "minicpm3", "qwen3_5", "longcat_flash", "roberta"),
    *("doge", "gemma3n_text", "mamba", "musicgen", "jetmoe", "sarvam_moe", "rwkv"),
)


@pytest.mark.parametrize("model_type", some(*_COVERING, of=TYPES))
def test_the_manual_says_what_happens(model_type, tmp_path):
    outcome = try_type(model_type, tmp_path)
    assert outcome.status not in FAULTS, outcome
    assert sweep_page.row_of(outcome) == sweep_page.read()[model_type]


def test_the_manual_lists_every_type():
    assert sorted(sweep_page.read()) == TYPES


def test_the_tables_are_read_as_they_were_written(tmp_path):
    page = shutil.copy(sweep_page.PAGE, tmp_path / "models.md")
    outcomes = {
        "a": Outcome(MATCHES),
        "b": Outcome(REFUSED, "layers.0: the op cumsum mixes tokens"),
        "c-1": Outcome(REFUSED, "layers.0: the op `x | y` is new"),
    }
    sweep_page.write(outcomes, page)
    assert sweep_page.read(page) == {k: sweep_page.row_of(it) for k, it in outcomes.items()}
    assert "| The op `x \\| y` is new | `c-1` |" in page.read_text()


def test_a_lost_window_is_wrong(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAFT_CACHE_DIR", str(tmp_path / "cache"))
    export = sweep_trial.export_graph

    def without_windows(folder):
        graph = export(folder)
        (folder / GIVEN_GRAPH).write_text(
            graph.path.read_text().replace("window = 7", "window = 0")
        )
        return graph

    monkeypatch.setattr(sweep_trial, "export_graph", without_windows)
    assert try_type("mistral", tmp_path).status == WRONG


@pytest.mark.parametrize("message", ["it is not supported", "no.such.module: it is not supported"])
def test_a_refusal_must_name_a_module(tmp_path, monkeypatch, message):
    def refuse(_):
        raise InputError(message)

    monkeypatch.setattr(sweep_trial, "export_graph", refuse)
    assert try_type("mistral", tmp_path) == Outcome(VAGUE, message)


def test_a_fork_may_crash_or_hang():
    assert in_a_child(lambda _: Outcome(MATCHES, "fine"), 60) == Outcome(MATCHES, "fine")
    assert in_a_child(lambda _: os.kill(os.getpid(), signal.SIGKILL), 60).status == CRASHED
    assert in_a_child(lambda _: time.sleep(60), 0.5).status == HUNG
