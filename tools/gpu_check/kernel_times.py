"""Times one layer's attention and matmuls at full size, beside PyTorch's and cuBLASLt's.

Graft's times come from the profiler's trace of a short run, so they are those of the very
instructions that training runs.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from gpu_check import yardsticks
from gpu_check.benchmark import Benchmark
from gpu_check.commands import Runner
from gpu_check.shapes import Shape
from gpu_check.step import CheckError, Result, Status
from gpu_check.variants import Variant

Timer = Callable[[Runner, Sequence[Variant], Benchmark], Result]
# The seconds of each row of a table, for one kernel or library.
_Column = dict[str, float]

_LAYER = "model.layers.1."
_PASSES = ("forward", "backward")
_ATTENTION_OPS = {"forward": "attention", "backward": "attention_grad"}
_SKINNY = "skinny GEMMs, both passes"


@dataclass(frozen=True)
class _Instruction:
    function: str
    # Within the layer.
    module: str
    op: str
    flops: float


@dataclass(frozen=True)
class _Linears:
    """Those that share an input, and so run as one instruction."""

    module: str
    inputs: int
    outputs: tuple[int, ...]


def time_attention(runner: Runner, variants: Sequence[Variant], excerpt: Benchmark) -> Result:
    flops: _Column = {}

    def time_graft(variant: Variant) -> _Column:
        times, column = _time_layer(runner, variant, excerpt), {}
        for function, op in _ATTENTION_OPS.items():
            instruction = next(it for it in times if it.op == op)
            flops[function], column[function] = instruction.flops, times[instruction]
        return column

    columns = {
        f"SDPA {name}": partial(yardsticks.time_attention, excerpt.shape, back_end)
        for name, back_end in yardsticks.ATTENTION_BACK_ENDS.items()
    }
    return _compare(columns | {it.name: partial(time_graft, it) for it in variants}, flops)


def time_matmuls(runner: Runner, variants: Sequence[Variant], excerpt: Benchmark) -> Result:
    shape = excerpt.shape
    groups = _linears_of(shape)
    # Those of the base matmuls alone, so that all columns are measured against the same work.
    flops = {
        f"{name} {function}": 2.0 * shape.micro_batch_tokens * it.inputs * sum(it.outputs)
        for name, it in groups.items()
        for function in _PASSES
    }

    def time_library() -> _Column:
        return {
            f"{name} {function}": seconds
            for name, it in groups.items()
            for function, seconds in yardsticks.time_matmul(
                shape.micro_batch_tokens, it.inputs, it.outputs
            ).items()
        }

    def time_graft(variant: Variant) -> _Column:
        times, column = _time_layer(runner, variant, excerpt), {}
        matmuls = [it for it in times if it.flops > 0 and it.op not in _ATTENTION_OPS.values()]
        for name, group in groups.items():
            for function in _PASSES:
                own = (it for it in matmuls if (it.function, it.module) == (function, group.module))
                base = max(own, key=lambda it: it.flops)
                matmuls.remove(base)
                column[f"{name} {function}"] = times[base]
        return column | {_SKINNY: sum(times[it] for it in matmuls)}

    columns = {"cuBLASLt, no LoRA": time_library}
    return _compare(columns | {it.name: partial(time_graft, it) for it in variants}, flops)


def _linears_of(shape: Shape) -> dict[str, _Linears]:
    keys = shape.key_heads * shape.head_size
    return {
        "q, k, v": _Linears("self_attn", shape.hidden, (shape.hidden, keys, keys)),
        "o": _Linears("self_attn.o_proj", shape.hidden, (shape.hidden,)),
        "gate, up": _Linears("mlp", shape.hidden, (shape.intermediate,) * 2),
        "down": _Linears("mlp.down_proj", shape.intermediate, (shape.hidden,)),
    }


def _time_layer(runner: Runner, variant: Variant, excerpt: Benchmark) -> dict[_Instruction, float]:
    """The median seconds in a micro-batch after the first step. Equal instructions are summed."""
    runner.run_job(excerpt.job() | {"profile": "trace.json"}, excerpt.folder, **variant.variables)
    spans = defaultdict(list)
    for event in json.loads((excerpt.folder / "trace.json").read_text())["traceEvents"]:
        spans[event.get("cat")].append(event)

    samples = defaultdict(list)
    for call in spans["function"]:
        if call["ts"] < spans["step"][1]["ts"] or call["name"] not in _PASSES:
            continue
        seconds: dict[_Instruction, float] = defaultdict(float)
        for span in spans["instruction"]:
            module, flops = span["args"]["module"], span["args"]["flops"]
            if module.startswith(_LAYER) and 0 <= span["ts"] - call["ts"] < call["dur"]:
                key = _Instruction(call["name"], module.removeprefix(_LAYER), span["name"], flops)
                seconds[key] += 1e-6 * span["dur"]
        for key, total in seconds.items():
            samples[key].append(total)
    return {key: median(totals) for key, totals in samples.items()}


def _compare(timers: dict[str, Callable[[], _Column]], flops: _Column) -> Result:
    """A kernel that fails costs only its column. One that hangs leaves the others in the log."""
    columns, failures = {}, []
    for name, timer in timers.items():
        try:
            columns[name] = timer()
            print(f"{name}, in seconds: {columns[name]}")
        except CheckError as error:
            failures.append(f"{name}: {error}")

    def cell(row: str, column: _Column) -> str:
        if row not in column:
            return "-"
        rate = f" ({flops[row] / column[row] / 1e12:.0f})" if row in flops else ""
        return f"{1e3 * column[row]:.3f}{rate}"

    rows = dict.fromkeys(row for column in columns.values() for row in column)
    table = [["", *columns], *([row, *(cell(row, it) for it in columns.values())] for row in rows)]
    label_width = max(map(len, rows), default=0)
    lines = [f"{it[0]:<{label_width}}" + "".join(f"{c:>19}" for c in it[1:]) for it in table]
    return Result(
        "ms (TFLOP/s) for one micro-batch in one layer",
        Status.FAIL if failures else Status.PASS,
        "\n".join([*failures, *lines]),
        {"seconds": columns, "flops": flops},
    )
