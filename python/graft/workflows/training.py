"""Training: the job, its checkpoints and its output folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graft import adapter, checkpoints, full_model, runtime, weights
from graft.batches import total_steps
from graft.console import say
from graft.errors import InputError
from graft.files import files_under, read_text, write_json
from graft.folder_lock import check_not_in_use, exclusive_use
from graft.metrics import Step
from graft.options import Options
from graft.output import (
    METRICS,
    TRACE,
    check_no_weights,
    check_output_dir,
    holds_weights,
    staged_results,
)
from graft.progress import Reporter, report_progress
from graft.reports.files import write_reports
from graft.reports.tensorboard_log import check_tensorboard, tensorboard_log
from graft.resume import AUTO, Resume, fixed_settings
from graft.saved_options import SAVED_OPTIONS, saved_form
from graft.saved_tokenizer import write_tokenizer
from graft.stopping import stop_on_signal
from graft.workflows.build import Build, launch_of, open_build
from graft.workflows.compiling import Goal

# Both are beside the job's file.
_STOP_FILE = "stop"
_CHECKPOINT_FILES = "files-for-checkpoints"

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
    with (
        open_build(options, Goal.RUN, train=True, resume=resume) as build,
        _results(options, resume) as staging,
    ):
        # Written first, so that a full disk shows before the training and not after it.
        _write_files(build, build.folder, staging)
        job = _training_job(build, output_dir=output_dir, weights_dir=staging)
        job["checkpoints"] = _checkpoint_settings(build, resume, output_dir, build.folder)
        with tensorboard_log(output_dir) as log:
            listeners: list[OnStep] = [log] if options.report_to == "tensorboard" else []
            reporter = _run_until_stopped(job, build, listeners + ([on_step] if on_step else []))
        write_reports(build.options, build.data, output_dir, staging)
    if options.profile:
        say(f"Open {output_dir / TRACE} in Perfetto to see the first steps")
    elif not resume.is_in_place:
        # It would pass for this run's.
        (output_dir / TRACE).unlink(missing_ok=True)
    last = reporter.latest.get("step")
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
    with open_build(options, Goal.JOB, train=True, resume=resume) as build:
        job = _training_job(build, output_dir=output_dir, weights_dir=output_dir)
        settings = _checkpoint_settings(build, resume, output_dir, job_dir)
        # A job can be started again, and would then delete its own progress.
        if settings["overwrite"] and checkpoints.newest_first(output_dir):
            raise InputError(f"{output_dir} holds checkpoints; delete them, or resume from one")
        job["checkpoints"] = settings | {"overwrite": False}
        try:
            job_dir.mkdir(parents=True, exist_ok=True)
            for key, value in job.items():
                if isinstance(value, Path) and value.parent == build.folder:
                    job[key] = shutil.copyfile(value, job_dir / value.name)
            path = runtime.write_job(job, job_dir)
            (job_dir / _STOP_FILE).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {job_dir}: {error.strerror}") from None
        with _results(options, resume) as staging:
            _write_files(build, job_dir, staging)
            if holds_weights(output_dir):
                # The configs there describe those weights, which the job may never replace.
                for name in files_under(staging):
                    (staging / name).unlink()
    return path


def _checked_output_dir(options: Options) -> tuple[Path, Resume]:
    assert options.output_dir is not None
    check_not_in_use(options.output_dir)
    resume = Resume.of(options)
    _check_results(options, resume, options.output_dir)
    return options.output_dir, resume


def _check_results(options: Options, resume: Resume, folder: Path) -> None:
    # A run that was killed before its first checkpoint starts again; a finished one does not.
    is_retry = resume.source == AUTO and not holds_weights(folder)
    overwrite = options.overwrite_output_dir or resume.is_in_place or is_retry
    check_output_dir(folder, overwrite=overwrite, full_finetune=options.full_finetune)


@contextmanager
def _results(options: Options, resume: Resume) -> Iterator[Path]:
    """Takes the output folder, and yields the place for what is published at the end."""
    folder = options.output_dir
    assert folder is not None
    with exclusive_use(folder):
        # Again, because another run may have come and gone while this one was compiled.
        _check_results(options, resume, folder)
        with (
            staged_results(folder, keep_metrics=resume.is_in_place) as staging,
            resume.metrics_brought_to(folder),
        ):
            yield staging


def _write_files(build: Build, job_dir: Path, staging: Path) -> None:
    """Checkpoints take theirs from a folder of its own, where the final weights never appear."""
    _write_all_but_weights(build, staging)
    checkpoints.write_attachments(staging, job_dir / _CHECKPOINT_FILES)


def _checkpoint_settings(
    build: Build, resume: Resume, output_dir: Path, job_dir: Path
) -> dict[str, object]:
    options = build.options
    settings = {
        "folder": output_dir.absolute(),
        "save_steps": options.save_steps or 0,
        "save_total_limit": options.save_total_limit or 0,
        "parallel": options.parallel_save,
        "files": job_dir.absolute() / _CHECKPOINT_FILES,
        "resume": resume.source,
        # A run that continues itself keeps its checkpoints, whatever the command line says.
        "overwrite": options.overwrite_output_dir
        and not (resume.is_in_place or resume.source == AUTO),
        "stop_file": job_dir.absolute() / _STOP_FILE,
        "settings": fixed_settings(options, build.model_dir),
    }
    return {key: value for key, value in settings.items() if value is not None}


def _write_all_but_weights(build: Build, folder: Path) -> None:
    options = build.options
    if options.full_finetune:
        full_model.write_configs(build.model_dir, folder)
    else:
        say(f"Adapters: {adapter.describe(options, build.program)}")
        write_json(folder / adapter.ADAPTER_CONFIG, adapter.adapter_config(options, build.program))
    write_json(folder / SAVED_OPTIONS, saved_form(options))
    write_tokenizer(build.model_dir, folder, options, build.data[0].tokenizer_use)


def _training_job(build: Build, *, output_dir: Path, weights_dir: Path) -> dict[str, object]:
    options = build.options
    name = weights.MODEL_WEIGHTS if options.full_finetune else adapter.ADAPTER_WEIGHTS
    return build.job | {
        "metrics": output_dir / METRICS,
        "profile": output_dir / TRACE if options.profile else None,
        "output": weights_dir / name,
        "max_steps": total_steps(options, build.data_rows),
        "eval_steps": options.eval_steps,
        "learning_rate": options.learning_rate,
        "lr_scheduler_type": options.lr_scheduler_type,
        "warmup_steps": options.warmup_steps,
        "shuffle": options.shuffle,
        "seed": options.seed,
    }


def _run_until_stopped(job: dict[str, object], build: Build, listeners: list[OnStep]) -> Reporter:
    """A run that stops before its end counts as interrupted, so nothing is published."""
    launch = launch_of(build.options)
    with (
        report_progress(training=True, ranks=launch.ranks) as reporter,
        stop_on_signal(build.folder / _STOP_FILE, lambda: "start" in reporter.latest) as request,
    ):

        def on_event(event: runtime.Event) -> None:
            reporter(event)
            if event["event"] == "step":
                for listener in listeners:
                    listener(Step.of(event))

        runtime.run_job(job, build.folder, on_event, launch)
    if stopped := reporter.latest.get("stopped"):
        say(
            f"Stopped after step {stopped['step']}, which is saved in {stopped['path']}. "
            "To go on, run the same command with --resume-from-checkpoint auto"
        )
        raise KeyboardInterrupt(request.signal_number)
    return reporter
