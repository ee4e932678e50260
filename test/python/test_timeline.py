"""The timeline model, on cases whose answer is known without it. It times nothing."""

import importlib
from dataclasses import replace
from pathlib import Path

import pytest
from graft.errors import InputError

ROOT = Path(__file__).parents[2]
ROW = 64


@pytest.fixture
def timeline(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("timeline")


@pytest.fixture
def model_step(timeline, llama):
    def model(options, rows, **rates):
        cluster = replace(timeline.Cluster(), **rates)
        words = ["--model", llama, "--max-length", ROW, "--global-batch-size", rows]
        return timeline.model_step(timeline.parse_run([*words, *options.split()]), cluster)

    return model


def test_without_overlap_all_communication_is_exposed(model_step):
    step = model_step("--tp 2 --dp 2 --zero 3 --no-overlap", rows=8)
    assert step.busiest.communication_seconds > 0
    assert step.exposed_seconds == pytest.approx(step.busiest.communication_seconds)


def test_a_pair_hides_the_collectives_that_one_micro_batch_waits_for(model_step):
    """With launches this slow, every turn outlasts a collective."""
    rates = {"launch_seconds": 1e-3, "channel_multiprocessors": 0}
    alone = model_step("--tp 2 --no-dual-batch --micro-batch-tokens 64", rows=2, **rates)
    paired = model_step("--tp 2 --dual-batch --micro-batch-tokens 128", rows=2, **rates)
    assert paired.busiest.compute_seconds == pytest.approx(alone.busiest.compute_seconds)
    assert paired.exposed_seconds < 0.35 * alone.exposed_seconds


def test_only_what_leaves_a_node_counts_as_network_traffic(model_step):
    within = model_step("--full-finetune --dp 4", rows=4, gpus_per_node=4)
    between = model_step("--full-finetune --dp 4", rows=4, gpus_per_node=1)
    assert within.busiest.network_bytes == 0
    ring = 2 * (3 / 4) * 4 * between.trainable_parameters
    assert between.busiest.gradient_network_bytes == pytest.approx(ring, rel=1e-3)


def test_a_stage_waits_for_its_neighbours(model_step):
    """With one micro-batch, only one stage works at a time, but for their updates."""
    free = {"collective_seconds": 0, "collective_seconds_per_rank": 0, "launch_seconds": 0}
    step = model_step("--pp 2", rows=1, matmul_flops=1e9, **free)
    in_turn = sum(stage.compute_seconds for stage in step.stages)
    assert step.seconds == pytest.approx(in_turn, rel=1e-2)


def test_a_run_file_gives_the_workload(timeline, llama, tmp_path, capsys):
    run = tmp_path / "run.yaml"
    run.write_text(f"model: {llama}\nmax_length: 32\nglobal_batch_size: 6\ntp: 2\n")
    options = timeline.parse_run([run])
    assert timeline.model_step(options, timeline.Cluster()).tokens == 6 * 32
    timeline.describe_run(options, timeline.Cluster())
    assert "efficiency" in capsys.readouterr().out
    with pytest.raises(InputError, match="only bf16"):
        timeline.parse_run([run, "--dtype", "float32"])


def test_llama_3_8b_reaches_the_modelled_targets(timeline, tmp_path):
    model = timeline.shapes.write_config(timeline.shapes.LLAMA_8B, tmp_path / "8b")
    assert timeline.check_lora(model, timeline.Cluster())
    assert timeline.check_full_finetune(model, timeline.Cluster())
