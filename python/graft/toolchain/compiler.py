"""Runs the pass pipeline and the translation to a program."""

import json
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.model.module_matching import with_regexes_matched
from graft.options import Options
from graft.options.groups.mesh import MAX_AXIS_SIZE
from graft.options.mesh import (
    Mesh,
    MeshLimits,
    describe_alternatives,
    program_capacity,
    zero_shards,
)
from graft.options.table import SPECS
from graft.support.files import read_text
from graft.support.processes import failure, find_tool, run_to_end
from graft.toolchain.diagnostics import Diagnostic, parse_diagnostics, report, texts_of

PROGRAM = "program.json"
# The name of the one tensor that each adapted module has.
ADAPTED_MODULE = re.compile(r"(?P<module>.+)\.lora_(?:A\.weight|embedding_A)")
_MESH_LIMIT = re.compile(r"(?:tp|pp \* pp-chunks) can be at most (\d+)")


@dataclass(frozen=True)
class Parameter:
    name: str
    is_in_adapter: bool
    # What the model's files may call the tensor that it is, or starts as a copy of.
    model_keys: tuple[str, ...]
    # None unless it is quantized.
    format: str | None
    # The parameter of which it holds some tokens' rows.
    rows_of: str | None = None

    @staticmethod
    def of(entry: dict[str, Any], buffers: list[dict[str, Any]]) -> "Parameter":
        is_in_adapter = "init_bound" in entry
        keys = entry.get("init_keys", ()) if is_in_adapter else entry["keys"]
        held = entry.get("gathered") or buffers[entry["buffer"]]
        quant = held["type"] if "block" in held else None
        return Parameter(entry["name"], is_in_adapter, tuple(keys), quant, entry.get("rows_of"))


@dataclass(frozen=True)
class Program:
    path: Path
    # Module paths, in the program's order.
    linear_modules: list[str]
    adapted_modules: list[str]
    # Those whose weight is stored as [in, out], like GPT-2's Conv1D.
    transposed_modules: set[str]
    frozen_parameters: tuple[str, ...] = ()
    parameters: dict[str, Parameter] = field(default_factory=dict)
    trainable_elements: int = 0

    @staticmethod
    def read(path: Path) -> "Program":
        # Instructions are most of a program. Dropping each at once halves the time and the memory.
        content = json.loads(read_text(path), object_hook=lambda it: None if "op" in it else it)
        ranks = content.get("ranks", [content])
        parameters = [p for rank in ranks for p in rank["parameters"]]
        names = {
            p["name"]: Parameter.of(p, rank["buffers"])
            for rank in ranks
            for p in rank["parameters"]
        }
        adapted = [match["module"] for name in names if (match := ADAPTED_MODULE.fullmatch(name))]
        transposed = {p["name"].removesuffix(".weight") for p in parameters if p.get("transposed")}
        trainable = {p["name"] for p in parameters if p.get("trainable")}
        frozen = tuple(name for name in names if name not in trainable)
        shapes = {
            p["name"]: (p.get("whole") or rank["buffers"][p["buffer"]])["shape"]
            for rank in ranks
            for p in rank["parameters"]
            if p.get("trainable")
        }
        elements = sum(map(math.prod, shapes.values()))
        linears = content["linear_modules"]
        return Program(path, linears, adapted, transposed, frozen, names, elements)


def pipeline_options(options: Options, *, train: bool, stored_dtype: str) -> str:
    """The argument of `--graft-train-pipeline`. `options` must have nothing left on auto."""
    lora = not options.full_finetune if train else options.adapter is not None
    has_mesh = Mesh.of(options).ranks > 1
    settings = {"train": train, "lora": lora, "stored-dtype": stored_dtype} | {
        spec.pipeline: getattr(options, name)
        for name, spec in SPECS.items()
        if spec.pipeline and (has_mesh or spec.group != "mesh")
    }
    settings |= _derived_settings(options, lora=lora)
    return " ".join(
        f"{key}={_spelled(value)}" for key, value in settings.items() if value is not None
    )


def _derived_settings(options: Options, *, lora: bool) -> dict[str, Any]:
    """Those that follow from several options. None leaves the choice to the pipeline."""
    settings: dict[str, Any] = {
        "token-capacity": program_capacity(options),
        "vocabulary": options.resized_vocabulary,
        "trainable-token-indices": (options.trainable_token_indices or None) if lora else None,
        "quant-seed": options.quant_seed if options.stochastic_rounding else None,
    }
    for part in ("activations", "weights"):
        if options.offload in (part, "all"):
            settings[f"offload-{part}"] = True
    # A model's config may name modules that the graph lacks.
    if options.quant_pattern and (options.is_prequantized or options.allow_unmatched_targets):
        settings["quant-allow-unmatched"] = True
    if (mesh := Mesh.of(options)).ranks > 1:
        settings["pp-chunks"] = mesh.chunks
        settings["dp-shard-size"] = options.dp_shard_size and zero_shards(options)
    return settings


def compile_graph(
    graph: Path, options: Options, folder: Path, *, train: bool, stored_dtype: str
) -> Program:
    program = folder / PROGRAM
    report(write_program(graph, options, program, train=train, stored_dtype=stored_dtype))
    return Program.read(program)


def write_program(
    graph: Path, options: Options, program: Path, *, train: bool, stored_dtype: str
) -> list[Diagnostic]:
    """Returns the compiler's warnings and remarks."""
    step = program.with_name("step.mlirbc")

    def run_passes(options: Options) -> list[Diagnostic]:
        return run_pipeline(graph, options, step, train=train, stored_dtype=stored_dtype)

    try:
        diagnostics = run_passes(options)
    except InputError as error:
        if not _MESH_LIMIT.search(str(error)):
            raise
        # The compiler names one limit at a time, and a suggestion has to respect both.
        limits = MeshLimits(
            tp=_limit_named_by(lambda: run_passes(replace(options, tp=MAX_AXIS_SIZE, pp=1))),
            pieces=_limit_named_by(lambda: run_passes(replace(options, tp=1, pp=MAX_AXIS_SIZE))),
        )
        raise InputError(f"{error}\n{describe_alternatives(Mesh.of(options), limits)}") from None
    return diagnostics + translate(step, program)


def run_pipeline(
    graph: Path, options: Options, step: Path, *, train: bool, stored_dtype: str
) -> list[Diagnostic]:
    options = with_regexes_matched(options, graph)
    pipeline = pipeline_options(options, train=train, stored_dtype=stored_dtype)
    # The paths that regexes match can be more than a command line holds.
    arguments = step.with_suffix(".arguments")
    escaped = re.sub(r"""[\s"'\\]""", r"\\\g<0>", f"--graft-train-pipeline={pipeline}")
    arguments.write_bytes(os.fsencode(escaped))
    flags = [f"@{arguments}", "--mlir-print-op-on-diagnostic=false"]
    # The graph and the step are both verified as they are read. Doing so after every pass as well
    # would nearly double the time.
    flags.append("--verify-each=false")
    return _run_quietly("graft-opt", graph, *flags, "--emit-bytecode", "-o", step)


def translate(step: Path, program: Path) -> list[Diagnostic]:
    return _run_quietly("graft-translate", "--graft-to-program", step, "-o", program)


def _limit_named_by(oversized_compilation: Callable[[], object]) -> int:
    try:
        oversized_compilation()
    except InputError as error:
        if limit := _MESH_LIMIT.search(str(error)):
            return int(limit[1])
        raise
    return MAX_AXIS_SIZE


def _spelled(value: object) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    # MLIR's option parser has quotes but no escapes; a regex can spell a quote by its code.
    return '"' + value.replace('"', r"\x22") + '"'


def run_tool(name: str, *arguments: str | Path) -> None:
    report(_run_quietly(name, *arguments))


def _run_quietly(name: str, *arguments: str | Path) -> list[Diagnostic]:
    result = run_to_end([find_tool(name), *arguments])
    diagnostics = parse_diagnostics(result.stderr)
    if result.returncode != 0:
        cause = "\n".join(texts_of(diagnostics, "error")) or result.stderr.strip()
        raise failure(name, result.returncode, cause)
    return diagnostics
