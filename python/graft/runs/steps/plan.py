"""Step 4: the program, compiled with the mesh and the settings that suit its budget."""

from dataclasses import dataclass, replace
from pathlib import Path

from graft.adapter.config import check_targets
from graft.model import quantization, weights
from graft.model.folder import CONFIG
from graft.options import Options
from graft.options.mesh import describe_ranks, ranks_of, warn_of_idle_settings
from graft.options.schedule import total_steps
from graft.output.full_model import check_all_trainable
from graft.planning.budget import check_host_memory, find_budget
from graft.planning.choice import Choice, choose
from graft.planning.mesh_search import describe_ranking
from graft.planning.probes import Prober, threads_a_rank
from graft.planning.settings import Choices, describe_settings, warn_of_idle_savings
from graft.planning.task import Task
from graft.runs.goal import Goal
from graft.runs.steps.data import Data
from graft.runs.steps.model import Model
from graft.runs.steps.options import Request
from graft.support.console import count, format_bytes, say, warn
from graft.support.files import read_json_object
from graft.toolchain.compiler import PROGRAM, Program, compile_graph
from graft.toolchain.diagnostics import report
from graft.toolchain.mpirun import Launch


@dataclass(frozen=True)
class Compiled:
    # With nothing left on auto.
    options: Options
    program: Program
    # None if there was nothing to choose, or to plan for.
    choice: Choice | None


def plan_run(request: Request, model: Model, data: Data, folder: Path) -> Compiled:
    """Writes the program into `folder`."""
    train, resume = request.train, request.resume
    earlier = resume.choices_for(request.options)
    dtype = earlier.dtype if earlier and request.is_dtype_automatic else request.options.dtype
    options = replace(request.options, **model.settings, **data.settings, dtype=dtype)
    if train and data.rows:
        resume.check_length(options, total_steps(options, data.row_count))
    for statistics in data.statistics:
        statistics.report(say)

    say(
        f"Compiling for {'a GPU' if options.device == 'cuda' else 'the CPU'}: {options.dtype}, "
        f"quantization {quantization.describe(options)}"
    )
    task = Task(data.graph, train, _stored_dtype(model, request.goal), data.statistics, earlier)
    compiled = compile_task(task, options, folder, request.goal)
    warn_of_idle_settings(compiled.options, train=train)
    if options.full_finetune:
        check_all_trainable(compiled.program)
    if request.adapter_dir is not None:
        check_targets(compiled.options, compiled.program, request.adapter_dir)
    return compiled


def _stored_dtype(model: Model, goal: Goal) -> str:
    # A program has to hold whatever the files turn out to be. A plan takes the config at its word.
    if goal is Goal.PLAN and not weights.weight_files(model.folder):
        return weights.configured_dtype(read_json_object(model.folder / CONFIG))
    return model.stored_dtype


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
