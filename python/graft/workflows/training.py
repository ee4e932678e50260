"""Training: the job, its checkpoints and its output folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, ADAPTER_WEIGHTS, adapter_config, describe
from graft.errors import InputError
from graft.model import weights
from graft.model.fingerprint import write_fingerprint
from graft.options import Options
from graft.options.saved import SAVED_OPTIONS, saved_form
from graft.output import full_model
from graft.output.folder_lock import check_not_in_use
from graft.output.inputs import Inputs
from graft.output.job_folder import CHECKPOINT_FILES, STOP_FILE, staged_job
from graft.output.ownership import Ownership
from graft.output.publishing import Publication
from graft.output.results import (
    METRICS,
    TRACE,
    check_no_weights,
    check_output_dir,
    holds_weights,
    old_metrics_set_aside,
    staged_results,
)
from graft.output.run_folder import check_live_files, check_room_for_run, remove_timed_checkpoints
from graft.reports.files import write_reports
from graft.reports.metrics import Step
from graft.reports.progress import report_progress
from graft.reports.tensorboard_log import check_tensorboard, tensorboard_log
from graft.runs import checkpoints, kept_embeddings
from graft.runs.build import Build, launch_of, open_build
from graft.runs.resume import AUTO, Resume, fixed_settings
from graft.runs.steps.job import total_steps
from graft.runs.steps.plan import Goal
from graft.support.console import say
from graft.support.files import files_under, read_text, write_json
from graft.support.stopping import stop_on_signal
from graft.tokens.saved_tokenizer import write_tokenizer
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
    output_dir, resume = _checked_output_dir(options)
    # The latest event of each kind.
    events: dict[str, runtime.Event] = {}
    with (
        open_build(options, Goal.RUN, train=True, resume=resume) as build,
        # Around the results, so that a signal after the last step lets them be published.
        stop_on_signal(build.folder / STOP_FILE, lambda: "start" in events) as stop,
        _results(options, resume) as results,
    ):
        staging = results.staging
        _write_files(build, build.folder, staging)
        results.check(_weights_name(options))
        job = _training_job(build, output_dir=output_dir, weights_dir=staging)
        settings = _checkpoint_settings(build, resume, results, build.folder)
        job["checkpoints"] = settings | {"keep_timed": True}
        with tensorboard_log(output_dir) as log:
            listeners: list[OnStep] = [log] if options.report_to == "tensorboard" else []
            listeners += [on_step] if on_step else []
            _run(job, build, listeners, events)
        if stopped := events.get("stopped"):
            say(
                f"Stopped after step {stopped['step']}, which is saved in {stopped['path']}. "
                "To go on, run the same command with --resume-from-checkpoint auto"
            )
            # It counts as interrupted, so nothing is published.
            raise KeyboardInterrupt(stop.signal_number)
        write_reports(build.options, build.data, output_dir, staging)
        results.afterwards.append(lambda: remove_timed_checkpoints(output_dir))
    if options.profile:
        say(f"Open {output_dir / TRACE} in Perfetto to see the first steps")
    elif not resume.is_in_place and Ownership(output_dir).owns(TRACE):
        # It would pass for this run's.
        (output_dir / TRACE).unlink()
    last = events.get("step")
    steps = total_steps(build.options, build.data_rows)
    return Training(output_dir, steps, Step.of(last) if last else None)


def compile_program(options: Options) -> str:
    with open_build(options, Goal.PROGRAM, train=True) as build:
        return read_text(build.program.path)


def compile_job(options: Options, job_dir: Path) -> Path:
    """Does all of `train` but start the ranks. Returns the job's file."""
    output_dir, resume = _checked_output_dir(options)
    if not resume.is_in_place:
        check_no_weights(output_dir)
    # A job can be started again, and would then delete its own progress.
    if _deletes_checkpoints(options, resume) and checkpoints.newest_first(output_dir):
        raise InputError(f"{output_dir} holds checkpoints; delete them, or resume from one")
    with (
        open_build(options, Goal.JOB, train=True, resume=resume) as build,
        _results(options, resume) as results,
    ):
        _write_files(build, build.folder, results.staging)
        results.pending.append(_weights_name(options))
        results.check()
        job = _training_job(build, output_dir=output_dir, weights_dir=output_dir)
        settings = _checkpoint_settings(build, resume, results, job_dir)
        job["checkpoints"] = settings | {"overwrite": False}
        with staged_job(job, build.folder, job_dir, Inputs.of(options)) as job_files:
            shutil.move(build.folder / CHECKPOINT_FILES, job_files.staging)
        if holds_weights(output_dir):
            # The configs there describe those weights, which the job may never replace.
            for name in files_under(results.staging):
                (results.staging / name).unlink()
    return job_dir.absolute() / runtime.JOB_FILE


def _checked_output_dir(options: Options) -> tuple[Path, Resume]:
    assert options.output_dir is not None
    check_not_in_use(options.output_dir)
    resume = Resume.of(options)
    _check_results(options, resume, options.output_dir)
    return options.output_dir, resume


def _check_results(options: Options, resume: Resume, folder: Path) -> None:
    check_live_files(options, folder, Inputs.of(options), continues=resume.is_in_place)
    # A run that was killed before its first checkpoint starts again; a finished one does not.
    is_retry = resume.source == AUTO and not holds_weights(folder)
    overwrite = options.overwrite_output_dir or resume.is_in_place or is_retry
    check_output_dir(folder, overwrite=overwrite, full_finetune=options.full_finetune)


def _deletes_checkpoints(options: Options, resume: Resume) -> bool:
    """A run that continues itself keeps its checkpoints, whatever the command line says."""
    return options.overwrite_output_dir and not (resume.is_in_place or resume.source == AUTO)


@contextmanager
def _results(options: Options, resume: Resume) -> Iterator[Publication]:
    """Takes the output folder, and yields what is published at the end."""
    folder = options.output_dir
    assert folder is not None
    with staged_results(folder, Inputs.of(options)) as results:
        # Again, because another run may have come and gone while this one was compiled.
        _check_results(options, resume, folder)
        with (
            nullcontext() if resume.is_in_place else old_metrics_set_aside(folder),
            resume.metrics_brought_to(folder),
        ):
            yield results


def _write_files(build: Build, job_dir: Path, staging: Path) -> None:
    """Checkpoints take theirs from a folder of its own, where the final weights never appear."""
    _write_all_but_weights(build, staging)
    checkpoints.write_attachments(staging, job_dir / CHECKPOINT_FILES)


def _checkpoint_settings(
    build: Build, resume: Resume, results: Publication, job_dir: Path
) -> dict[str, object]:
    """Refuses a run whose weights and checkpoints the disk cannot take."""
    options = build.options
    steps = total_steps(options, build.data_rows)
    is_timed = check_room_for_run(options, results.staging, build.program.trainable_elements, steps)
    embedding = kept_embeddings.checkpoint_setting(
        build.program, build.job["model"], build.job["adapter"]
    )
    settings = {
        "folder": results.folder.absolute(),
        "save_steps": options.save_steps or 0,
        "save_seconds": 60 * options.save_minutes if is_timed else 0,
        "save_total_limit": options.save_total_limit or 0,
        "parallel": options.parallel_save,
        "files": job_dir.absolute() / CHECKPOINT_FILES,
        "resume": resume.source,
        "overwrite": _deletes_checkpoints(options, resume),
        "stop_file": job_dir.absolute() / STOP_FILE,
        "settings": fixed_settings(options, build.model_dir) | embedding,
    }
    return {key: value for key, value in settings.items() if value is not None}


def _weights_name(options: Options) -> str:
    return weights.MODEL_WEIGHTS if options.full_finetune else ADAPTER_WEIGHTS


def _write_all_but_weights(build: Build, folder: Path) -> None:
    options = build.options
    if options.full_finetune:
        full_model.write_configs(build.model_dir, folder, options.resized_vocabulary)
    else:
        say(f"Adapters: {describe(options, build.program)}")
        write_json(folder / ADAPTER_CONFIG, adapter_config(options, build.program))
        write_fingerprint(build.model_dir, folder)
    write_json(folder / SAVED_OPTIONS, saved_form(options))
    write_tokenizer(build.tokenizer_dir, folder, options, build.data[0].tokenizer_use)


def _training_job(build: Build, *, output_dir: Path, weights_dir: Path) -> dict[str, object]:
    options = build.options
    return build.job | {
        "metrics": output_dir / METRICS,
        "profile": output_dir / TRACE if options.profile else None,
        "output": weights_dir / _weights_name(options),
        "max_steps": total_steps(options, build.data_rows),
        "eval_steps": options.eval_steps,
        "learning_rate": options.learning_rate,
        "lr_scheduler_type": options.lr_scheduler_type,
        "warmup_steps": options.warmup_steps,
        "shuffle": options.shuffle,
        "seed": options.seed,
    }


def _run(
    job: dict[str, object], build: Build, listeners: list[OnStep], latest: dict[str, runtime.Event]
) -> None:
    launch = launch_of(build.options)
    with report_progress(training=True, ranks=launch.ranks) as reporter:

        def on_event(event: runtime.Event) -> None:
            latest[event["event"]] = event
            reporter(event)
            if event["event"] == "step":
                for listener in listeners:
                    listener(Step.of(event))

        runtime.run_job(job, build.folder, on_event, launch)
