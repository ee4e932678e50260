import subprocess
import sys
from pathlib import Path

import pytest
from graft.cli.arguments import split_arguments
from graft.options import resolve_options
from graft.options.table import COMMANDS, SPECS, usual_flag_of

REQUIRED = ["--model", "m", "--data", "d", "--output-dir", "o"]


def parse(*arguments):
    return resolve_options("train", *split_arguments([*REQUIRED, *map(str, arguments)]))


def test_spellings():
    options = parse("--lora_r=4", "--learning-rate", "1e-3", "--no_shuffle", "--bf16", "True")
    assert (options.lora_r, options.learning_rate) == (4, 1e-3)
    assert (options.shuffle, options.dtype) == (False, "bfloat16")
    assert "lora_r" in options.given
    assert "lora_alpha" not in options.given


@pytest.mark.parametrize("words", [["q_proj,v_proj"], ["q_proj", "v_proj"]])
def test_targets_are_separated_by_commas_or_spaces(words):
    options = parse("--lora-target-modules", *words, "--seed", 1)
    assert options.lora_target_modules == "q_proj,v_proj"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.yaml", "lora-r: 4\nlearning_rate: 3e-4\nno_shuffle: true\nseed: 1\nmax_steps: null"),
        ("run.json", '{"lora_r": 4, "learning-rate": 3e-4, "shuffle": false, "seed": 1}'),
    ],
)
def test_the_command_line_wins_over_the_run_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    options = parse("--seed", 7, "--gradient-checkpointing", tmp_path / name)
    assert (options.lora_r, options.learning_rate, options.shuffle) == (4, 3e-4, False)
    assert (options.seed, options.gradient_checkpointing) == (7, True)


def test_a_training_run_file_serves_other_commands(tmp_path):
    (tmp_path / "run.yaml").write_text("model: m\ndata: d\nlora_r: 4\nmax_length: 9")
    assert resolve_options("data", [], tmp_path / "run.yaml").max_length == 9


def test_trl_names(tmp_path):
    run = tmp_path / "run.yaml"
    run.write_text("per_device_train_batch_size: 2\ngradient_accumulation_steps: 3\nbf16: true")
    assert (parse(run).global_batch_size, parse(run).dtype) == (6, "bfloat16")
    assert parse(run, "--gradient-accumulation-steps", 5).global_batch_size == 10
    options = parse(run, "--global-batch-size", 4, "--dtype", "float32")
    assert (options.global_batch_size, options.dtype) == (4, "float32")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--learning-rat 1", "did you mean --learning-rate?"),
        ("--learning-rate nan", "--learning-rate must be"),
        ("--learning-rate -1", "--learning-rate must be"),
        ("--max-grad-norm inf", "--max-grad-norm must be"),
        ("--lora-dropout 1", "below 1"),
        ("--lora-r 0", "--lora-r must be"),
        ("--lora-r 1.5", "whole number"),
        ("--max-steps 99999999999", "--max-steps must be"),
        ("--dtype float16", "auto, float32, bfloat16"),
        ("--seed", "needs a value"),
        ("stray", "unexpected argument"),
        ("missing.yaml", "cannot read missing.yaml"),
        ("--adapter a", "belongs to: eval"),
        ("--eval-steps 2", "needs --eval-data"),
        ("--bf16 --dtype float32", "--bf16"),
        ("--global-batch-size 4 --per-device-train-batch-size 3", "make 3"),
        ("--text-column a --prompt-column b", "cannot go with"),
    ],
)
def test_bad_options(graft, arguments, cause):
    assert graft("train", *REQUIRED, *arguments.split()).is_refusal(cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("lora_rank: 4", "did you mean lora_r?"),
        ("lora_r: true", "whole number"),
        ("learning_rate: .nan", "finite"),
        ("- a list", "must map"),
        ("a: [", "malformed"),
    ],
)
def test_bad_run_files(graft, tmp_path, content, cause):
    (tmp_path / "run.yaml").write_text(content)
    assert graft("train", tmp_path / "run.yaml").is_refusal("run.yaml", cause)


def test_a_share_or_a_tile_implies_recomputation(graft):
    assert parse("--recompute-share", 0.5).gradient_checkpointing
    assert parse("--feed-forward-tile", 64).gradient_checkpointing
    result = graft("train", *REQUIRED, "--feed-forward-tile", 64, "--no-gradient-checkpointing")
    assert result.is_refusal("--feed-forward-tile needs --gradient-checkpointing")


def test_trls_batch_size_counts_every_device():
    assert parse("--per-device-train-batch-size", 2, "--devices", 4).global_batch_size == 8


def test_a_mesh_of_one_is_accepted():
    assert parse("--tp", 1, "--pp", 1, "--dp", 1, "--zero", 0, "--device", "cpu").tp == 1


def test_bad_commands(graft):
    assert graft().is_refusal("train")
    assert graft("trian").is_refusal("did you mean train?")
    assert graft("merge", "--model", "m").is_refusal("--adapter and --output-dir")
    assert graft("train", "--model", "m").is_refusal("--data and --output-dir")


def test_every_option_is_in_the_help_and_the_manual(graft):
    manual = (Path(__file__).parents[2] / "docs/reference/options.md").read_text()
    pages = {command: graft(command, "--help").out for command in COMMANDS}
    for name, spec in SPECS.items():
        assert usual_flag_of(name) in manual
        assert all(usual_flag_of(name) in pages[command] for command in spec.commands)


def test_the_command_imports_nothing_heavy():
    script = "import sys, graft.cli, graft.cli.commands; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "transformers", "numpy", "rich", "huggingface_hub"} & set(modules)


def test_a_full_finetune_has_a_rate_of_its_own():
    def rate(**more):
        settings = {"model": "m", "data": "d", "output_dir": "o"} | more
        return resolve_options("train", settings.items()).learning_rate

    assert (rate(), rate(full_finetune=False), rate(full_finetune=True)) == (2e-4, 2e-4, 2e-5)
    assert rate(full_finetune=True, learning_rate=2e-4) == 2e-4
