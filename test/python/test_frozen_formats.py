"""Files that an earlier Graft wrote still give the losses that PEFT gave for them.

The files in `frozen/` are never rewritten; a new version of a format gets a folder of its own.
`tiny-llama/` has the inputs, and in `expected.json` the steps of Transformers, PEFT and
bitsandbytes with the settings below.
"""

import json
import shutil
from pathlib import Path

import pytest
from graft import api
from graft.errors import InputError
from graft.model.folder import GIVEN_GRAPH
from graft.toolchain.mpirun import Launch
from graft.toolchain.runtime import run_job

FROZEN = Path(__file__).parent / "frozen"
INPUTS = FROZEN / "tiny-llama"


def assert_trains_as_recorded(program, folder):
    job = {
        "program": program,
        "model": INPUTS,
        "adapter": INPUTS / "adapter_model.safetensors",
        "train_rows": INPUTS / "rows.safetensors",
        "global_batch_size": 3,
        "max_steps": 3,
        "learning_rate": 1e-2,
        "lr_scheduler_type": "constant",
        "shuffle": False,
    }
    events = []
    run_job(job, folder, events.append, Launch(1))
    steps = [event for event in events if event["event"] == "step"]
    expected = json.loads((INPUTS / "expected.json").read_text())
    assert [step["loss"] for step in steps] == pytest.approx(expected["loss"], rel=1e-4)
    assert [step["grad_norm"] for step in steps] == pytest.approx(expected["grad_norm"], rel=1e-3)


def test_an_old_program_is_refused_with_the_command_that_makes_it(tmp_path):
    program = tmp_path / "old.json"
    program.write_text(json.dumps({"format": "graft-program", "version": 1}))
    with pytest.raises(InputError, match=r"version 1.*make it again with `graft compile`"):
        assert_trains_as_recorded(program, tmp_path)


def test_the_first_form_of_exported_ir_still_compiles(frozen_program, tmp_path):
    assert_trains_as_recorded(frozen_program, tmp_path)


def test_a_quantized_model_of_version_1_still_loads(jsonl, tmp_path):
    """It has every format. The loss is that of Transformers, on weights decoded without Graft."""
    model = shutil.copytree(FROZEN / "quantized-model-v1", tmp_path / "model")
    assert json.loads((model / "config.json").read_text())["quantization_config"]["version"] == 1
    shutil.copy(FROZEN / "export-v1" / "model.mlir", model / GIVEN_GRAPH)
    expected = json.loads((model / "expected.json").read_text())
    data = jsonl({"input_ids": expected["input_ids"]})
    loss = api.evaluate(model=model, data=data, dtype="float32").loss
    assert loss == pytest.approx(expected["loss"], rel=1e-5)


def test_quantized_experts_of_version_1_still_load(jsonl):
    """Each is stored apart, and ends inside a group. The loss is found as for the model above."""
    folder = FROZEN / "quantized-experts-v1"
    expected = json.loads((folder / "expected.json").read_text())
    data = jsonl({"input_ids": expected["input_ids"]})
    loss = api.evaluate(model=folder, data=data, dtype="float32").loss
    assert loss == pytest.approx(expected["loss"], rel=1e-5)


def test_an_export_with_written_out_attention_still_runs(jsonl):
    """It also has `max`, `select`, `softmax` and `erf`. The loss is PyTorch's."""
    folder = FROZEN / "export-v1-attention"
    expected = json.loads((folder / "expected.json").read_text())
    data = jsonl({"input_ids": expected["input_ids"]})
    loss = api.evaluate(model=folder / "model.mlir", data=data, dtype="float32").loss
    assert loss == pytest.approx(expected["loss"], rel=1e-5)
