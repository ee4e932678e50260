"""Runs `graft-opt --graft-plan-pipeline`. docs/reference/plans.md describes what it reports."""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graft.data import Statistics
from graft.model.module_matching import with_regexes_matched
from graft.options import Options
from graft.options.table import SPECS, default_of
from graft.planning.budget import Budget
from graft.planning.choice import Choice
from graft.support.console import format_bytes, say
from graft.support.processes import child_process
from graft.toolchain.compiler import (
    checked_diagnostics,
    pipeline_command,
    pipeline_settings,
)

# The planner keeps whatever it is given, and these have no value that means auto.
_CHOSEN_UNLESS_SET = (
    "tp",
    "cp",
    "pp",
    "dp",
    "ep",
    "zero",
    "gradient_checkpointing",
    "rebuild_all_inputs",
)


@dataclass(frozen=True)
class Task:
    """What is to be planned, besides the options."""

    graph: Path
    train: bool
    stored_dtype: str
    # The rows that make the steps come first. Without any, every row has the greatest length.
    data: Sequence[Statistics]
    # The options of the run that this one resumes, if it ran on the same hardware.
    earlier: Options | None = None


def choose(
    task: Task, options: Options, budget: Budget | None, program: Path, *, measure: bool
) -> Choice:
    """Writes the chosen `program`. If nothing fits, that is the fastest."""
    settings = planner_settings(task, with_regexes_matched(options, task.graph)) | {
        "max-memory": budget and budget.bytes,
        "measure": measure,
        "must-fit": False,
        "lengths": _write_lengths(task.data, program.with_name("lengths.json")),
        "program": program,
        "report": "-",
    }
    answer: dict[str, Any] = {}

    def on_event(event: dict[str, Any]) -> None:
        if event["event"] == "search":
            needed = format_bytes(event["fastest_bytes"])
            say(f"The fastest settings need {needed}, more than {budget}; searching for others")
        else:
            answer.update(event)

    step = program.with_name("step.mlirbc")
    command = pipeline_command("graft-plan-pipeline", settings, task.graph, step)
    diagnostics = checked_diagnostics(_follow(command, step.with_suffix(".log"), on_event))
    return Choice.of(answer, options, budget, diagnostics)


def planner_settings(task: Task, options: Options) -> dict[str, Any]:
    """Those of the train pipeline that the user has decided, and what the job is like."""
    settings = pipeline_settings(options, train=task.train, stored_dtype=task.stored_dtype)
    for name in _CHOSEN_UNLESS_SET:
        if name not in options.given and getattr(options, name) == default_of(name):
            settings[str(SPECS[name].pipeline)] = None
    # On another budget, a resumed run chooses again.
    if (earlier := task.earlier) and earlier.max_memory == options.max_memory:
        settings["earlier-micro-batch-tokens"] = earlier.micro_batch_tokens
        settings["earlier-dual-batch"] = bool(earlier.dual_batch)
    return settings | {
        # What these three come to depends on the mesh.
        "token-capacity": None,
        "pp-chunks": options.pp_chunks,
        "dp-shard-size": options.dp_shard_size,
        "micro-batch-tokens": options.micro_batch_tokens,
        "global-batch-size": options.global_batch_size,
        "max-length": options.max_length or None,
        "saves-checkpoints": options.save_steps is not None,
        "parallel-save": options.parallel_save,
        "device": options.device,
        "devices": options.devices,
        "threads": options.threads,
        "share-machine": options.hostfile is None,
    }


def _write_lengths(data: Sequence[Statistics], path: Path) -> Path:
    sources = [
        {
            "name": it.name,
            "counts": it.rows_by_length,
            "least_useful_length": it.least_useful_length,
        }
        for it in data
    ]
    path.write_text(json.dumps(sources), encoding="utf-8")
    return path


def _follow(
    command: Sequence[str | Path], log_path: Path, on_event: Callable[[dict[str, Any]], None]
) -> subprocess.CompletedProcess[str]:
    # A file, because a second pipe could fill up while this process waits on the first.
    with (
        log_path.open("w") as log,
        child_process(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout is not None
        for line in process.stdout:
            # Libraries print here too, as oneDNN does when it is asked to be verbose.
            if line.startswith("{") and line.endswith("}\n"):
                on_event(json.loads(line))
        status = process.wait()
    messages = log_path.read_text(encoding="utf-8", errors="replace")
    return subprocess.CompletedProcess(command, status, "", messages)
