"""Writing a model again: merged with an adapter, or quantized."""

import json
import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from graft.adapter.config import adapter_settings, check_targets
from graft.adapter.merging import Plan, plan_tensors
from graft.adapter.tensors import weights_file
from graft.adapter.towers import is_only_for_towers, plan_tower_tensors, tower_keys
from graft.errors import InputError
from graft.model import quantization
from graft.model.config import set_dtype, set_vocabulary, untie
from graft.model.fingerprint import write_fingerprint
from graft.model.folder import CONFIG, QUANTIZATION_CONFIG, has_given_graph
from graft.model.parameter_matching import with_parameter_targets
from graft.options import Options
from graft.output.model_folder import check_model_output, staged_model
from graft.runs.inheritance import inherited_settings
from graft.runs.origin import fitted_adapter, gathered_adapter
from graft.runs.steps.model import Model, open_model
from graft.support.activity import activity
from graft.support.files import read_json_object
from graft.support.processes import child_process, failure, find_tool
from graft.tokens.added import stored_tokens, vocabulary_settings
from graft.tokens.saved_tokenizer import adopt_tokenizer
from graft.tokens.trainable import tables_as_stored
from graft.toolchain.compiler import Program, compile_graph
from graft.toolchain.runtime import Event, write_job

_TOOL = "graft-convert"
# The program is never run, so any capacity does.
_TOKEN_CAPACITY = 32


@dataclass(frozen=True)
class Merged:
    output_dir: Path
    # Of all tensors.
    bytes: int
    # The quantization of the base that the adapter was merged into.
    quant: str


@dataclass(frozen=True)
class QuantizedWeight:
    format: str
    bytes: int
    # The norm of what quantization changed, over the weight's own.
    error: float


@dataclass(frozen=True)
class Quantized:
    output_dir: Path
    # Of all tensors, also those that stay as they are.
    bytes: int
    original_bytes: int
    # Both are over all quantized weights together. The bits include the scales.
    bits_per_weight: float
    weight_error: float
    # Whether the files are in the form of bitsandbytes, which Transformers loads.
    loads_in_transformers: bool
    weights: dict[str, QuantizedWeight]


@dataclass(frozen=True)
class _Source:
    """A model, and a program that says what training makes of its tensors."""

    options: Options
    model: Model
    program: Program
    plan: Plan


def merge(options: Options) -> Merged:
    output_dir = check_model_output(options)
    options = replace(options, **inherited_settings(options, "merge"))
    with (
        gathered_adapter(options) as gathered,
        _open_source(replace(options, **gathered)) as source,
    ):
        adapter_dir = source.options.adapter
        assert adapter_dir is not None
        towers = source.model.graph.towers
        check_targets(source.options, source.program, adapter_dir, towers)
        passed_on = tower_keys(adapter_dir, towers)
        unused = plan_tower_tensors(
            source.options, source.model.folder, passed_on, source.model.tower_keys
        )
        with staged_model(options, source.model.folder, _merged_config(source)) as staging:
            adopt_tokenizer(adapter_dir, source.model.folder, staging)
            settings = {
                "adapter": weights_file(adapter_dir),
                "passed_on": passed_on,
                "unused": [asdict(tensor) for tensor in unused],
                "dtype": None if options.dtype == "auto" else options.dtype,
            }
            events = _convert(source, staging, "Merging", settings)
    return Merged(output_dir, _total(events, "bytes"), quantization.describe(source.options))


def quantize(options: Options) -> Quantized:
    output_dir = check_model_output(options)
    if not quantization.is_quantized(options):
        raise InputError("--quant none leaves nothing to quantize")
    with _open_source(options, may_be_quantized=False) as source:
        own = _quantization_config(source)
        is_of_transformers = not has_given_graph(source.model.folder)
        config = read_json_object(source.model.folder / CONFIG) | {QUANTIZATION_CONFIG: own}
        with staged_model(options, source.model.folder, config) as staging:
            write_fingerprint(source.model.folder, staging)
            events = _convert(source, staging, "Quantizing", {"keep_packed": True})
    packed = [event for event in events if "format" in event]
    return Quantized(
        output_dir,
        bytes=_total(events, "bytes"),
        original_bytes=_total(events, "original_bytes"),
        bits_per_weight=8 * _total(packed, "bytes") / _total(packed, "elements"),
        weight_error=_relative_error(packed),
        loads_in_transformers=own["quant_method"] == "bitsandbytes" and is_of_transformers,
        weights={
            event["name"]: QuantizedWeight(
                event["format"], event["bytes"], _relative_error([event])
            )
            for event in packed
        },
    )


@contextmanager
def _open_source(options: Options, *, may_be_quantized: bool = True) -> Iterator[_Source]:
    adapter = adapter_settings(options, options.adapter) if options.adapter else {}
    model = open_model(options, options.adapter, may_be_quantized=may_be_quantized)
    graph = model.graph
    options = replace(options, **adapter)
    options = replace(options, **fitted_adapter(options, model.folder, graph))
    options = with_parameter_targets(options, graph.path)
    vocabulary = vocabulary_settings(options, stored_tokens(options, model.folder), graph)
    options = replace(
        options, **model.settings, **vocabulary, **tables_as_stored(options, graph.path)
    )
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        exact = replace(options, dtype="float32", micro_batch_tokens=_TOKEN_CAPACITY)
        if options.adapter and is_only_for_towers(options.adapter, graph.towers):
            exact = replace(exact, adapter=None)
        program = compile_graph(
            graph.path, exact, Path(folder), train=False, stored_dtype="float32"
        )
        yield _Source(options, model, program, plan_tensors(program, options, model.tensors))


def _merged_config(source: _Source) -> dict[str, Any]:
    config = read_json_object(source.model.folder / CONFIG)
    for key in (QUANTIZATION_CONFIG, "_pre_quantization_dtype"):
        config.pop(key, None)
    set_vocabulary(config, source.options.resized_vocabulary)
    if source.plan.unties:
        if has_given_graph(source.model.folder):
            raise InputError(
                "cannot merge the adapter: it changes a weight differently for the modules that "
                "share it, and only a model of Transformers can be untied"
            )
        untie(config)
    if source.options.dtype != "auto":
        set_dtype(config, source.options.dtype)
    return config


def _quantization_config(source: _Source) -> dict[str, object]:
    """That of bitsandbytes wherever it can describe the model."""
    parameters = source.program.parameters
    formats = {name: it.format for name, it in parameters.items() if it.format}
    if not formats:
        raise InputError(f"these options quantize no weight of {source.options.model}")
    linears = source.program.linear_modules
    quant, *others = set(formats.values())
    has_only_linears = all(name.removesuffix(".weight") in linears for name in formats)
    if others or quant not in quantization.BITSANDBYTES_FORMATS or not has_only_linears:
        return quantization.own_config(source.options)
    skipped = [module for module in linears if f"{module}.weight" not in formats]
    model = source.model
    return quantization.bitsandbytes_config(
        source.options, quant, skipped, model.graph.towers.paths, model.stored_dtype
    )


def _convert(
    source: _Source, destination: Path, label: str, settings: dict[str, Any]
) -> list[Event]:
    """Runs `graft-convert`, and returns its event for each weight."""
    job = {
        "program": source.program.path,
        "model": source.model.folder,
        "output": destination,
        "shard_bytes": source.options.max_shard_size,
        "tensors": [asdict(tensor) for tensor in source.plan.tensors],
    }
    command = [find_tool(_TOOL), str(write_job(job | settings, source.program.path.parent))]
    events: list[Event] = []
    others = []
    with (
        activity(label, len(source.plan.tensors), unit="tensors") as advance,
        child_process(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
    ):
        assert process.stdout is not None
        for line in process.stdout:
            if line.startswith("{") and line.endswith("}\n"):
                events.append(json.loads(line))
                advance(min(len(events), len(source.plan.tensors)))
            else:
                others.append(line.removeprefix(f"{_TOOL}: error: "))
        if status := process.wait():
            raise failure(_TOOL, status, "".join(others).strip())
    return events


def _total(events: Sequence[Event], key: str) -> int:
    return sum(event[key] for event in events)


def _relative_error(events: Sequence[Event]) -> float:
    norm = sum(event["squared_norm"] for event in events)
    return math.sqrt(sum(event["squared_error"] for event in events) / norm) if norm else 0.0
