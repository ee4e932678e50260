"""From options to a compiled program with its inputs: check, download, prepare, compile."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from graft.adapter.config import check_targets, refuse_adapter_in_model, with_adapter_settings
from graft.adapter.tensors import weights_file
from graft.data import DataSource, Statistics
from graft.data.cache import StoredRows
from graft.data.prepare import check_first_rows, prepare, with_template_date, with_template_text
from graft.model import quantization, weights
from graft.model.conversion import with_ties_as_stored
from graft.model.export_cache import graph_of
from graft.model.folder import CONFIG, check_config
from graft.model.location import model_folder
from graft.model.non_finite import stored_weights_blamed
from graft.options import Options
from graft.options.mesh import ranks_of, warn_of_idle_settings
from graft.output import full_model
from graft.planning.choice import Choice
from graft.planning.task import Task
from graft.runs.hardware import with_hardware_settled
from graft.runs.inheritance import with_run_settings
from graft.runs.origin import check_base, with_adapter_gathered
from graft.runs.resume import Resume
from graft.runs.steps.job import total_steps
from graft.runs.steps.plan import Goal, compile_task
from graft.support.console import say
from graft.support.files import cache_dir, read_json_object
from graft.tokens.added import run_tokens, with_vocabulary
from graft.tokens.tokenizer_size import warn_of_surplus_tokens
from graft.tokens.trainable import with_trainable_tokens
from graft.toolchain.compiler import Program
from graft.toolchain.mpirun import Launch

_NEW_RUN = Resume()


@dataclass(frozen=True)
class Build:
    """A compiled program with its inputs, in a temporary folder."""

    # With nothing left on auto or to an adapter's config.
    options: Options
    folder: Path
    program: Program
    model_dir: Path
    # The model's own, unless the run has more tokens.
    tokenizer_dir: Path
    # The job's keys that training and evaluation share.
    job: dict[str, object]
    # The rows to train on come first.
    data: list[Statistics]
    # None if there was nothing to choose, or to plan for.
    choice: Choice | None

    @property
    def data_rows(self) -> int:
        return self.data[0].rows if self.data else 0


def launch_of(options: Options) -> Launch:
    return Launch(ranks_of(options), options.hostfile)


@contextmanager
def open_build(
    options: Options, goal: Goal, *, train: bool, resume: Resume = _NEW_RUN
) -> Iterator[Build]:
    options = with_run_settings(options, "train" if train else "eval", resume.checkpoint)
    with (
        with_adapter_gathered(options) as gathered,
        _open_build(gathered, goal, train=train, resume=resume) as build,
    ):
        job, adapter_weights = dict(build.job), build.job["adapter"]
        assert isinstance(adapter_weights, Path | None)
        # A job, or another machine, finds only what is in the build's folder.
        if adapter_weights and adapter_weights.parent != (options.adapter or options.init_adapter):
            job["adapter"] = Path(shutil.copy(adapter_weights, build.folder))
        as_given = replace(
            build.options, adapter=options.adapter, init_adapter=options.init_adapter
        )
        with stored_weights_blamed(build.model_dir, adapter_weights):
            yield replace(build, options=as_given, job=job)


@contextmanager
def _open_build(options: Options, goal: Goal, *, train: bool, resume: Resume) -> Iterator[Build]:
    will_launch, needs_weights = goal is Goal.RUN, goal in (Goal.RUN, Goal.JOB)
    is_dtype_automatic = options.dtype == "auto"
    # What is quick to check comes before the download and the export.
    if will_launch:
        launch_of(options).check()
    options = with_hardware_settled(options, runs_here=will_launch and options.hostfile is None)
    options = resume.with_earlier_mesh(options)
    adapter_dir = options.init_adapter if train else options.adapter
    if adapter_dir is not None:
        options = with_adapter_settings(options, adapter_dir)
    options = resume.with_earlier_labels(resume.with_earlier_defaults(options))
    options = resume.with_earlier_tokens(options)
    resume.check(options)
    sources = _data_sources(options, train=train)
    options = with_template_text(options)
    needs_tokenizer = bool(sources or options.chat_template or options.add_special_tokens)
    model_dir = model_folder(options, weights=needs_weights, tokenizer=needs_tokenizer)
    check_config(model_dir)
    refuse_adapter_in_model(options, model_dir)
    options = quantization.with_model_quantization(options, model_dir)
    resume.check_quantization(options)
    if needs_weights:
        weights.require_weights(model_dir)
        if adapter_dir is not None:
            check_base(options, adapter_dir, model_dir)
    model_dir = with_ties_as_stored(model_dir, options.trust_remote_code)
    stored_dtype = weights.stored_dtype(weights.weight_files(model_dir))
    # A program has to hold whatever the files turn out to be. A plan takes the config at its word.
    if goal is Goal.PLAN and not weights.weight_files(model_dir):
        stored_dtype = weights.configured_dtype(read_json_object(model_dir / CONFIG))

    options = with_template_date(options, model_dir)
    tokens = run_tokens(options, model_dir, adds_markers=train and resume.saved is None)
    options = with_vocabulary(options, tokens, graph_of(model_dir, options.trust_remote_code))
    prepared = prepare(model_dir, sources, options, tokens.tokenizer_dir)
    if train:
        warn_of_surplus_tokens(tokens.ids, prepared.graph.limits.vocabulary)
        options = with_trainable_tokens(options, tokens, prepared)
    is_shared = will_launch and options.hostfile is not None
    with _temporary_folder(is_shared=is_shared) as folder:
        rows_files = _rows_files(prepared.rows, folder, train=train, is_shared=is_shared)
        data = [stored.statistics for stored in prepared.rows]
        if train and data:
            resume.check_length(options, total_steps(options, data[0].rows))
        earlier = resume.choices_for(options)
        if earlier and is_dtype_automatic:
            options = replace(options, dtype=earlier.dtype)
        for statistics in data:
            statistics.report(say)

        say(
            f"Compiling for {'a GPU' if options.device == 'cuda' else 'the CPU'}: {options.dtype}, "
            f"quantization {quantization.describe(options)}"
        )
        task = Task(prepared.graph, train, stored_dtype, data, earlier)
        compiled = compile_task(task, options, folder, goal)
        options, program = compiled.options, compiled.program
        warn_of_idle_settings(options, train=train)
        if options.full_finetune:
            full_model.check_all_trainable(program)
        if adapter_dir is not None:
            check_targets(options, program, adapter_dir)

        job: dict[str, object] = {
            "program": program.path,
            "model": model_dir,
            "adapter": weights_file(adapter_dir) if adapter_dir else None,
            "global_batch_size": options.global_batch_size,
            "device": options.device,
            "threads": options.threads,
            "timeout_seconds": options.timeout if ranks_of(options) > 1 else None,
            "overlap": options.overlap if options.pp > 1 else None,
            "cuda_graphs": options.cuda_graphs if options.device == "cuda" else None,
            "offload_folder": cache_dir() if options.offload != "none" else None,
            **rows_files,
        }
        yield Build(
            options, folder, program, model_dir, tokens.tokenizer_dir, job, data, compiled.choice
        )


@contextmanager
def _temporary_folder(*, is_shared: bool) -> Iterator[Path]:
    """Other machines see the working directory, but not this one's temporary files."""
    parent, prefix = (Path.cwd(), ".graft-") if is_shared else (None, "graft-")
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        yield Path(name)


def _data_sources(options: Options, *, train: bool) -> list[DataSource]:
    """The rows to train on come first."""
    wanted = [(options.data, options.dataset_train_split if train else options.dataset_test_split)]
    wanted += [(options.eval_data, options.dataset_test_split)] if train else []
    sources = [DataSource.from_options(names, options, split=it) for names, it in wanted if names]
    for source in sources:
        check_first_rows(source)
    return sources


def _rows_files(
    rows: list[StoredRows], folder: Path, *, train: bool, is_shared: bool
) -> dict[str, Path]:
    """The job's keys for its rows. Other machines may not see this one's cache."""
    files = {}
    keys = ("train_rows", "eval_rows") if train else ("eval_rows",)
    for key, stored in zip(keys, rows, strict=False):
        files[key] = folder / f"{key}.safetensors"
        if is_shared:
            shutil.copyfile(stored.path, files[key])
        else:
            files[key].symlink_to(stored.path)
    return files
