"""Step 1: all that is settled, and checked, before the model is downloaded or exported."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from graft.adapter.config import adapter_settings
from graft.data import DataSource
from graft.data.prepare import check_first_rows
from graft.data.templates import template_text
from graft.options import Options, Settings
from graft.runs.goal import Goal
from graft.runs.hardware import hardware_settings, launch_of
from graft.runs.inheritance import inherited_settings
from graft.runs.origin import gathered_adapter
from graft.runs.resume import Resume


@dataclass(frozen=True)
class Request:
    # As the user gave them.
    given: Options
    # With what the machine, the adapter and earlier runs decide.
    options: Options
    goal: Goal
    train: bool
    resume: Resume
    # The adapter to start from or to evaluate. If a checkpoint was named, it is gathered here.
    adapter_dir: Path | None
    # The rows to train on come first.
    sources: tuple[DataSource, ...]
    is_dtype_automatic: bool

    @property
    def runs_elsewhere(self) -> bool:
        """Whether this command starts ranks on other machines."""
        return self.goal is Goal.RUN and self.options.hostfile is not None

    @property
    def needs_weights(self) -> bool:
        return self.goal in (Goal.RUN, Goal.JOB)

    @property
    def needs_tokenizer(self) -> bool:
        return bool(self.sources or self.options.chat_template or self.options.add_special_tokens)


@contextmanager
def open_request(given: Options, goal: Goal, *, train: bool, resume: Resume) -> Iterator[Request]:
    inherited = inherited_settings(given, "train" if train else "eval", resume.checkpoint)
    dtype = inherited.get("dtype", given.dtype)
    with gathered_adapter(given) as gathered:
        if goal is Goal.RUN:
            launch_of(given).check()
        hardware = hardware_settings(given, runs_here=goal is Goal.RUN and given.hostfile is None)
        name = "init_adapter" if train else "adapter"
        adapter_dir = gathered.get(name, getattr(given, name))
        # Each source respects what was given. Among them, later ones win.
        settings = {
            **inherited,
            **gathered,
            **hardware,
            **({} if dtype == "auto" else {"dtype": dtype}),
            **resume.settings(given),
            **(adapter_settings(given, adapter_dir) if adapter_dir else {}),
        }
        options = replace(given, **settings)
        resume.check(options)
        sources = _data_sources(options, train=train)
        # Last, since it may be a download.
        options = replace(options, **template_settings(options))
        yield Request(given, options, goal, train, resume, adapter_dir, sources, dtype == "auto")


def template_settings(options: Options) -> Settings:
    """The template itself in place of its name, which is how a run saves it."""
    name = options.chat_template
    return {} if name is None else {"chat_template": template_text(name)}


def _data_sources(options: Options, *, train: bool) -> tuple[DataSource, ...]:
    wanted = [(options.data, options.dataset_train_split if train else options.dataset_test_split)]
    wanted += [(options.eval_data, options.dataset_test_split)] if train else []
    sources = [DataSource.from_options(names, options, split=it) for names, it in wanted if names]
    for source in sources:
        check_first_rows(source)
    return tuple(sources)
