"""The length of a run."""

import math

from graft.errors import InputError
from graft.options.kinds import INT32_MAX
from graft.options.table import Options


def total_steps(options: Options, rows: int) -> int:
    if options.max_steps is not None:
        return options.max_steps
    steps = math.ceil(options.num_train_epochs * math.ceil(rows / options.global_batch_size))
    if steps > INT32_MAX:
        raise InputError(f"--num-train-epochs {options.num_train_epochs:g} makes too many steps")
    return steps
