"""What is passed to the compiler, and what is made of its answers."""

import pytest
from graft.data import Row, Statistics
from graft.errors import InputError
from graft.model.folder import Limits
from graft.options import Options
from graft.options.schedule import total_steps
from graft.planning.batches import token_capacity
from graft.toolchain.compiler import pipeline_options
from graft.toolchain.diagnostics import Diagnostic, parse_diagnostics


def lengths(*values):
    statistics = Statistics("rows.jsonl", 1024)
    for length in values:
        statistics.keep(Row([1] * length, [1] * length), truncated=False)
    return statistics


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([lengths(10, 30, 20)], 50),
        ([lengths(600, 600)], 1024),
        ([lengths(1100, 10)], 1100),
        ([lengths(10, 10), lengths(90, 90)], 90),
        ([], 1024),
    ],
)
def test_automatic_token_capacity(data, expected):
    options = Options("m", global_batch_size=2)
    assert token_capacity(options, data, Limits(max_positions=600)) == expected


@pytest.mark.parametrize("saving", [{"quant": "nf4"}, {"gradient_checkpointing": True}])
def test_runs_that_save_memory_take_smaller_micro_batches(saving):
    options = Options("m", global_batch_size=2, **saving)
    assert token_capacity(options, [lengths(400, 400)], Limits()) == 512
    assert token_capacity(options, [], Limits(max_positions=600)) == 600


def test_a_micro_batch_must_hold_the_longest_row():
    assert token_capacity(Options("m", micro_batch_tokens=30), [lengths(30)], Limits()) == 30
    with pytest.raises(InputError, match="has 31 tokens"):
        token_capacity(Options("m", micro_batch_tokens=30), [lengths(31)], Limits())


def test_total_steps():
    assert total_steps(Options("m", num_train_epochs=2), rows=17) == 6
    assert total_steps(Options("m", num_train_epochs=0.5), rows=17) == 2
    assert total_steps(Options("m", num_train_epochs=2, max_steps=9), rows=17) == 9


def test_pipeline_options():
    options = Options("m", lora_target_modules='A"|b c', double_quant=False)
    pipeline = pipeline_options(options, train=False, stored_dtype="float16")
    assert pipeline.startswith("train=false lora=false ")
    assert r' lora-targets="A\x22|b c" ' in pipeline
    assert " double-quant=false " in pipeline
    # Nothing rests on the pipeline having the same defaults.
    assert " z-loss=0 " in pipeline
    assert "loss-chunk" not in pipeline


def test_diagnostics_keep_their_place_and_lose_their_noise():
    output = """\
<unknown>:0: error: loc("model.layers.0.mlp"): no rule: for this
<unknown>:0: note: loc(fused["a", "b"]): used here
model.mlir:3:7: warning: odd
  %0 = graft.add %a
       ^
model.mlir:3:7: note: see current operation: %0
loc("lm_head"): remark: not fused
<unknown>:0: error: nothing matches
graft-opt: error: failed
"""
    assert parse_diagnostics(output) == [
        Diagnostic("error", "model.layers.0.mlp: no rule: for this\n  a: used here"),
        Diagnostic("warning", "model.mlir:3:7: odd"),
        Diagnostic("remark", "lm_head: not fused"),
        Diagnostic("error", "nothing matches"),
        Diagnostic("error", "failed"),
    ]
