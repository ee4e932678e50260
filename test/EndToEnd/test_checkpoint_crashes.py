"""Whenever a save is cut short, what is on disk is whole, and the run can go on."""

import itertools
import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from checkpoint_jobs import (
    SMALL,
    SMALL_ON_TWO_RANKS,
    assert_same_bits,
    assert_same_tensors,
    saved_steps,
)
from graft.runs import checkpoints

# Two saves, of which the second prunes the first, and then the final weights.
SAVING = {"save_steps": 3, "save_total_limit": 1}


@dataclass(frozen=True)
class Call:
    number: int
    name: str
    # Below the run's folder.
    path: str


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """Makes the environment of a run that goes wrong; Inputs/file_faults.c has the settings."""
    library = tmp_path_factory.mktemp("faults") / "file_faults.so"
    source = Path(__file__).parent / "Inputs" / "file_faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)

    def environment(folder, fault="", **settings):
        variables = {f"FAULT_{name.upper()}": value for name, value in settings.items()}
        return {"LD_PRELOAD": library, "FAULT_FOLDER": folder, "FAULT": fault} | variables

    return environment


def calls_of(job, faults, tmp_path, rank=0):
    folder, log = tmp_path / "logged", tmp_path / "calls.log"
    job.run(folder, environment=faults(folder, log=log, rank=rank), **SAVING).succeeded()
    lines = (line.split(" ", 1) for line in log.read_text().splitlines())
    return [
        Call(number, name, str(Path(path).relative_to(folder)))
        for number, (name, path) in enumerate(lines, 1)
    ]


def stages(calls):
    """Of many writes to one file, the first and the last stand for all."""
    groups = [list(group) for _, group in itertools.groupby(calls, lambda c: (c.name, c.path))]
    return list(dict.fromkeys(call for group in groups for call in (group[0], group[-1])))


def number_of(calls, name, path):
    return next(c.number for c in calls if c.name == name and c.path.startswith(path))


def assert_recovers(job, broken, whole):
    """Returns the step that it resumed from."""
    steps = saved_steps(broken.folder)
    for step in steps:
        checkpoints.verify(broken.checkpoint(step))
    assert max(steps, default=0) >= max((e["step"] for e in broken.all("checkpoint")), default=0)
    if (broken.folder / broken.weights_file).exists():
        assert_same_tensors(broken.weights(), whole.weights())

    resumed = job.run(broken.folder, resume="auto", **SAVING).succeeded()
    assert resumed.resumed_step == max(steps, default=0)
    assert_same_bits(resumed, whole)
    assert not list(broken.folder.glob(".checkpoint-*"))
    return resumed.resumed_step


def test_all_is_synced_before_the_rename_and_pruned_after_it(lab, faults, tmp_path):
    calls = calls_of(lab.job(SMALL), faults, tmp_path)
    staging = ".checkpoint-6.partial"
    commit = number_of(calls, "rename", staging)
    prune = number_of(calls, "rename", "checkpoint-3")
    last = {(call.name, call.path): call.number for call in calls if call.number < commit}
    written = [path for name, path in last if name == "write" and path.startswith(staging)]

    assert len(written) == sum(p.is_file() for p in (tmp_path / "logged/checkpoint-6").rglob("*"))
    for path in written:
        assert last["write", path] < last["fsync", path]
        assert last["write", path] < last["fsync", str(Path(path).parent)]
    assert last["fsync", "metrics.jsonl"] > number_of(calls, "rename", ".checkpoint-3.partial")
    assert any(commit < c.number < prune and (c.name, c.path) == ("fsync", ".") for c in calls)


def test_a_kill_at_each_stage_of_a_save(lab, faults, tmp_path):
    job, whole = lab.job(SMALL), lab.saved_run(SMALL)
    calls = stages(calls_of(job, faults, tmp_path))
    assert {call.name for call in calls} == {"mkdir", "write", "fsync", "rename", "unlink"}
    resumed_steps = []
    for call in calls:
        print(call)
        folder = tmp_path / f"run-{call.number}"
        killed = job.run(folder, environment=faults(folder, "kill", at=call.number), **SAVING)
        assert killed.status == -signal.SIGKILL
        resumed_steps.append(assert_recovers(job, killed, whole))
    # A later kill never loses more.
    assert resumed_steps == sorted(resumed_steps)
    assert set(resumed_steps) == {0, 3, 6}


@pytest.mark.exhaustive
@pytest.mark.parametrize("rank", [0, 1])
def test_a_kill_of_either_rank_at_each_stage_of_a_save(lab, faults, tmp_path, rank):
    job, whole = lab.job(SMALL_ON_TWO_RANKS), lab.saved_run(SMALL_ON_TWO_RANKS)
    for call in stages(calls_of(job, faults, tmp_path, rank)):
        print(call)
        folder = tmp_path / f"run-{call.number}"
        environment = faults(folder, "kill", at=call.number, rank=rank)
        killed = job.run(folder, environment=environment, **SAVING)
        assert killed.status != 0
        assert_recovers(job, killed, whole)


@pytest.mark.parametrize(("fault", "cause"), [("kill", "rank 1"), ("full", "No space left")])
def test_nothing_is_committed_without_every_ranks_shard(lab, faults, tmp_path, fault, cause):
    job, folder = lab.job(SMALL_ON_TWO_RANKS), tmp_path / "run"
    number = number_of(calls_of(job, faults, tmp_path, rank=1), "fsync", ".checkpoint-6.partial/")
    broken = job.run(folder, environment=faults(folder, fault, at=number, rank=1), **SAVING)
    assert broken.status != 0
    assert cause in broken.errors
    # Rank 0 may come late to create its shard, and must not fail for a second reason.
    assert (folder / ".checkpoint-6.partial").is_dir()
    assert assert_recovers(job, broken, lab.saved_run(SMALL_ON_TWO_RANKS)) == 3


def test_a_full_disk_is_named_and_leaves_the_earlier_checkpoint_whole(lab, faults, tmp_path):
    job, whole = lab.job(SMALL), lab.saved_run(SMALL)
    calls = stages(calls_of(job, faults, tmp_path))
    start, commit = (number_of(calls, name, ".checkpoint-6") for name in ("mkdir", "rename"))
    for call in calls:
        if not start <= call.number <= commit:
            continue
        print(call)
        folder = tmp_path / f"run-{call.number}"
        failed = job.run(folder, environment=faults(folder, "full", at=call.number), **SAVING)
        assert failed.status == 1
        assert "No space left on device" in failed.errors
        assert not (folder / ".checkpoint-6.partial").exists()
        assert assert_recovers(job, failed, whole) == 3


def test_training_goes_on_during_a_save_and_does_not_leak_into_it(lab, faults, tmp_path):
    job, folder, release = lab.job(SMALL), tmp_path / "run", tmp_path / "release"
    number = number_of(calls_of(job, faults, tmp_path), "write", ".checkpoint-3.partial/shard")
    environment = faults(folder, "hold", at=number, release=release)
    with job.start(folder, environment=environment, save_steps=3) as process:
        assert any(json.loads(line).get("step") == 5 for line in process.stdout)
        assert saved_steps(folder) == []
        # The folder is in use for as long as the job lives.
        assert job.run(folder, resume="auto").is_refusal(folder)
        release.touch()
        _, errors = process.communicate()
    assert process.returncode == 0, errors

    # A stop writes its checkpoint before any later step.
    stopped = tmp_path / "stopped"
    for _ in range(3):
        job.run(stopped, resume="auto", stop_file=release).succeeded()
    (shard,) = (stopped / "checkpoint-3").glob("shard-*")
    assert (folder / "checkpoint-3" / shard.name).read_bytes() == shard.read_bytes()
