"""Graft replaces and deletes only what it wrote, and never an input."""

import json
import random
import re
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import graft as api
import pytest
import torch
from graft.errors import GraftError
from graft.output.inputs import Inputs
from graft.output.ownership import RECORD, Ownership
from graft.output.results import old_metrics_set_aside, staged_results
from safetensors.torch import load_file, save_file

ADAPTER = "adapter_model.safetensors"
OVERWRITE = "--overwrite-output-dir"
RESUME = ("--resume-from-checkpoint", "auto")
ROWS = [{"input_ids": list(range(10 + index, 20 + index))} for index in range(4)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_rows(path):
    return put(path, "".join(json.dumps(row) + "\n" for row in ROWS))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(graft, llama, out, tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl")

    def run(*more, data=(rows,)):
        files = ("--model", llama, "--data", *data, "--output-dir", out)
        return graft("train", *files, "--max-steps", 2, "--global-batch-size", 2, *more)

    return run


@pytest.fixture(scope="module")
def earlier(llama, tmp_path_factory):
    """A folder of each kind that Graft writes."""
    root = tmp_path_factory.mktemp("earlier")
    run = {"model": llama, "data": write_rows(root / "rows.jsonl"), "max_steps": 2}
    api.train(**run, output_dir=root / "adapter", save_steps=1)
    api.train(**run, output_dir=root / "full", save_steps=2, full_finetune=True)
    api.merge(
        model=llama, adapter=root / "adapter", output_dir=root / "merged", max_shard_size="200kB"
    )
    api.compile_job(**run, output_dir=root / "job", job_dir=root / "job")
    return root


# Names that Graft writes, or that look like them.
USERS_FILES = (
    *("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("vocab.txt", "merges.txt", "chat_template.jinja", "additional_chat_templates/mine.jinja"),
    *("model.safetensors", "model-best.safetensors", "model.safetensors.index.json"),
    *("adapter_config.json", ADAPTER, "graft_options.json", "graft_trace.json", RECORD),
    *("metrics.jsonl", "metrics.jsonl.old", "README.md", "training.svg", "notes.txt", "train.py"),
    *(".partial-download/part", ".checkpoint-mine.partial/part", "checkpoint-1/optimizer.pt"),
    *("checkpoint-2/files/notes.txt", "checkpoint-9/trainer_state.json", "checkpoint-best/a"),
    *("tensorboard/events.out.tfevents.1.mine", "job.json", "program.json", "stop"),
    *("train_rows.safetensors", "files-for-checkpoints/notes.txt"),
)
# For each command, the earlier results that its folder may hold.
EARLIER = {
    "train": ("adapter", "job"),
    "full": ("adapter", "full"),
    "merge": ("merged", "merged", "adapter"),
    "quantize": ("merged", "merged", "full"),
    "consolidate": ("adapter", "job"),
    "job": ("job", "merged"),
    "export": ("merged",),
    "compile": ("job",),
}
COMMANDS = list(EARLIER)


@pytest.mark.parametrize("seed", range(4 * len(COMMANDS)))
def test_no_command_changes_an_input_or_another_file(seed, graft, llama, earlier, out, tmp_path):
    draw, command = random.Random(seed), COMMANDS[seed % len(COMMANDS)]
    if kind := draw.choice((None, *EARLIER[command])):
        shutil.copytree(earlier / kind, out)
    places = ["elsewhere"] * 4 + ["model", "checkpoint-500"]
    model = {"elsewhere": llama}.get(place := draw.choice(places), out / place)
    if model != llama:
        shutil.copytree(llama, model)
    elif kind in ("full", "merged") and draw.random() < 0.5:
        model = tmp_path / "link"
        model.symlink_to(out)
    adapter = out if kind == "adapter" and command == "merge" else earlier / "adapter"
    data = write_rows(out / draw.choice(("rows.jsonl", "data/rows.jsonl")))
    mine = [
        put(out / name, f"mine {seed}") for name in draw.sample(USERS_FILES, draw.randint(2, 5))
    ]

    read = [model / name for name in ("config.json", "tokenizer.json")]
    read += model.glob("model*.safetensors")
    training = ("--model", model, "--data", data, "--max-steps", 2)
    saving = ("--save-steps", 1, "--save-total-limit", 1, "--report-to", "tensorboard", "--profile")
    into = ("--output-dir", out, *([OVERWRITE] if draw.random() < 0.8 else []))
    file = draw.choice((*mine, *(read if model != llama else ()), data, out / "new"))
    arguments = {
        "train": ("train", *training, *saving, *into),
        "full": ("train", *training, "--full-finetune", *into),
        "merge": ("merge", "--model", model, "--adapter", adapter, *into),
        "quantize": ("quantize", "--model", model, "--quant", "nf4", *into),
        "consolidate": ("checkpoint", "consolidate", earlier / "adapter/checkpoint-1", *into),
        "job": ("compile", *training, "--job-dir", out, "--output-dir", tmp_path / "results"),
        "export": ("export", "--model", model, "-o", file),
        "compile": ("compile", *training, "-o", file),
    }[command]
    if command == "consolidate":
        read = []
    protected = {path: path.read_bytes() for path in (*mine, *read, data)}

    # A user moves each file that a refusal names, so that most cases go on to write.
    while True:
        before = contents(out)
        result = graft(*arguments)
        assert {path: path.read_bytes() for path in protected} == protected
        if result.status == 0:
            return
        assert result.is_refusal()
        assert contents(out) == before
        if not (named := re.search(r"error: (\S+) is in the way", result.err)):
            return
        obstacle = Path(named[1])
        protected = {it: old for it, old in protected.items() if not it.is_relative_to(obstacle)}
        obstacle.rename(tmp_path / f"moved-{draw.random()}")


def test_files_that_do_no_harm_are_left_alone(train, out):
    names = ("vocab.txt", ".partial-download/part", "training.svg", "metrics.jsonl.old")
    mine = [put(out / name) for name in (*names, "tensorboard/events.out.tfevents.1.mine")]
    for _ in range(2):
        assert train(OVERWRITE, "--report-to", "tensorboard").status == 0
    assert {path.read_text() for path in mine} == {"mine"}


@pytest.mark.parametrize("name", ["tokenizer.json", "special_tokens_map.json", "metrics.jsonl"])
def test_a_file_in_the_way_is_named_before_the_first_step(train, out, name):
    mine = put(out / name)
    result = train(OVERWRITE)
    assert result.is_refusal(mine, "did not write")
    assert "step 1/" not in result.err
    mine.unlink()
    assert train().status == 0


def test_a_result_that_the_user_has_changed_is_the_users(train, earlier, out):
    shutil.copytree(earlier / "adapter", out)
    save_file({key: 2 * it for key, it in load_file(out / ADAPTER).items()}, out / ADAPTER)
    assert train(OVERWRITE).is_refusal(out / ADAPTER, "changed")


def test_a_model_inside_a_checkpoints_folder_is_not_deleted(train, llama, out):
    model = shutil.copytree(llama, out / "checkpoint-500")
    before = contents(out)
    assert train("--model", model, OVERWRITE).is_refusal(model, "--model")
    assert train(OVERWRITE).is_refusal(model, "did not write")
    assert contents(out) == before


def test_inputs_are_not_overwritten(graft, train, llama, earlier, out, tmp_path):
    model = shutil.copytree(llama, out)
    rows, weights = tmp_path / "rows.jsonl", model / "model.safetensors"
    assert graft("export", "--model", model, "-o", weights).is_refusal(weights, "--model")
    assert graft("compile", "--model", model, "--data", rows, "-o", rows).is_refusal("--data")
    torch.save(load_file(weights), model / "pytorch_model.bin")
    weights.unlink()
    assert train("--model", model, "--full-finetune", OVERWRITE).is_refusal("holds a model")
    own = shutil.copytree(earlier / "full", tmp_path / "own")
    result = train("--model", own, "--output-dir", own, "--full-finetune", OVERWRITE)
    assert result.is_refusal("is an input", "--model")
    assert sorted(contents(own).values()) == sorted(contents(earlier / "full").values())


def test_output_replaces_an_earlier_graph_or_program(graft, llama, tmp_path):
    file = put(tmp_path / "file", "")
    for command in ("export", "compile", "compile --dp 2", "export"):
        assert graft(*command.split(), "--model", llama, "-o", file).status == 0
        assert file.read_text() == graft(*command.split(), "--model", llama).out


@pytest.mark.parametrize("kind", ["adapter", "full", "merged", "job"])
def test_folders_from_before_the_record_can_be_overwritten(kind, graft, train, llama, earlier, out):
    shutil.copytree(earlier / kind, out)
    (out / RECORD).unlink()
    mine = put(out / "vocab.txt")
    stale = put(out / "chat_template.jinja", "{{ old }}")
    if kind == "merged":
        files = ("--model", llama, "--adapter", earlier / "adapter", "--output-dir", out)
        result = graft("merge", *files, OVERWRITE)
        assert not list(out.glob("model-*"))
    elif kind == "job":
        files = ("--model", llama, "--data", earlier / "rows.jsonl", "--output-dir", out)
        result = graft("compile", *files, "--job-dir", out, OVERWRITE)
    else:
        result = train(OVERWRITE, "--full-finetune")
        assert not list(out.glob("adapter*")) + list(out.glob("checkpoint-*"))
    assert result.status == 0, result.err
    assert mine.read_text() == "mine"
    assert not stale.exists() or stale.read_text() != "{{ old }}"


def test_a_folder_from_before_the_record_resumes(train, out):
    assert train("--save-steps", 2).status == 0
    (out / RECORD).unlink()
    assert "Resuming after step 2" in train(*RESUME, "--max-steps", 3).err
    assert (out / RECORD).exists()


def test_pruning_passes_over_a_checkpoint_that_was_added_to(train, out):
    saving = ("--save-steps", 1, "--save-total-limit", 2)
    assert train(*saving).status == 0
    mine = [put(out / "checkpoint-1/notes.txt"), put(out / "checkpoint-2/files/notes.txt")]
    assert train(*saving, *RESUME, "--max-steps", 5).status == 0
    assert all(path.exists() for path in mine)
    assert not (out / "checkpoint-3").exists()


@pytest.mark.parametrize("pattern", ["*.jsonl", "*", "**/*.json*", "expanded"])
def test_results_are_not_taken_for_data(train, out, pattern):
    write_rows(out / "rows.jsonl")

    def data():
        return sorted(out.glob("*.jsonl")) if pattern == "expanded" else [out / pattern]

    assert train("--save-steps", 2, data=data()).status == 0
    result = train(*RESUME, "--max-steps", 3, data=data())
    assert result.status == 0, result.err
    assert "Resuming after step 2" in result.err


def leave_free(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**40, free=size))


def test_a_run_without_room_is_refused_before_its_first_step(train, llama, out, monkeypatch):
    weights = (llama / "model.safetensors").stat().st_size
    leave_free(monkeypatch, weights // 2)
    result = train("--full-finetune")
    assert result.is_refusal("disk space", out)
    assert "Training for" not in result.err
    assert not out.exists()

    leave_free(monkeypatch, 7 * weights)
    saving = ("--full-finetune", "--save-steps", 1, "--max-steps", 4)
    assert train(*saving).is_refusal("disk space", "--save-total-limit")
    result = train(*saving, "--save-total-limit", 1)
    assert result.status == 0
    assert "no room for timed checkpoints" in result.err


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_other_commands_check_for_room(graft, llama, earlier, out, monkeypatch):
    with files_of_at_most((llama / "model.safetensors").stat().st_size * 3 // 4):
        result = graft(
            "merge", "--model", llama, "--adapter", earlier / "adapter", "--output-dir", out
        )
    assert result.is_refusal("no room", "ulimit")
    leave_free(monkeypatch, 1000)
    consolidate = ("checkpoint", "consolidate", earlier / "full/checkpoint-2", "--output-dir", out)
    assert graft(*consolidate).is_refusal("disk space")
    assert graft("export", "--model", llama, "-o", out / "graph").is_refusal("disk space")


def publish(folder, *, metrics="", during=lambda: None):
    with staged_results(folder, Inputs()) as results, old_metrics_set_aside(folder):
        (folder / "metrics.jsonl").write_text(metrics)
        (results.staging / ADAPTER).write_text("new")
        during()


def fail():
    raise GraftError("failed")


@pytest.mark.parametrize("metrics", ["", "a step"])
def test_failure_keeps_the_old_results(earlier, out, metrics):
    before = contents(shutil.copytree(earlier / "adapter", out))
    with pytest.raises(GraftError):
        publish(out, metrics=metrics, during=fail)
    assert contents(out) == before | ({out / "metrics.jsonl": b"a step"} if metrics else {})


def test_failure_before_the_first_step_leaves_no_folder(out):
    with pytest.raises(GraftError):
        publish(out, during=fail)
    assert not out.exists()


def test_a_file_that_appears_during_the_run_costs_neither_it_nor_the_weights(out):
    with pytest.raises(GraftError, match="unpublished-"):
        publish(out, during=lambda: put(out / ADAPTER))
    assert (out / ADAPTER).read_text() == "mine"
    assert [path.read_text() for path in out.glob(f"unpublished-*/{ADAPTER}")] == ["new"]


def test_a_record_cannot_name_files_elsewhere(out, tmp_path):
    mine = put(tmp_path / "mine")
    names = dict.fromkeys(("../mine", str(mine), "link/mine"))
    put(out / RECORD, json.dumps({"format": "graft-files", "version": 1, "results": names}))
    (out / "link").symlink_to(tmp_path)
    publish(out)
    assert mine.exists()


def test_a_file_is_not_an_output_folder(train, out):
    assert train("--output-dir", put(out / "notes.txt") / "run").is_refusal("is not a folder")


@pytest.mark.parametrize("name", ["files-v1", "quantized-model-v1"])
def test_frozen_folders_are_known_as_grafts(name):
    folder = Path(__file__).parent / "frozen" / name
    foreign = [it.name for it in folder.iterdir() if Ownership(folder).is_foreign(it.name)]
    assert set(foreign) <= {"expected.json"}
