"""Runs other programs for a step. All that they print goes to its log as it comes."""

import json
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtool.shell import Argument

from gpu_check.step import CheckError

_FAILURE_LINES = 5
_FAILURE_LINE_CHARACTERS = 240
_ERROR = re.compile(r"\berror ?:|^CMake Error|undefined reference")
_LOAD_EVENT = '{"event":"load"'


def output_of(*command: Argument, cwd: Path | None = None, **variables: str) -> str:
    """Standard error is joined to the output."""
    print("$", *(f"{name}={value}" for name, value in variables.items()), quote(command))
    lines = []
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout is not None
        for line in process.stdout:
            # graft-run prints one for each of several hundred parameters.
            if not line.startswith(_LOAD_EVENT):
                print(line, end="")
                lines.append(line)
    output = "".join(lines)
    if process.returncode != 0:
        # A parallel build goes on printing after its first error.
        first = next((index for index, line in enumerate(lines) if _ERROR.search(line)), None)
        shown = output if first is None else "".join(lines[first : first + _FAILURE_LINES])
        ending = describe_exit(process.returncode)
        raise CheckError(f"{Path(command[0]).name} {ending}\n{last_lines(shown)}")
    return output


def quote(command: tuple[Argument, ...]) -> str:
    return shlex.join(map(str, command))


def describe_exit(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was ended by {signal.Signals(-status).name}"
    return f"exited with {status}"


def last_lines(output: str) -> str:
    lines = [line[:_FAILURE_LINE_CHARACTERS] for line in output.splitlines() if line.strip()]
    return "\n".join(lines[-_FAILURE_LINES:])


@dataclass(frozen=True)
class Runner:
    # Holds graft-run and graft-selftest.
    tools: Path
    device: str

    def read_machine(self) -> dict[str, Any]:
        output = output_of(self.tools / "graft-run", "--machine", self.device)
        return dict(json.loads(output.splitlines()[-1]))

    def plan_memory(self, program: Path) -> int:
        """The bytes that a run of one rank may take."""
        request = program.with_name("plan-request.json")
        request.write_text(json.dumps({"program": str(program), "device": self.device}))
        output = output_of(self.tools / "graft-run", "--plan", request)
        (rank,) = json.loads(output.splitlines()[-1])["ranks"]
        return int(sum(rank["memory"].values()))

    def run_job(self, job: Mapping[str, object], folder: Path, **variables: str) -> str:
        """Paths in `job` start from `folder`. Returns what graft-run prints besides events."""
        path = folder / "local-job.json"
        path.write_text(json.dumps({**job, "device": self.device, "metrics": "metrics.jsonl"}))
        output = output_of(self.tools / "graft-run", path, cwd=folder, **variables)
        return "\n".join(line for line in output.splitlines() if not line.startswith("{"))


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """Of the last job in `folder`, which must have stayed finite."""
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    if any(step["loss"] is None or step["grad_norm"] is None for step in steps):
        raise CheckError("a loss or a gradient is not finite")
    return steps
