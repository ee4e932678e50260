"""What is passed to the compiler, and what is made of its answers."""

from graft.options import Options
from graft.options.schedule import total_steps
from graft.toolchain.compiler import pipeline_options
from graft.toolchain.diagnostics import Diagnostic, parse_diagnostics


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
