"""What the options for meshes mean, short of starting one."""

from dataclasses import replace
from pathlib import Path

import pytest
from graft.cli.arguments import split_arguments
from graft.options import resolve_options
from graft.options.mesh import Mesh, warn_of_idle_settings
from graft.planning.planner import Task, planner_settings
from graft.runs.resume import Resume
from graft.toolchain.compiler import pipeline_options

REQUIRED = ["--model", "m", "--data", "d", "--output-dir", "o"]


def parse(arguments):
    return resolve_options("train", *split_arguments([*REQUIRED, *arguments.split()]))


@pytest.mark.parametrize(
    ("arguments", "schedule", "chunks"),
    [
        ("--pp 2", "1f1b", 1),
        ("--pp 2 --pp-schedule interleaved", "interleaved", 2),
        ("--pp 2 --pp-chunks 3", "interleaved", 3),
        ("--pp 1 --pp-chunks 3", "interleaved", 1),
    ],
)
def test_schedule_and_chunks_imply_each_other(arguments, schedule, chunks):
    options = parse(arguments)
    assert (options.pp_schedule, Mesh.of(options).chunks) == (schedule, chunks)


@pytest.mark.parametrize("entries", ["'a=1; b.*=3'", "[a=1, b.*=3]", "{a: 1, b.*: 3}"])
def test_zero_patterns_in_a_run_file(tmp_path, entries):
    (tmp_path / "run.yaml").write_text(f"zero_pattern: {entries}")
    assert parse(str(tmp_path / "run.yaml")).zero_pattern == "a=1;b.*=3"


def test_the_compiler_gets_the_mesh():
    options = parse('--tp 2 --dp 3 --zero 1 --no-overlap --zero-pattern a=1 --zero-pattern "=2')
    pipeline = pipeline_options(options, train=True, stored_dtype="float32")
    expected = r'tp=2 pp=1 pp-chunks=1 dp=3 zero=1 overlap=false zero-pattern="a=1;\x22=2"'
    assert set(expected.split()) <= set(pipeline.split())


def test_trls_device_is_a_data_parallel_rank():
    arguments = "--per-device-train-batch-size 2 --gradient-accumulation-steps 5 --dp 3 --tp 7"
    assert parse(arguments).global_batch_size == 30


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--tp 0", "--tp must be"),
        ("--zero 4", "from 0 to 3"),
        ("--zero-pattern lm_head", "PATTERN=LEVEL"),
        ("--zero-pattern a=1;b=4", "levels from 0 to 3"),
        ("--pp-schedule 1f1b --pp-chunks 2", "is the interleaved schedule"),
        ("--pp-schedule interleaved --pp-chunks 1", "is the 1f1b schedule"),
        ("--dp 4096 --pp 4096", "--hostfile"),
        ("--dp 6 --dp-shard-size 4", "--dp-shard-size 4 must divide the 6"),
        ("--devices 12 --tp 2 --dp-shard-size 4", "--dp-shard-size 4 must divide the 6"),
        ("--tp 2 --dual-batch --no-overlap", "cannot go with --no-overlap"),
        ("--dp 2 --hostfile absent", "cannot read absent"),
        ("--dp 2 --hostfile /dev/null", "names no host"),
        ("--full-finetune --quant nf4", "quantized weights are frozen"),
        ("--full-finetune --lora-r 4", "--lora-r: it trains the model's own weights"),
        ("--full-finetune --init-adapter a", "has no adapter"),
    ],
)
def test_bad_options(graft, arguments, cause):
    assert graft("train", *REQUIRED, *arguments.split()).is_refusal(cause)


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("--zero 2", "without --dp"),
        ("--pp-schedule interleaved", "without --pp"),
        ("--dp 4 --dp-shard-size 2", "without --zero"),
        ("--dp 4 --zero 3 --dp-shard-size 1", "ZeRO does nothing"),
        ("--dual-batch", "without --tp"),
        ("--dp 9", "some ranks get none"),
    ],
)
def test_settings_without_effect_get_a_warning(capsys, arguments, warning):
    warn_of_idle_settings(parse(arguments), train=True)
    assert warning in capsys.readouterr().err


def planned(options, earlier=None):
    return planner_settings(Task(Path("m.mlir"), True, "float32", [], earlier), options)


def test_the_planner_gets_only_the_axes_and_settings_that_are_set():
    settings = planned(parse("--devices 8 --tp 1 --no-gradient-checkpointing --offload none"))
    assert (settings["tp"], settings["recompute"], settings["offload-weights"]) == (1, False, False)
    free = ("pp", "dp", "zero", "rebuild-all-inputs", "dual-batch", "loss-chunk", "token-capacity")
    assert [name for name in free if settings[name] is not None] == []


@pytest.mark.parametrize("was_dual", [True, False, None])
def test_a_resumed_run_keeps_its_choice_of_dual_batch(was_dual):
    """A run from before the option has saved none."""
    options = parse("--device cuda --tp 2")
    earlier = replace(options, dual_batch=was_dual)
    assert planned(options, earlier)["earlier-dual-batch"] is bool(was_dual)


def test_a_resumed_run_gives_up_a_mesh_that_its_shard_size_does_not_fit():
    resume = Resume(saved=parse("--tp 2 --dp 3 --zero 3"))
    assert resume.settings(parse("--devices 6 --dp-shard-size 3"))["dp"] == 3
    assert "dp" not in resume.settings(parse("--devices 6 --dp-shard-size 2"))["given"]
