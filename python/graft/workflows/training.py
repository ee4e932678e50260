"""Training, and compiling its program or its job for a later start."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from graft.errors import InputError
from graft.options import Options
from graft.output.inputs import Inputs
from graft.output.job_folder import CHECKPOINT_FILES, STOP_FILE, staged_job
from graft.output.ownership import TRACE, Ownership
from graft.output.results import check_no_weights, holds_weights
from graft.output.run_folder import remove_timed_checkpoints
from graft.reports.files import write_reports
from graft.reports.metrics import Step
from graft.reports.progress import report_progress
from graft.reports.tensorboard_log import check_tensorboard, tensorboard_log
from graft.runs import checkpoints
from graft.runs.build import open_build
from graft.runs.goal import Goal
from graft.runs.hardware import launch_of
from graft.runs.steps.job import Job, Keys
from graft.runs.steps.results import checked_output_dir, checkpoints_that_fit, open_results
from graft.support.console import say
from graft.support.files import files_under, read_text
from graft.support.stopping import stop_on_signal
from graft.toolchain import runtime

OnStep = Callable[[Step], object]


@dataclass(frozen=True)
class Training:
    output_dir: Path
    # With those before a resume.
    steps: int
    # None if the run resumed after its last step, and so took none.
    last_step: Step | None


def train(options: Options, on_step: OnStep | None = None) -> Training:
    if options.report_to == "tensorboard":
        check_tensorboard()
    output_dir, resume = checked_output_dir(options)
    # The latest event of each kind.
    events: dict[str, runtime.Event] = {}
    with (
        open_build(options, Goal.RUN, train=True, resume=resume) as build,
        # Around the results, so that a signal after the last step lets them be published.
        stop_on_signal(build.job.folder / STOP_FILE, lambda: "start" in events) as stop,
        open_results(options, build.data, build.job) as results,
    ):
        job, staging = build.job, results.staging
        results.check(job.weights_name)
        saving = checkpoints_that_fit(job, results, job.folder) | {"keep_timed": True}
        keys = job.training_keys(output_dir, weights_dir=staging, checkpoints=saving)
        with tensorboard_log(output_dir) as log:
            listeners: list[OnStep] = [log] if options.report_to == "tensorboard" else []
            listeners += [on_step] if on_step else []
            _run(job, keys, listeners, events)
        if stopped := events.get("stopped"):
            say(
                f"Stopped after step {stopped['step']}, which is saved in {stopped['path']}. "
                "To go on, run the same command with --resume-from-checkpoint auto"
            )
            # It counts as interrupted, so nothing is published.
            raise KeyboardInterrupt(stop.signal_number)
        write_reports(
            job.options, build.data.statistics, output_dir, staging, build.data.graph.towers
        )
        results.afterwards.append(lambda: remove_timed_checkpoints(output_dir))
    if options.profile:
        say(f"Open {output_dir / TRACE} in Perfetto to see the first steps")
    elif not resume.is_in_place and Ownership(output_dir).owns(TRACE):
        # It would pass for this run's.
        (output_dir / TRACE).unlink()
    last = events.get("step")
    return Training(output_dir, job.steps, Step.of(last) if last else None)


def compile_program(options: Options) -> str:
    with open_build(options, Goal.PROGRAM, train=True) as build:
        return read_text(build.job.program.path)


def compile_job(options: Options, job_dir: Path) -> Path:
    """Does all of `train` but start the ranks. Returns the job's file."""
    output_dir, resume = checked_output_dir(options)
    if not resume.is_in_place:
        check_no_weights(output_dir)
    # A job can be started again, and would then delete its own progress.
    if resume.deletes_checkpoints(options) and checkpoints.newest_first(output_dir):
        raise InputError(f"{output_dir} holds checkpoints; delete them, or resume from one")
    with (
        open_build(options, Goal.JOB, train=True, resume=resume) as build,
        open_results(options, build.data, build.job) as results,
    ):
        job = build.job
        results.pending.append(job.weights_name)
        results.check()
        saving = checkpoints_that_fit(job, results, job_dir) | {"overwrite": False}
        keys = job.training_keys(output_dir, weights_dir=output_dir, checkpoints=saving)
        with staged_job(keys, job.folder, job_dir, Inputs.of(options)) as job_files:
            shutil.move(job.folder / CHECKPOINT_FILES, job_files.staging)
        if holds_weights(output_dir):
            # The configs there describe those weights, which the job may never replace.
            for name in files_under(results.staging):
                (results.staging / name).unlink()
    return job_dir.absolute() / runtime.JOB_FILE


def _run(job: Job, keys: Keys, listeners: list[OnStep], latest: dict[str, runtime.Event]) -> None:
    launch = launch_of(job.options)
    with report_progress(training=True, ranks=launch.ranks) as reporter:

        def on_event(event: runtime.Event) -> None:
            latest[event["event"]] = event
            reporter(event)
            if event["event"] == "step":
                for listener in listeners:
                    listener(Step.of(event))

        runtime.run_job(keys, job.folder, on_event, launch)
