"""Trains the benchmark's model with Graft. The run that is timed is the one that is checked."""

import shutil

from gpu_check.benchmark import Benchmark, describe_speed
from gpu_check.commands import Runner, read_metrics
from gpu_check.gradients import save_first_step
from gpu_check.step import CheckError, Result, Status
from gpu_check.tensor_files import read_tensors
from gpu_check.variants import Variant

_PROFILED_STEPS = 2
_OPS_SHOWN = 8


def train(runner: Runner, variant: Variant, benchmark: Benchmark) -> Result:
    """Fails if it takes more memory than was planned."""
    path = benchmark.folder / "dump.safetensors"
    job = benchmark.job(variant.quant) | {"dump": path.name, "dump_frozen": False}
    runner.run_job(job, benchmark.folder, **variant.variables)
    steps, dump = read_metrics(benchmark.folder), read_tensors(path)
    gradients = {}
    for parameter in benchmark.read_parameters():
        if parameter["trainable"]:
            gradient = dump[f"{parameter['name']}.grad"]
            gradients[parameter["keys"][0]] = (
                gradient.T if parameter.get("transposed") else gradient
            )
    save_first_step(benchmark.first_step(variant.name), steps[0]["loss"], gradients)
    line, figures = describe_speed(steps)
    planned = runner.plan_memory(benchmark.program(variant.quant))
    fits = max(step["peak_memory_bytes"] for step in steps) <= planned
    return Result(
        f"{line} of a planned {planned / 2**30:.1f}",
        Status.PASS if fits else Status.FAIL,
        figures=figures | {"planned_memory_bytes": planned},
    )


def check_repeatable(runner: Runner, variant: Variant, excerpt: Benchmark) -> Result:
    """At full width, where a race between blocks or kernels has room to show."""
    output, checkpoints = excerpt.folder / "output.safetensors", excerpt.folder / "checkpoints"
    shutil.rmtree(checkpoints, ignore_errors=True)
    checkpoints.mkdir()
    saving = {"folder": checkpoints.name, "save_steps": 1}
    first_checkpoint = f"{checkpoints.name}/checkpoint-1"
    runs: dict[str, dict[str, object]] = {
        "plainly": {},
        "again": {},
        "without graphs": {"cuda_graphs": False},
        "with checkpoints": {"checkpoints": saving},
        "resumed": {"checkpoints": saving | {"resume": first_checkpoint}},
    }
    adapters = {}
    for name, keys in runs.items():
        output.unlink(missing_ok=True)
        job = excerpt.job() | keys | {"output": output.name}
        runner.run_job(job, excerpt.folder, **variant.variables)
        adapters[name] = output.read_bytes()
    if differing := [name for name, it in adapters.items() if it != adapters["plainly"]]:
        raise CheckError(f"the adapter has other bits when trained {', '.join(differing)}")
    return Result(f"the same bits {', '.join(runs)}")


def profile(runner: Runner, variant: Variant, benchmark: Benchmark) -> Result:
    """A run of its own, since profiling waits for every kernel."""
    job = benchmark.job() | {"max_steps": _PROFILED_STEPS}
    output = runner.run_job(job, benchmark.folder, GRAFT_PROFILE="1", **variant.variables)
    table = output[output.index("  seconds   share") :].splitlines()
    # The other lines divide an op's time by the types of its operands.
    ops = [line for line in table if "->" not in line]
    line = f"{variant.name}, {_PROFILED_STEPS} steps; the log has every op and shape"
    return Result(line, details="\n".join(ops[: 1 + _OPS_SHOWN]))
