"""Says what would make a run fit."""

import math
from collections.abc import Sequence

from graft.data import Statistics
from graft.model.scaled_formats import format_in
from graft.options.mesh import describe_mesh
from graft.options.table import flag_of
from graft.planning.budget import Budget
from graft.planning.choice import Shortfall
from graft.planning.settings import MEMORY_OPTIONS, describe_settings
from graft.support.console import count

# A part below this share of the peak is not worth a hint.
_NOTABLE_SHARE = 0.1


def explain_refusal(shortfall: Shortfall, budget: Budget, data: Sequence[Statistics]) -> str:
    options = shortfall.leanest
    smallest = math.ceil(sum(shortfall.memory.values()) / 2**20)
    mesh = f"{describe_mesh(options)} " if options.devices else ""
    lines = [
        f"the run does not fit in {budget}. The smallest size that would do is "
        f"--max-memory {smallest}MiB, with {mesh}{describe_settings(options)}"
    ]
    if length := shortfall.fitting_length:
        lines.append(f"It would fit with --max-length {length}{_cost(data, length)}")
    if hints := _hints(shortfall):
        lines += ["These would need less:", *(f"  {hint}" for hint in hints)]
    return "\n".join(lines)


def _cost(data: Sequence[Statistics], length: int) -> str:
    cut = sum(rows for it in data for size, rows in it.rows_by_length.items() if size > length)
    rows = count(sum(it.rows for it in data), "row")
    return f", which cuts the end off {cut:,} of {rows}" if cut else ""


def _costly_options(shortfall: Shortfall) -> list[str]:
    """Those that the user set, to anything but their leanest."""
    options, leanest = shortfall.leanest, shortfall.unconstrained
    flags = [
        flag_of(f"no_{name}" if getattr(options, name) is False else name)
        for name in MEMORY_OPTIONS
        if name in options.given and getattr(options, name) != getattr(leanest, name)
    ]
    return flags + ([] if options.fuse_loss else ["--no-fuse-loss"])


def _hints(shortfall: Shortfall) -> list[str]:
    options, memory = shortfall.leanest, shortfall.memory
    peak = sum(memory.values())

    def is_notable(*parts: str) -> bool:
        return sum(memory[part] for part in parts) >= _NOTABLE_SHARE * peak

    is_trained_notable = is_notable("adapters", "gradients", "optimizer_state")
    is_computing_notable = is_notable("activations", "scratch", "communication")
    pinned = _costly_options(shortfall)
    may_quantize = not options.full_finetune and is_notable("weights", "activations")
    hints = {
        f"leaving out {', '.join(pinned)}": bool(pinned),
        "--quant nf4": may_quantize
        and options.quant not in ("nf4", "fp4", "mxfp4")
        and format_in(options.stored_formats) != "fp8",
        "--quant-embeddings and --quant-head": may_quantize
        and options.quant != "none"
        and not (options.quant_embeddings or options.is_prequantized),
        "a lower --max-length": is_computing_notable and not shortfall.fitting_length,
        "--dtype bfloat16": is_computing_notable and options.dtype == "float32",
        "an adapter in place of --full-finetune": options.full_finetune,
        "a lower --lora-r, or fewer --lora-target-modules": is_trained_notable
        and not options.full_finetune,
        "--zero 3": options.dp * options.cp > 1 and options.zero < 3,
        "leaving out --save-steps": is_notable("checkpoint"),
        "fewer --threads": options.device == "cpu" and is_notable("scratch"),
        "more ranks, with --devices": memory["libraries"] < peak / 2,
    }
    return [hint for hint, applies in hints.items() if applies]
