"""The Python interface, on which the command line is built. docs/guide/python.md shows it in use.

Keyword arguments are the command's options, and win over those of the run file `run`. Bad input
raises `InputError` and a failed run `GraftError`, with the command line's messages.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graft.errors import InputError
from graft.options import Options, resolve_options
from graft.options.table import flag_of
from graft.reports.metrics import Step as Step
from graft.workflows import (
    converting,
    evaluation,
    exporting,
    passes,
    planning,
    tokenizing,
    training,
)
from graft.workflows.converting import Merged as Merged
from graft.workflows.converting import Quantized as Quantized
from graft.workflows.evaluation import Evaluation as Evaluation
from graft.workflows.planning import Plan as Plan
from graft.workflows.tokenizing import Rows as Rows
from graft.workflows.training import Training as Training

if TYPE_CHECKING:
    from torch.nn import Module

Name = str | os.PathLike[str]
# None leaves an option as it is.
Setting = Name | bool | int | float | Sequence[Name] | Mapping[str, int | float | str] | None
# A YAML or JSON run file. The command line passes options that it has resolved already.
Run = Name | Options | None


def train(
    run: Run = None, /, *, on_step: Callable[[Step], object] | None = None, **options: Setting
) -> Training:
    """Fine-tunes `model` on `data`, and fills `output_dir`.

    `on_step` is called for each step, in order; training does not wait for it. If it raises, the
    run ends and the exception goes on to the caller.
    """
    return training.train(_options("train", run, options), on_step)


def plan(run: Run = None, /, **options: Setting) -> Plan:
    """The memory and the work that `train` would need. It reads no weights, and needs no GPU."""
    return planning.plan(_options("plan", run, options))


def evaluate(run: Run = None, /, **options: Setting) -> Evaluation:
    """The loss of `model`, with `adapter` if there is one, on `data`."""
    return evaluation.evaluate(_options("eval", run, options))


def merge(run: Run = None, /, **options: Setting) -> Merged:
    """Writes `model` with `adapter` merged in to `output_dir`, as a plain Transformers model."""
    return converting.merge(_options("merge", run, options))


def quantize(run: Run = None, /, **options: Setting) -> Quantized:
    """Writes `model` to `output_dir`, with its weights in the format `quant`."""
    return converting.quantize(_options("quantize", run, options))


def tokenize(run: Run = None, /, **options: Setting) -> Rows:
    """The rows of `data`, as `model` will see them. A later `train` finds them in the cache."""
    return tokenizing.tokenize(_options("data", run, options))


def export(
    model: "Name | Options | Module", example_inputs: object = None, **options: Setting
) -> str:
    """The graph of a model, with its loss, as MLIR.

    A PyTorch module takes `example_inputs`: a tensor, a tuple of them, or a dict by name.
    """
    if not isinstance(model, str | os.PathLike | Options):
        from graft.frontend.network import export_network

        if options:
            raise InputError(f"a module takes no options, such as {next(iter(options))}")
        return export_network(model, example_inputs)
    if example_inputs is not None:
        raise InputError("example_inputs are for a PyTorch module, not for a model's name")
    if isinstance(model, Options):
        return exporting.export(_options("export", model, options))
    return exporting.export(_options("export", None, {"model": model, **options}))


def run_passes(ir: str, *flags: str) -> str:
    """`ir` after `graft-opt` with these flags, such as `--graft-lora=r=8`."""
    return passes.run_passes(ir, flags)


def compile_program(run: Run = None, /, **options: Setting) -> str:
    """The program that `train` would run, as the JSON that `graft-run` reads."""
    return training.compile_program(_options("compile", run, options))


def compile_job(run: Run = None, /, **options: Setting) -> Path:
    """Does all of `train` but start the ranks. Returns the job's file, in `job_dir`."""
    resolved = _options("compile", run, options)
    if resolved.job_dir is None:
        raise InputError("a job needs --job-dir")
    return training.compile_job(resolved, resolved.job_dir)


def _options(command: str, run: Run, settings: Mapping[str, Setting]) -> Options:
    if isinstance(run, Options):
        if settings:
            raise TypeError("resolved options take no further settings")
        return run
    pairs = [(flag_of(name), _plain(it)) for name, it in settings.items() if it is not None]
    return resolve_options(command, pairs, None if run is None else Path(run))


def _plain(value: object) -> object:
    """The value as a run file would hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value
