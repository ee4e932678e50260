"""Compiles a recipe once, and runs its job with `graft-run` itself, which starts in an instant."""

import json
import shutil
import subprocess
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from graft.cli import main
from graft.support.processes import child_process, find_tool
from graft.toolchain.mpirun import Launch
from matching import TOLERANCES
from mesh_recipes import DROPOUT, METHODS, mesh_recipe
from recipes import LLAMA
from safetensors.torch import load_file

STEPS = 7
# Generous, because it only bounds how long a failing test takes.
DEADLINE_SECONDS = 120
_MEASUREMENTS = ("step_seconds", "peak_memory_bytes")


def resumable(family, method, *settings):
    """Whatever a resume could get wrong is on. An epoch has three steps, the last with one row."""
    schedule = {"max_steps": STEPS, "warmup_steps": 3, "lr_scheduler_type": "cosine"}
    others = {"shuffle": True, "weight_decay": 0.1, "threads": 1}
    return mesh_recipe(family, METHODS[method], DROPOUT["dropout"], schedule, others, *settings)


# For tests that run a job many times.
SMALL = resumable("llama", "lora", {"model": LLAMA, "targets": ("q_proj", "down_proj")})
SMALL_ON_TWO_RANKS = replace(SMALL, dp=2, zero=1)


@dataclass
class Run:
    folder: Path
    weights_file: str
    status: int
    events: list[dict]
    errors: str

    def succeeded(self):
        assert self.status == 0, self.errors
        return self

    def is_refusal(self, *causes):
        assert self.status == 2, self.errors
        assert self.errors.count("graft-run: error: ") == 1
        for cause in causes:
            assert str(cause) in self.errors
        assert not self.all("step")
        return True

    def all(self, kind):
        return [event for event in self.events if event["event"] == kind]

    @property
    def resumed_step(self):
        return self.all("start")[0]["resumed_step"]

    def checkpoint(self, step):
        return self.folder / f"checkpoint-{step}"

    def weights(self):
        return load_file(self.folder / self.weights_file)

    def metrics(self):
        return repeatable_metrics(self.folder)


class Job:
    def __init__(self, recipe, model_dir, adapter_dir, folder):
        data, run_file = folder / "rows.jsonl", folder / "run.json"
        data.write_text("".join(json.dumps(asdict(row)) + "\n" for row in recipe.rows))
        paths = {"model": model_dir, "data": data, "init_adapter": adapter_dir}
        paths |= {"output_dir": folder / "output", "job_dir": folder}
        settings = {key: str(path) for key, path in paths.items() if path} | recipe.options()
        run_file.write_text(json.dumps(settings))
        assert main(["compile", str(run_file)]) == 0
        self.keys = json.loads((folder / "job.json").read_text()) | {"device": "cpu"}
        self._launch = Launch(recipe.tp * recipe.cp * recipe.pp * recipe.dp)
        self._weights_file = Path(self.keys["output"]).name

    def start(self, folder, *, keys=None, environment=None, **checkpoints):
        """A context manager for the process. Only the ranks get `environment`."""
        folder.mkdir(exist_ok=True)
        job = self.keys | {
            "metrics": folder / "metrics.jsonl",
            "output": folder / self._weights_file,
            "checkpoints": self.keys["checkpoints"] | {"folder": folder} | checkpoints,
        }
        path = folder.with_name(f"{folder.name}.json")
        path.write_text(json.dumps(job | (keys or {}), default=str))
        variables = [f"{name}={value}" for name, value in (environment or {}).items()]
        command = ["env", *variables, find_tool("graft-run"), path]
        is_mesh = self._launch.needs_mpirun
        return child_process(
            self._launch.command(command) if is_mesh else command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            has_children=is_mesh,
        )

    def run(self, folder, **settings):
        with self.start(folder, **settings) as process:
            output, errors = process.communicate(timeout=DEADLINE_SECONDS)
        events = [json.loads(line) for line in output.splitlines()]
        return Run(folder, self._weights_file, process.returncode, events, errors)


def repeatable_metrics(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line if key not in _MEASUREMENTS} for line in lines]


def as_if_killed(run, folder, *, steps):
    """A folder with the run's checkpoints of `steps`, and metrics that go beyond them."""
    for step in steps:
        shutil.copytree(run.checkpoint(step), folder / f"checkpoint-{step}")
    shutil.copy(run.folder / "metrics.jsonl", folder)
    return folder


def saved_steps(folder):
    return sorted(int(path.name.partition("-")[2]) for path in folder.glob("checkpoint-*"))


def consolidated(checkpoint, folder):
    assert main(["checkpoint", "consolidate", str(checkpoint), "--output-dir", str(folder)]) == 0
    (path,) = folder.glob("*.safetensors")
    return load_file(path)


def assert_same_tensors(actual, expected):
    assert expected
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_same_bits(run, reference):
    assert [line["step"] for line in run.metrics()] == list(range(1, STEPS + 1))
    assert run.metrics() == reference.metrics()
    assert_same_tensors(run.weights(), reference.weights())


def assert_matches_since(start, run, reference):
    """The weights' change is counted from `start`, so that earlier steps can't hide an error."""
    for actual, expected in zip(run.metrics(), reference.metrics(), strict=True):
        for key in ("loss", "grad_norm"):
            assert abs(actual[key] / expected[key] - 1) <= TOLERANCES[key], (key, actual["step"])
        for key in ("step", "learning_rate", "tokens", "supervised_tokens"):
            assert actual[key] == expected[key]

    def change(weights):
        assert weights.keys() == start.keys()
        return torch.cat([(weights[name] - start[name]).flatten() for name in start]).double()

    actual, expected = change(run.weights()), change(reference.weights())
    assert (actual - expected).norm() / expected.norm() <= TOLERANCES["weight_change"]
