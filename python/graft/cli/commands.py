"""What each command prints."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from graft import api
from graft.cli.plan_report import plan_as_json, plan_as_text
from graft.cli.preview import show_data
from graft.options import Options
from graft.options.mesh import ranks_of
from graft.output.inputs import Inputs
from graft.output.results import write_output_file
from graft.support.console import announce, count, format_bytes
from graft.toolchain.selftest import run_selftest


def _train(options: Options) -> None:
    training = api.train(options)
    summary = f"Trained for {count(training.steps, 'step')}"
    if last := training.last_step:
        for label, loss in (("last loss", last.loss), ("held-out loss", last.eval_loss)):
            summary += "" if loss is None else f", {label} {loss:.4f}"
    result = "model" if options.full_finetune else "adapter"
    announce(f"{summary}. The {result} is in {options.output_dir}")


def _evaluate(options: Options) -> None:
    result = api.evaluate(options)
    if options.json:
        print(json.dumps(asdict(result)))
    else:
        print(f"loss: {result.loss:.6f}\nsupervised_tokens: {result.supervised_tokens}")


def _plan(options: Options) -> None:
    plan = api.plan(options)
    print(json.dumps(plan_as_json(plan)) if options.json else plan_as_text(plan))


def _merge(options: Options) -> None:
    result = api.merge(options)
    if options.json:
        announce(json.dumps(asdict(result), default=str))
        return
    base = "original base" if result.quant == "none" else f"dequantized base ({result.quant})"
    size = format_bytes(result.bytes)
    announce(f"Merged the adapter into the {base}. The model, of {size}, is in {result.output_dir}")


def _quantize(options: Options) -> None:
    result = api.quantize(options)
    if options.json:
        announce(json.dumps(asdict(result), default=str))
        return
    name, worst = max(result.weights.items(), key=lambda entry: entry[1].error)
    readers = "Graft and Transformers load" if result.loads_in_transformers else "Only Graft loads"
    announce(
        f"Quantized {count(len(result.weights), 'tensor')} to {result.bits_per_weight:.2f} bits a "
        f"weight: the model has {format_bytes(result.bytes)}, and had "
        f"{format_bytes(result.original_bytes)}\n"
        f"Weight error: {result.weight_error:.2%}, and at most {worst.error:.2%}, in {name}\n"
        f"It is in {result.output_dir}. {readers} it"
    )


def _export(options: Options) -> None:
    _write(api.export(options), options)


def _compile(options: Options) -> None:
    if options.job_dir is None:
        _write(api.compile_program(options), options)
        return
    job = api.compile_job(options)
    announce(f"The job for {count(ranks_of(options), 'rank')} of graft-run is {job}")


def _selftest(options: Options) -> None:
    run_selftest(options.device)


def _write(text: str, options: Options) -> None:
    if options.output is None or options.output == Path("-"):
        sys.stdout.write(text)
    else:
        write_output_file(options.output, text, Inputs.of(options))


HANDLERS: dict[str, Callable[[Options], None]] = {
    "train": _train,
    "eval": _evaluate,
    "plan": _plan,
    "merge": _merge,
    "quantize": _quantize,
    "data": show_data,
    "export": _export,
    "compile": _compile,
    "selftest": _selftest,
}
