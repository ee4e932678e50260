"""Compiles a task with the mesh and the settings that suit its budget, and says what they are."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from graft.options import Options
from graft.options.mesh import describe_ranks, ranks_of
from graft.planning.budget import check_host_memory, find_budget
from graft.planning.choice import Choice, choose
from graft.planning.mesh_search import describe_ranking
from graft.planning.probes import Prober, threads_a_rank
from graft.planning.settings import Choices, describe_settings, warn_of_idle_savings
from graft.planning.task import Task
from graft.support.console import count, format_bytes, say, warn
from graft.toolchain.compiler import PROGRAM, Program, compile_graph
from graft.toolchain.diagnostics import report
from graft.toolchain.mpirun import Launch


class Goal(Enum):
    RUN = auto()
    # All but starting the ranks, which may happen on another machine.
    JOB = auto()
    # These two need no weights.
    PROGRAM = auto()
    PLAN = auto()


@dataclass(frozen=True)
class Compiled:
    options: Options
    program: Program
    choice: Choice | None


def compile_task(task: Task, options: Options, folder: Path, goal: Goal) -> Compiled:
    warn_of_idle_savings(options, train=task.train)
    is_for_later = goal in (Goal.JOB, Goal.PROGRAM)
    is_here = not is_for_later and Launch(ranks_of(options), options.hostfile).fits_this_machine
    budget = find_budget(options, for_this_machine=is_here)
    if is_for_later and not (budget or options.devices):
        # With nothing to choose, a program for another machine needs no back end on this one.
        options = Choices(task, options).fastest.applied_to(options)
        program = compile_graph(
            task.graph.path, options, folder, train=task.train, stored_dtype=task.stored_dtype
        )
        _summarize(options)
        return Compiled(options, program, None)

    prober = Prober(task, folder)
    must_fit = goal is not Goal.PLAN or options.max_memory is not None
    choice = choose(prober, options, budget, must_fit=must_fit)
    options, needs = choice.probe.options, choice.probe.needs
    report(choice.probe.diagnostics)
    if goal is Goal.RUN and is_here:
        check_host_memory(options, needs)
    if budget and not is_here and options.device == "cpu" and options.threads is None:
        threads = count(threads_a_rank(options), "thread")
        warn(f"the plan is for {threads} a rank, and more need more memory; set --threads")
    if goal is not Goal.PLAN:
        if choice.meshes:
            say(describe_ranking(choice.meshes))
        _summarize(options)
        peak = format_bytes(needs.peak_memory_bytes)
        say(f"Planned peak memory: {peak} a rank" + (f", within {budget}" if budget else ""))
    return Compiled(options, Program.read(prober.keep_only(choice.probe, folder / PROGRAM)), choice)


def _summarize(options: Options) -> None:
    say(f"Mesh: {describe_ranks(options)}")
    say(f"Settings: {describe_settings(options)}")
