"""Compiles candidates and measures their needs. Nothing here is an estimate."""

from dataclasses import dataclass
from pathlib import Path

from graft.options import Options
from graft.options.mesh import Mesh
from graft.planning.needs import Needs
from graft.planning.task import Task
from graft.support.files import write_json
from graft.toolchain.compiler import write_program
from graft.toolchain.diagnostics import Diagnostic
from graft.toolchain.runtime import ask, describe_machine


@dataclass(frozen=True)
class Probe:
    # With nothing left on auto.
    options: Options
    program: Path
    needs: Needs
    # Shown only for the candidate that is chosen.
    diagnostics: list[Diagnostic]

    def fits(self, budget: int | None) -> bool:
        return budget is None or self.needs.peak_memory_bytes <= budget


class Prober:
    """Keeps its programs in `folder`, and compiles none twice."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.task = task
        self._folder = folder
        self._probes: dict[Options, Probe] = {}

    def __call__(self, options: Options) -> Probe:
        if options not in self._probes:
            self._probes[options] = self._compile(options)
        return self._probes[options]

    def for_task(self, task: Task) -> "Prober":
        """A side question's, whose programs last only until the next such prober's."""
        folder = self._folder / "other-task"
        folder.mkdir(exist_ok=True)
        return Prober(task, folder)

    def keep_only(self, probe: Probe, path: Path) -> Path:
        """Moves the probe's program to `path`. The others' can be large."""
        probe.program.replace(path)
        for other in self._probes.values():
            other.program.unlink(missing_ok=True)
        return path

    def _compile(self, options: Options) -> Probe:
        task = self.task
        program = self._folder / f"candidate-{len(self._probes)}.json"
        diagnostics = write_program(
            task.graph.path, options, program, train=task.train, stored_dtype=task.stored_dtype
        )
        request = self._folder / "plan-request.json"
        write_json(
            request,
            {
                "program": program,
                "device": options.device,
                "threads": threads_a_rank(options),
                "rows": task.rows,
                "row_tokens": task.mean_row(options),
                "saves_checkpoints": options.save_steps is not None,
                "parallel_save": options.parallel_save,
            },
        )
        return Probe(options, program, Needs.of(ask("--plan", request)), diagnostics)


def threads_a_rank(options: Options) -> int:
    """As the runtime will decide. Other machines are taken to be like this one, with one rank."""
    sharing = 1 if options.hostfile else Mesh.of(options).ranks
    if options.threads:
        return options.threads
    machine = describe_machine("cpu")
    return int(min(max(machine["cores"] // sharing, 1), machine["threads"]))
