"""A checkpoint that an earlier Graft wrote still resumes.

`frozen/checkpoint-v1/` is the first step of the job below, and is never rewritten. The later steps
must be those that PEFT took, and the last of them depends on the saved moments.
"""

import json
from pathlib import Path

import pytest
from graft.runs import checkpoints
from graft.toolchain.runtime import run_job

FROZEN = Path(__file__).parent / "frozen"
INPUTS = FROZEN / "tiny-llama"
JOB = {
    "model": INPUTS,
    "train_rows": INPUTS / "rows.safetensors",
    "global_batch_size": 3,
    "max_steps": 3,
    "learning_rate": 1e-2,
    "lr_scheduler_type": "constant",
    "shuffle": False,
}


def test_a_checkpoint_of_version_1_still_resumes(frozen_program, tmp_path):
    checkpoint = FROZEN / "checkpoint-v1"
    assert checkpoints.verify(checkpoint)["version"] == 1
    events = []
    settings = {"folder": tmp_path, "resume": checkpoint}
    run_job(JOB | {"program": frozen_program, "checkpoints": settings}, tmp_path, events.append)
    steps = [event for event in events if event["event"] == "step"]
    expected = json.loads((INPUTS / "expected.json").read_text())
    assert [step["loss"] for step in steps] == pytest.approx(expected["loss"][1:], rel=1e-4)
    norms = [step["grad_norm"] for step in steps]
    assert norms == pytest.approx(expected["grad_norm"][1:], rel=1e-3)
