"""Starts `graft-run` and follows its events. docs/reference/graft-run.md describes both."""

import json
import queue
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from graft.support.console import say
from graft.support.files import require_utf8, write_json
from graft.support.processes import child_process, failure, find_tool, run_to_end
from graft.toolchain.mpirun import Launch, first_failure, without_notices

Event = dict[str, Any]

JOB_FILE = "job.json"

_TOOL = "graft-run"
_ONE_PROCESS = Launch(ranks=1)


def describe_machine(device: str) -> dict[str, Any]:
    """Raises `InputError` if `device` is not usable."""
    result = run_to_end([find_tool(_TOOL), "--machine", device])
    if result.returncode != 0:
        cause = result.stderr.strip().replace(f"{_TOOL}: error: ", "")
        raise failure(_TOOL, result.returncode, cause)
    if warning := result.stderr.strip():
        say(warning)
    return dict(json.loads(result.stdout))


def best_dtype(machine: Mapping[str, Any] | None = None) -> str:
    """What `--dtype auto` means on a described device, by default this machine's best."""
    return "bfloat16" if (machine or describe_machine("auto"))["bfloat16"] else "float32"


def write_job(job: Mapping[str, object], folder: Path) -> Path:
    """Keys whose value is None keep the runtime's default."""
    content = {
        key: value.absolute() if isinstance(value, Path) else value
        for key, value in job.items()
        if value is not None
    }
    for value in content.values():
        for entry in value.values() if isinstance(value, dict) else (value,):
            require_utf8(str(entry))
    path = (folder / JOB_FILE).absolute()
    write_json(path, content)
    return path


def run_job(
    job: Mapping[str, object],
    folder: Path,
    on_event: Callable[[Event], None],
    launch: Launch = _ONE_PROCESS,
) -> None:
    """Runs the job to its end."""
    command: list[str | Path] = [find_tool(_TOOL), write_job(job, folder)]
    if launch.needs_mpirun:
        command = launch.command(command)
    log_path = folder / "graft-run.log"
    # A file, because a second pipe could fill up while this process waits on the first.
    with (
        log_path.open("w") as log,
        child_process(
            command, stdout=subprocess.PIPE, stderr=log, has_children=launch.needs_mpirun
        ) as process,
    ):
        assert process.stdout is not None
        for line in _read_ahead(process.stdout):
            if line.startswith("{") and line.endswith("}\n"):
                on_event(json.loads(line))
            else:  # Libraries print here too, as oneDNN does when it is asked to be verbose.
                say(line.rstrip())
        status = process.wait()

    messages = log_path.read_text(encoding="utf-8", errors="replace").strip()
    if launch.needs_mpirun:
        if status != 0:
            raise first_failure(status, messages)
        messages = without_notices(messages)
    if status != 0:
        raise failure(_TOOL, status, messages.replace(f"{_TOOL}: error: ", ""))
    if messages:
        say(messages)


def _read_ahead(lines: Iterable[str]) -> Iterator[str]:
    """Keeps the pipe empty while a console blocks, or a mesh would take that for a stalled rank."""
    waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        try:
            with suppress(ValueError):  # The run was abandoned, and the pipe closed.
                for line in lines:
                    waiting.put(line)
        finally:
            waiting.put(None)

    threading.Thread(target=read, daemon=True).start()
    return iter(waiting.get, None)
