"""Says what would make a run fit."""

import math
from dataclasses import replace
from typing import Any

from graft.options import Options
from graft.options.mesh import describe_mesh
from graft.options.table import default_of, flag_of
from graft.planning.budget import Budget
from graft.planning.probes import Probe
from graft.planning.settings import MEMORY_OPTIONS, Choices, describe_settings
from graft.planning.task import Task
from graft.support.console import count

# A part below this share of the peak is not worth a hint.
_NOTABLE_SHARE = 0.1


def explain_refusal(task: Task, leanest: Probe, budget: Budget, fitting_length: int | None) -> str:
    options = leanest.options
    smallest = math.ceil(leanest.needs.peak_memory_bytes / 2**20)
    mesh = f"{describe_mesh(options)} " if options.devices else ""
    lines = [
        f"the run does not fit in {budget}. The smallest size that would do is "
        f"--max-memory {smallest}MiB, with {mesh}{describe_settings(options)}"
    ]
    if fitting_length:
        lines.append(
            f"It would fit with --max-length {fitting_length}{_cost(task, fitting_length)}"
        )
    if hints := _hints(task, leanest, has_length=bool(fitting_length)):
        lines += ["These would need less:", *(f"  {hint}" for hint in hints)]
    return "\n".join(lines)


def _cost(task: Task, length: int) -> str:
    rows = sum(it.truncated_to(length).truncated - it.truncated for it in task.data)
    return f", which cuts the end off {rows:,} of {count(task.rows, 'row')}" if rows else ""


def _costly_options(task: Task, options: Options) -> list[str]:
    """Those that the user set, to anything but their leanest."""
    defaults: dict[str, Any] = {name: default_of(name) for name in MEMORY_OPTIONS}
    free = replace(options, given=options.given - set(MEMORY_OPTIONS), **defaults)
    choices = Choices(task, free)
    leanest = choices.leanest(choices.offloads[-1]).applied_to(free)
    flags = [
        flag_of(f"no_{name}" if getattr(options, name) is False else name)
        for name in MEMORY_OPTIONS
        if name in options.given and getattr(options, name) != getattr(leanest, name)
    ]
    return flags + ([] if options.fuse_loss else ["--no-fuse-loss"])


def _hints(task: Task, leanest: Probe, *, has_length: bool) -> list[str]:
    options = leanest.options
    memory, peak = leanest.needs.largest.memory, leanest.needs.peak_memory_bytes

    def is_notable(*parts: str) -> bool:
        return sum(memory[part] for part in parts) >= _NOTABLE_SHARE * peak

    is_trained_notable = is_notable("adapters", "gradients", "optimizer_state")
    is_computing_notable = is_notable("activations", "scratch", "communication")
    pinned = _costly_options(task, options)
    may_quantize = not options.full_finetune and is_notable("weights", "activations")
    hints = {
        f"leaving out {', '.join(pinned)}": bool(pinned),
        "--quant nf4": may_quantize and options.quant not in ("nf4", "fp4"),
        "--quant-embeddings and --quant-head": may_quantize
        and options.quant != "none"
        and not (options.quant_embeddings or options.is_prequantized),
        "a lower --max-length": is_computing_notable and not has_length,
        "--dtype bfloat16": is_computing_notable and options.dtype == "float32",
        "an adapter in place of --full-finetune": options.full_finetune,
        "a lower --lora-r, or fewer --lora-target-modules": is_trained_notable
        and not options.full_finetune,
        "--zero 3": options.dp > 1 and options.zero < 3,
        "leaving out --save-steps": is_notable("checkpoint"),
        "fewer --threads": options.device == "cpu" and is_notable("scratch"),
        "more ranks, with --devices": memory["libraries"] < peak / 2,
    }
    return [hint for hint, applies in hints.items() if applies]
