"""Sizes that follow from the options and the lengths of the rows."""

import math
from collections.abc import Sequence

from graft.data import Statistics
from graft.errors import InputError
from graft.model.folder import Limits
from graft.options import Options
from graft.options.mesh import Mesh, micro_batches_at_once, program_capacity, zero_shards

_LENGTH_WITHOUT_DATA = 1024
# Each micro-batch expands every weight again, which with this many tokens takes little of a step.
_PREFERRED_CAPACITY = 1024
# A run that saves memory in other ways gives up 5% of its speed for half of the activations.
_PREFERRED_LEAN_CAPACITY = 512
_PREFERRED_GPU_CAPACITY = 4096
# Under ZeRO or offload, each half of a dual batch moves the model's weights or gradients again. In
# the timeline model, hiding the tensor-parallel collectives repays that from this size on.
_LEAST_CAPACITY_TO_MOVE_MODEL_TWICE = 16384
# The runtime cuts a pipeline's step into at least this many micro-batches for each stage, fewer if
# it is interleaved, so that stages idle for under a fifth of the time.
_MICRO_BATCHES_A_STAGE = 4


def micro_batches_to_fill(mesh: Mesh) -> int:
    return mesh.pp * math.ceil(_MICRO_BATCHES_A_STAGE / mesh.chunks) if mesh.pp > 1 else 1


def least_capacity(options: Options, longest: int) -> int:
    """Rows cannot be cut."""
    return longest * micro_batches_at_once(options)


def dual_batch_choices(
    options: Options, capacity: int, longest: int, earlier: Options | None = None
) -> list[bool]:
    """Whether to run `capacity` as two halves: the choices, the faster first."""
    if options.dual_batch is not None:
        return [options.dual_batch and options.tp > 1]
    if options.tp == 1 or not options.overlap or capacity < 2 * longest:
        return [False]
    # A resumed run goes on as it was, so that it gives the same bits.
    if earlier and earlier.max_memory == options.max_memory:
        is_wanted = bool(earlier.dual_batch)
    else:
        is_wanted = _gains_from_dual_batch(options, capacity)
    return [True, False] if is_wanted else [False]


def _gains_from_dual_batch(options: Options, capacity: int) -> bool:
    # The CPU's cores do the communication themselves, so there is nothing to hide.
    if options.device != "cuda":
        return False
    # A pair is one micro-batch to a pipeline, which needs enough of them.
    rows_a_rank = math.ceil(options.global_batch_size / options.dp)
    if rows_a_rank < 2 * micro_batches_to_fill(Mesh.of(options)):
        return False
    is_sharded = options.zero >= (2 if options.full_finetune else 3) or options.zero_pattern
    moves_model = (is_sharded and zero_shards(options) > 1) or options.offload in ("weights", "all")
    return not moves_model or capacity >= _LEAST_CAPACITY_TO_MOVE_MODEL_TWICE


def longest_row(options: Options, data: Sequence[Statistics], limits: Limits) -> int:
    if data:
        return max(statistics.longest for statistics in data)
    bounds = (
        options.max_length or _LENGTH_WITHOUT_DATA,
        limits.max_positions,
        program_capacity(options),
    )
    return min(bound for bound in bounds if bound)


def _preferred_capacity(options: Options) -> int:
    if options.device == "cuda":
        # A rank then has as much work and as many activations as a single GPU.
        return _PREFERRED_GPU_CAPACITY * options.tp
    is_lean = options.quant != "none" or options.gradient_checkpointing
    return _PREFERRED_LEAN_CAPACITY if is_lean else _PREFERRED_CAPACITY


def token_capacity(
    options: Options, data: Sequence[Statistics], limits: Limits, earlier: Options | None = None
) -> int:
    """The most tokens in a micro-batch. `data[0]` makes the steps; without data, any row may.

    On auto, a resumed run keeps the size of the `earlier` one, unless it has another budget.
    """
    rows_a_rank = math.ceil(options.global_batch_size / options.dp)
    longest = longest_row(options, data, limits)
    largest_step = data[0].most_tokens_in(rows_a_rank) if data else longest * rows_a_rank
    least = least_capacity(options, longest)

    if options.micro_batch_tokens is None:
        if earlier and earlier.micro_batch_tokens and earlier.max_memory == options.max_memory:
            return max(least, earlier.micro_batch_tokens)
        micro_batches = micro_batches_to_fill(Mesh.of(options))
        return max(
            least, min(_preferred_capacity(options), math.ceil(largest_step / micro_batches))
        )
    if data and options.micro_batch_tokens < least:
        name = max(data, key=lambda statistics: statistics.longest).name
        remedy = f"raise it, or truncate rows with --max-length {options.micro_batch_tokens}"
        if least > longest:
            remedy = f"--dual-batch halves it, so raise it to {least} or pass --no-dual-batch"
        raise InputError(
            f"--micro-batch-tokens is {options.micro_batch_tokens}, but the longest row of {name} "
            f"has {longest} tokens; {remedy}"
        )
    return options.micro_batch_tokens
