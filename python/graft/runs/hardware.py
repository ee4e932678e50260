"""What depends on the machine: the device, its best type, and how the ranks are started."""

from graft.errors import InputError
from graft.options import Options, Settings
from graft.options.mesh import ranks_of
from graft.support.console import count
from graft.toolchain import runtime
from graft.toolchain.mpirun import Launch


def hardware_settings(options: Options, *, runs_here: bool) -> Settings:
    """The device, and what `--dtype auto` means on it. Both follow this machine."""
    if options.device == "cuda" and not runs_here:
        # A login node may prepare a job for GPUs that it does not have. All of them have bf16.
        device, best_dtype = "cuda", "bfloat16"
    else:
        machine = runtime.describe_machine(options.device)
        device, best_dtype = machine["device"], runtime.best_dtype(machine)
        if device == "cuda" and runs_here:
            _check_gpu_count(ranks_of(options), machine["gpus"])
    return {"device": device, "dtype": best_dtype}


def launch_of(options: Options) -> Launch:
    return Launch(ranks_of(options), options.hostfile)


def _check_gpu_count(ranks: int, gpus: int) -> None:
    if ranks > gpus:
        raise InputError(
            f"each rank needs its own GPU, but the mesh has {ranks} ranks and this machine has "
            f"{count(gpus, 'GPU')}; use a smaller mesh, --hostfile or --device cpu"
        )
