"""Step 4: the program, compiled with the mesh and the settings that suit its budget."""

from dataclasses import dataclass, replace
from pathlib import Path

from graft.adapter import mamba
from graft.adapter.config import check_targets
from graft.adapter.tensors import replaces_in_another_type
from graft.errors import InputError
from graft.model import quantization, weights
from graft.model.folder import CONFIG
from graft.model.parameter_matching import with_parameter_targets
from graft.options import Options
from graft.options.mesh import describe_ranks, ranks_of, warn_of_idle_settings
from graft.options.schedule import total_steps
from graft.planning.budget import check_host_memory, find_budget
from graft.planning.choice import Choice, describe_ranking
from graft.planning.planner import Task, choose
from graft.planning.refusal import explain_refusal
from graft.planning.settings import describe_settings, warn_of_idle_savings
from graft.runs.goal import Goal
from graft.runs.steps.data import Data
from graft.runs.steps.model import Model
from graft.runs.steps.options import Request
from graft.support.console import count, format_bytes, say, warn
from graft.support.files import read_json_object
from graft.tokens.trainable import tables_as_stored
from graft.toolchain.compiler import PROGRAM, Program
from graft.toolchain.diagnostics import report
from graft.toolchain.mpirun import Launch


@dataclass(frozen=True)
class Compiled:
    # With nothing left on auto.
    options: Options
    program: Program
    choice: Choice


def plan_run(request: Request, model: Model, data: Data, folder: Path) -> Compiled:
    """Writes the program into `folder`."""
    train, resume = request.train, request.resume
    earlier = resume.choices_for(request.options)
    dtype = earlier.dtype if earlier and request.is_dtype_automatic else request.options.dtype
    options = replace(request.options, **model.settings, **data.settings, dtype=dtype)
    options = replace(options, **mamba.exclusions(options, model.folder))
    options = with_parameter_targets(options, data.graph.path)
    if train and data.rows:
        resume.check_length(options, total_steps(options, data.row_count))
    for statistics in data.statistics:
        statistics.report(say)

    say(
        f"Compiling for {'a GPU' if options.device == 'cuda' else 'the CPU'}: {options.dtype}, "
        f"quantization {quantization.describe(options)}"
    )
    stored_dtype = _stored_dtype(request, model, options, data.graph.path)
    task = Task(data.graph.path, train, stored_dtype, data.statistics, earlier)
    narrowed = replace(options, **tables_as_stored(options, data.graph.path))
    compiled = compile_task(task, narrowed, folder, request.goal)
    # A resumed run is compared with them before it has a graph.
    saved = replace(compiled.options, trainable_token_indices=options.trainable_token_indices)
    compiled = replace(compiled, options=saved)
    warn_of_idle_settings(compiled.options, train=train)
    mamba.check_adapted(compiled.program.adapted_modules, model.folder)
    if request.adapter_dir is not None:
        check_targets(compiled.options, compiled.program, request.adapter_dir, data.graph.towers)
    return compiled


def _stored_dtype(request: Request, model: Model, options: Options, graph: Path) -> str:
    # A program has to hold whatever the files turn out to be. A plan takes the config at its word.
    if request.goal is Goal.PLAN and not weights.weight_files(model.folder):
        return weights.configured_dtype(read_json_object(model.folder / CONFIG))
    # Only fp32 keeps the stored type, which must not round what the adapter brings.
    if (
        options.dtype == "float32"
        and request.adapter_dir is not None
        and replaces_in_another_type(
            request.adapter_dir, model.folder, graph, options.modules_to_save
        )
    ):
        return "float32"
    return model.stored_dtype


def compile_task(task: Task, options: Options, folder: Path, goal: Goal) -> Compiled:
    warn_of_idle_savings(options, train=task.train)
    is_for_later = goal in (Goal.JOB, Goal.PROGRAM)
    is_here = not is_for_later and Launch(ranks_of(options), options.hostfile).fits_this_machine
    budget = find_budget(options, for_this_machine=is_here)
    # With nothing to choose, a program for another machine needs no back end on this one.
    choice = choose(task, options, budget, folder / PROGRAM, measure=not is_for_later)
    if budget and choice.shortfall:
        refusal = explain_refusal(choice.shortfall, budget, task.data)
        if goal is not Goal.PLAN or options.max_memory is not None:
            raise InputError(refusal)
        warn(refusal)

    report(choice.diagnostics)
    if needs := choice.needs:
        if goal is Goal.RUN and is_here:
            check_host_memory(choice.options, needs)
        if budget and not is_here and options.device == "cpu" and options.threads is None:
            threads = count(needs.threads, "thread")
            warn(f"the plan is for {threads} a rank, and more need more memory; set --threads")
    if goal is not Goal.PLAN:
        _summarize(choice)
    return Compiled(choice.options, Program.read(folder / PROGRAM), choice)


def _summarize(choice: Choice) -> None:
    if choice.meshes:
        say(describe_ranking(choice.meshes))
    say(f"Mesh: {describe_ranks(choice.options)}")
    say(f"Settings: {describe_settings(choice.options)}")
    if choice.needs:
        peak = format_bytes(choice.needs.peak_memory_bytes)
        within = f", within {choice.budget}" if choice.budget else ""
        say(f"Planned peak memory: {peak} a rank{within}")
