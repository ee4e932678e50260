"""Step 6: a training run's output folder, from the checks before the run to the files it gets."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, adapter_config, describe
from graft.model.fingerprint import write_fingerprint
from graft.options import Options
from graft.options.saved import SAVED_OPTIONS, saved_form
from graft.output import full_model
from graft.output.folder_lock import check_not_in_use
from graft.output.inputs import Inputs
from graft.output.job_folder import CHECKPOINT_FILES
from graft.output.publishing import Publication
from graft.output.results import (
    check_output_dir,
    holds_weights,
    old_metrics_set_aside,
    staged_results,
)
from graft.output.run_folder import check_live_files, check_room_for_run
from graft.runs import checkpoints
from graft.runs.resume import AUTO, Resume
from graft.runs.steps.data import Data
from graft.runs.steps.job import Job, Keys
from graft.support.console import say
from graft.support.files import write_json
from graft.tokens.saved_tokenizer import write_tokenizer


def checked_output_dir(options: Options) -> tuple[Path, Resume]:
    """Comes before all steps, so that a folder that cannot be used is refused at once."""
    assert options.output_dir is not None
    check_not_in_use(options.output_dir)
    resume = Resume.of(options)
    _check_folder(options, resume, options.output_dir)
    return options.output_dir, resume


@contextmanager
def open_results(given: Options, data: Data, job: Job) -> Iterator[Publication]:
    """Takes the output folder, and yields what is published at the end: all but the weights."""
    folder, resume = given.output_dir, job.resume
    assert folder is not None
    with staged_results(folder, Inputs.of(given)) as results:
        # Again, because another run may have come and gone while this one was compiled.
        _check_folder(given, resume, folder)
        with (
            nullcontext() if resume.is_in_place else old_metrics_set_aside(folder),
            resume.metrics_brought_to(folder),
        ):
            _write_all_but_weights(data, job, results.staging)
            # Checkpoints take theirs from a folder where the final weights never appear.
            checkpoints.write_attachments(results.staging, job.folder / CHECKPOINT_FILES)
            yield results


def checkpoints_that_fit(job: Job, results: Publication, job_dir: Path) -> Keys:
    """The job's keys for them. Refuses a run whose weights and checkpoints the disk cannot take."""
    elements = job.program.trainable_elements
    is_timed = check_room_for_run(
        job.options, results.staging, elements, job.untrained_bytes, job.steps
    )
    return job.checkpoint_keys(results.folder, job_dir, is_timed=is_timed)


def _check_folder(options: Options, resume: Resume, folder: Path) -> None:
    check_live_files(options, folder, Inputs.of(options), continues=resume.is_in_place)
    # A run that was killed before its first checkpoint starts again; a finished one does not.
    is_retry = resume.source == AUTO and not holds_weights(folder)
    overwrite = options.overwrite_output_dir or resume.is_in_place or is_retry
    check_output_dir(folder, overwrite=overwrite, full_finetune=options.full_finetune)


def _write_all_but_weights(data: Data, job: Job, folder: Path) -> None:
    options = job.options
    if options.full_finetune:
        full_model.write_configs(job.model_dir, folder, options.resized_vocabulary)
    else:
        say(f"Adapters: {describe(options, job.program)}")
        write_json(
            folder / ADAPTER_CONFIG,
            {**adapter_config(options, job.program), **job.selection_fields},
        )
        write_fingerprint(job.model_dir, folder)
    write_json(folder / SAVED_OPTIONS, saved_form(options))
    write_tokenizer(data.tokenizer_dir, folder, options, data.statistics[0].tokenizer_use)
