"""Nothing piles up over thousands of steps, saves and evaluations."""

from dataclasses import replace

import pytest
from cases import some
from checkpoint_jobs import saved_steps
from recipes import LLAMA, Recipe, random_row

STEPS, PERIOD = 5000, 50
# By then every path has run, and the allocator has the arenas of the threads that save.
SETTLED = 500
# The kernel counts resident pages in batches. A leak of 64 bytes a step would exceed this.
NOISE_BYTES = 256 * 1024

TINY = Recipe(
    LLAMA.having(hidden_size=16, intermediate_size=24, num_hidden_layers=1),
    tuple(random_row(length) for length in (9, 3, 14, 6, 11)),
    quant="nf4",
    lora_dropout=0.1,
    disable_dropout=False,
    shuffle=True,
    global_batch_size=2,
    max_steps=STEPS,
    threads=1,
)
MESHES = {"one": {}, "dp2-zero3": {"dp": 2, "zero": 3}, "tp2": {"tp": 2}, "pp2": {"pp": 2}}
_ALWAYS = ("one", "dp2-zero3")


@pytest.mark.parametrize("mesh", some(*_ALWAYS, of=MESHES))
def test_memory_is_flat(lab, tmp_path, mesh):
    job = lab.job(replace(TINY, **MESHES[mesh]))
    evaluation = {"eval_rows": job.keys["train_rows"], "eval_steps": PERIOD}
    run = job.run(tmp_path / "run", keys=evaluation, save_steps=PERIOD, save_total_limit=2)
    steps = run.succeeded().all("step")
    assert len(steps) == STEPS
    assert sum("eval_loss" in line for line in run.metrics()) == STEPS // PERIOD
    assert len(run.all("checkpoint")) == STEPS // PERIOD
    assert saved_steps(run.folder) == [STEPS - PERIOD, STEPS]

    settled, last = (steps[step - 1]["peak_memory_bytes"] for step in (SETTLED, STEPS))
    print(f"peak: {settled // 1024:,} KiB at step {SETTLED}, {last // 1024:,} KiB at the end")
    assert last - settled <= NOISE_BYTES
