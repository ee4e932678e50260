"""A model's loss on rows."""

from dataclasses import dataclass

from graft.errors import GraftError
from graft.options import Options
from graft.reports.progress import report_progress
from graft.runs.build import open_build
from graft.runs.goal import Goal
from graft.runs.hardware import launch_of
from graft.toolchain import runtime


@dataclass(frozen=True)
class Evaluation:
    # The mean over the supervised tokens.
    loss: float
    supervised_tokens: int
    peak_memory_bytes: int
    # The share of them whose label the model ranks first.
    mean_token_accuracy: float | None = None


def evaluate(options: Options) -> Evaluation:
    with open_build(options, Goal.RUN, train=False) as build:
        launch = launch_of(build.options)
        with report_progress(training=False, ranks=launch.ranks) as reporter:
            runtime.run_job(build.job.evaluation_keys(), build.job.folder, reporter, launch)
        event = reporter.latest["eval"]
        if event["loss"] is None:
            raise GraftError("the loss is not finite")
    return Evaluation(
        event["loss"],
        event["supervised_tokens"],
        event["peak_memory_bytes"],
        event.get("mean_token_accuracy"),
    )
