"""Settles the options that depend on the machine."""

from dataclasses import replace

from graft.errors import InputError
from graft.options import Options
from graft.options.mesh import ranks_of
from graft.support.console import count
from graft.toolchain import runtime


def with_hardware_settled(options: Options, *, runs_here: bool) -> Options:
    """Leaves neither `--device` nor `--dtype` on auto. Both follow this machine."""
    if options.device == "cuda" and not runs_here:
        # A login node may prepare a job for GPUs that it does not have. All of them have bf16.
        device, best_dtype = "cuda", "bfloat16"
    else:
        machine = runtime.describe_machine(options.device)
        device, best_dtype = machine["device"], runtime.best_dtype(machine)
        if device == "cuda" and runs_here:
            _check_gpu_count(ranks_of(options), machine["gpus"])
    dtype = best_dtype if options.dtype == "auto" else options.dtype
    return replace(options, device=device, dtype=dtype)


def _check_gpu_count(ranks: int, gpus: int) -> None:
    if ranks > gpus:
        raise InputError(
            f"each rank needs its own GPU, but the mesh has {ranks} ranks and this machine has "
            f"{count(gpus, 'GPU')}; use a smaller mesh, --hostfile or --device cpu"
        )
