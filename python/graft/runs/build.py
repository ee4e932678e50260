"""Takes a run through its steps, from the options to the job."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graft.adapter.tensors import weights_file
from graft.model.non_finite import stored_weights_blamed
from graft.options import Options
from graft.planning.choice import Choice
from graft.runs.goal import Goal
from graft.runs.resume import NEW_RUN, Resume
from graft.runs.steps.data import Data, prepare_data
from graft.runs.steps.job import Job, make_job
from graft.runs.steps.model import open_model, with_adapter_fitted
from graft.runs.steps.options import open_request
from graft.runs.steps.plan import plan_run


@dataclass(frozen=True)
class Build:
    data: Data
    choice: Choice
    job: Job

    @property
    def options(self) -> Options:
        return self.job.options


@contextmanager
def open_build(
    given: Options, goal: Goal, *, train: bool, resume: Resume = NEW_RUN
) -> Iterator[Build]:
    """The job's files last as long as the block."""
    with open_request(given, goal, train=train, resume=resume) as request:
        model = open_model(
            request.options,
            request.adapter_dir,
            resume,
            needs_weights=request.needs_weights,
            needs_tokenizer=request.needs_tokenizer,
        )
        request = with_adapter_fitted(request, model)
        data = prepare_data(request, model)
        with _temporary_folder(is_shared=request.runs_elsewhere) as folder:
            plan = plan_run(request, model, data, folder)
            job = make_job(request, model, data, plan, folder)
            # Not the job's copy, whose path would mean nothing to the user.
            adapter = weights_file(request.adapter_dir) if request.adapter_dir else None
            with stored_weights_blamed(model.folder, adapter, job.passed_on):
                yield Build(data, plan.choice, job)


@contextmanager
def _temporary_folder(*, is_shared: bool) -> Iterator[Path]:
    """Other machines see the working directory, but not this one's temporary files."""
    parent, prefix = (Path.cwd(), ".graft-") if is_shared else (None, "graft-")
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        yield Path(name)
