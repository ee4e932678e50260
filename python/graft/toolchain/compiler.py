"""Runs the pass pipeline and the translation to a program."""

import json
import math
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.model.module_matching import with_regexes_matched
from graft.options import Options
from graft.options.mesh import Mesh, program_capacity, ranks_of, zero_shards
from graft.options.table import SPECS
from graft.support.files import read_text
from graft.support.processes import failure, find_tool, run_to_end
from graft.toolchain.diagnostics import Diagnostic, parse_diagnostics, report, texts_of

PROGRAM = "program.json"
# The name of the one tensor that each adapted module has.
ADAPTED_MODULE = re.compile(r"(?P<module>.+)\.lora_(?:A\.weight|embedding_A)")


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
        shapes = {
            p["name"]: (p.get("whole") or rank["buffers"][p["buffer"]])["shape"]
            for rank in ranks
            for p in rank["parameters"]
            if p.get("trainable")
        }
        elements = sum(map(math.prod, shapes.values()))
        linears = content["linear_modules"]
        return Program(path, linears, adapted, transposed, names, elements)


def pipeline_options(options: Options, *, train: bool, stored_dtype: str) -> str:
    """The argument of `--graft-train-pipeline`. `options` must have nothing left on auto."""
    return _spell_settings(pipeline_settings(options, train=train, stored_dtype=stored_dtype))


def pipeline_settings(options: Options, *, train: bool, stored_dtype: str) -> dict[str, Any]:
    """By the pipeline's names. None is left out of its argument."""
    lora = not options.full_finetune if train else options.adapter is not None
    has_mesh = ranks_of(options) > 1
    settings = {"train": train, "lora": lora, "stored-dtype": stored_dtype} | {
        spec.pipeline: getattr(options, name)
        for name, spec in SPECS.items()
        if spec.pipeline and (has_mesh or spec.group != "mesh")
    }
    return settings | _derived_settings(options, lora=lora)


def _derived_settings(options: Options, *, lora: bool) -> dict[str, Any]:
    """Those that follow from several options. None leaves the choice to the pipeline."""
    settings: dict[str, Any] = {
        "token-capacity": program_capacity(options),
        "vocabulary": options.resized_vocabulary,
        "trainable-token-indices": (options.trainable_token_indices or None) if lora else None,
        "quant-seed": options.quant_seed if options.stochastic_rounding else None,
        "quant-stored": options.stored_formats or None,
        "quant-tile-columns": options.stored_tile_columns or None,
    }
    if options.offload != "auto":
        for part in ("activations", "weights"):
            settings[f"offload-{part}"] = options.offload in (part, "all")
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
    step, program = folder / "step.mlirbc", folder / PROGRAM
    diagnostics = run_pipeline(graph, options, step, train=train, stored_dtype=stored_dtype)
    report(diagnostics + translate(step, program))
    return Program.read(program)


def run_pipeline(
    graph: Path, options: Options, step: Path, *, train: bool, stored_dtype: str
) -> list[Diagnostic]:
    options = with_regexes_matched(options, graph)
    settings = pipeline_settings(options, train=train, stored_dtype=stored_dtype)
    command = pipeline_command("graft-train-pipeline", settings, graph, step)
    return checked_diagnostics(run_to_end(command))


def pipeline_command(
    pipeline: str, settings: Mapping[str, Any], graph: Path, step: Path
) -> list[str | Path]:
    # The paths that regexes match can be more than a command line holds.
    arguments = step.with_suffix(".arguments")
    escaped = re.sub(r"""[\s"'\\]""", r"\\\g<0>", f"--{pipeline}={_spell_settings(settings)}")
    arguments.write_bytes(os.fsencode(escaped))
    flags = [f"@{arguments}", "--mlir-print-op-on-diagnostic=false"]
    # The graph and the step are both verified as they are read. Doing so after every pass as well
    # would nearly double the time.
    flags.append("--verify-each=false")
    return [find_tool("graft-opt"), graph, *flags, "--emit-bytecode", "-o", step]


def translate(step: Path, program: Path) -> list[Diagnostic]:
    return _run_quietly("graft-translate", "--graft-to-program", step, "-o", program)


def _spell_settings(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={_spelled(it)}" for key, it in settings.items() if it is not None)


def _spelled(value: object) -> str:
    if isinstance(value, Path):
        for quote in "\"'":
            if quote not in str(value):
                return f"{quote}{value}{quote}"
        raise InputError(f"the compiler cannot take a path with both kinds of quotes: {value}")
    if not isinstance(value, str):
        return str(value).lower()
    # MLIR's option parser has quotes but no escapes; a regex can spell a quote by its code.
    return '"' + value.replace('"', r"\x22") + '"'


def run_tool(name: str, *arguments: str | Path) -> None:
    report(_run_quietly(name, *arguments))


def _run_quietly(name: str, *arguments: str | Path) -> list[Diagnostic]:
    return checked_diagnostics(run_to_end([find_tool(name), *arguments]))


def checked_diagnostics(result: subprocess.CompletedProcess[str]) -> list[Diagnostic]:
    """A tool's warnings and remarks. Raises its errors."""
    diagnostics = parse_diagnostics(result.stderr)
    if result.returncode != 0:
        cause = "\n".join(texts_of(diagnostics, "error")) or result.stderr.strip()
        raise failure(Path(result.args[0]).name, result.returncode, cause)
    return diagnostics
