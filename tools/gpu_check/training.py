"""Trains the benchmark's model with Graft. The run that is timed is the one that is checked."""

from gpu_check.benchmark import Benchmark, describe_speed
from gpu_check.commands import Runner, read_metrics
from gpu_check.gradients import save_first_step
from gpu_check.step import Result
from gpu_check.tensor_files import read_tensors
from gpu_check.variants import Variant

_PROFILED_STEPS = 2
_OPS_SHOWN = 8


def train(runner: Runner, variant: Variant, benchmark: Benchmark) -> Result:
    path = benchmark.folder / "dump.safetensors"
    job = benchmark.job() | {"dump": path.name, "dump_frozen": False}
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
    return Result(line, figures=figures)


def profile(runner: Runner, variant: Variant, benchmark: Benchmark) -> Result:
    """A run of its own, since profiling waits for every kernel."""
    job = benchmark.job() | {"max_steps": _PROFILED_STEPS}
    output = runner.run_job(job, benchmark.folder, GRAFT_PROFILE="1", **variant.variables)
    table = output[output.index("  seconds   share") :].splitlines()
    # The other lines divide an op's time by the types of its operands.
    ops = [line for line in table if "->" not in line]
    line = f"{variant.name}, {_PROFILED_STEPS} steps; the log has every op and shape"
    return Result(line, details="\n".join(ops[: 1 + _OPS_SHOWN]))
