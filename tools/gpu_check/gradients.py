"""Holds a trainer's first gradients to an fp32 reference, and to the other trainers'.

Each tensor has its own bound: a multiple of the error that PyTorch makes on it in bf16.
"""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import median

import torch
from matching import BFLOAT16_RATIO, distance

from gpu_check.benchmark import Benchmark
from gpu_check.reference import ReferenceModel, pytorch_device
from gpu_check.step import CheckError, Result, Results, Status, passed_figures
from gpu_check.tensor_files import Tensors, read_tensors

# However noisy PyTorch's own gradient is. A wider bound would let real faults through.
_WIDEST_BOUND = 0.1
# The first loss is a mean of independent errors. This many standard errors of it are allowed.
_LOSS_DEVIATIONS = 6
# Two trainers that round independently are this much farther from each other than from the truth.
_BOTH_ROUND = math.sqrt(2)
_REFERENCE = "fp32"
_FAILURES_SHOWN = 3


def save_first_step(path: Path, loss: float, gradients: Tensors) -> None:
    """`gradients` go by PEFT's keys, in the layout of its files."""
    torch.save({"loss": loss, "gradients": gradients}, path)


def compute_reference(benchmark: Benchmark) -> Result:
    device = pytorch_device()
    # Whatever the environment says: TF32 has only three more bits than bf16.
    torch.set_float32_matmul_precision("highest")
    weights, adapter = (read_tensors(it, device) for it in (benchmark.weights, benchmark.adapter))
    (losses, gradients), (rounded_losses, rounded) = (
        ReferenceModel(benchmark.shape, weights, adapter, dtype).differentiate(
            benchmark.read_sequences()
        )
        for dtype in (torch.float32, torch.bfloat16)
    )
    errors = _errors(rounded, gradients)
    if broken := [key for key, error in errors.items() if not math.isfinite(error)]:
        raise CheckError(f"PyTorch's gradient of {_short(broken[0])} is zero or not finite")
    bounds = {key: min(BFLOAT16_RATIO * error, _WIDEST_BOUND) for key, error in errors.items()}
    noise = (rounded_losses - losses).double()
    loss_bound = BFLOAT16_RATIO * abs(noise.mean().item())
    loss_bound += _LOSS_DEVIATIONS * noise.std().item() / math.sqrt(len(noise))
    loss = losses.double().mean().item()
    save_first_step(benchmark.trusted_first_step(_REFERENCE), loss, gradients)
    return Result(
        f"on {device}; bounds of {min(bounds.values()):.1%} to {max(bounds.values()):.1%} for "
        f"{len(bounds)} gradients; loss {loss:.4f} within {loss_bound:.4f}",
        figures={
            "loss": loss,
            "loss_bound": loss_bound,
            "bfloat16_errors": errors,
            "bounds": bounds,
        },
    )


def check_gradients(
    benchmark: Benchmark,
    results: Results,
    trainer: str,
    others: Sequence[str],
    must_differ_from: str | None = None,
) -> Result:
    """Of `others`, only those count whose own gradients have passed."""
    reference = results["reference"].figures
    bounds = reference["bounds"]
    loss, gradients = _load_first_step(benchmark.first_step(trainer))
    allowances = {_REFERENCE: 1.0} | {
        name: _BOTH_ROUND
        for name in others
        if name != trainer and passed_figures(results, f"gradients-{name}")
    }
    errors = {
        name: _errors(gradients, _load_first_step(benchmark.trusted_first_step(name))[1])
        for name in allowances
    }
    shares = {
        name: {key: errors[name][key] / (allowance * bound) for key, bound in bounds.items()}
        for name, allowance in allowances.items()
    }

    # For each tensor that is off, the first that it disagrees with. A NaN disagrees with all.
    wrong: dict[str, str] = {}
    for name, key in product(shares, bounds):
        if not shares[name][key] <= 1:
            wrong.setdefault(key, name)
    worst = sorted(wrong.items(), key=lambda it: -shares[it[1]][it[0]])[:_FAILURES_SHOWN]
    faults = [f"{_short(key)} is {errors[name][key]:.1%} from {name}" for key, name in worst]
    if must_differ_from in errors and not any(errors[must_differ_from].values()):
        faults.append(f"the bits are those of {must_differ_from}, so no other kernel ran")
    if not abs(loss - reference["loss"]) <= reference["loss_bound"]:
        faults.append(f"the loss is {loss:.4f}, not {reference['loss']:.4f}")
    if not faults:
        benchmark.first_step(trainer).replace(benchmark.trusted_first_step(trainer))

    line = f"{len(wrong)} of {len(bounds)} tensors are off; " if wrong else ""
    line += f"median error {median(errors[_REFERENCE].values()):.1%}; worst share of a bound: "
    line += ", ".join(f"{name} {max(it.values()):.2f}" for name, it in shares.items())
    figures = {"loss": loss, "failed": sorted(wrong), "errors": errors}
    return Result(line, Status.FAIL if faults else Status.PASS, "\n".join(faults), figures)


def compare_gradients(benchmark: Benchmark, results: Results, trainer: str, other: str) -> Result:
    """For quantized weights, of which there is no reference, against the peer's own."""
    bounds = results["reference"].figures["bounds"]
    actual, expected = (_load_first_step(benchmark.first_step(it))[1] for it in (trainer, other))
    errors = _errors(actual, expected)
    shares = {key: errors[key] / (_BOTH_ROUND * bound) for key, bound in bounds.items()}
    wrong = sorted(key for key, share in shares.items() if not share <= 1)
    line = f"{len(wrong)} of {len(bounds)} tensors are off; " if wrong else ""
    line += f"median distance from {other} {median(errors.values()):.1%}; "
    line += f"worst share of a bound {max(shares.values()):.2f}"
    return Result(line, Status.FAIL if wrong else Status.PASS, figures={"failed": wrong})


def _load_first_step(path: Path) -> tuple[float, Tensors]:
    content = torch.load(path, weights_only=True)
    return content["loss"], content["gradients"]


def _errors(actual: Tensors, expected: Tensors) -> dict[str, float]:
    if odd := actual.keys() ^ expected.keys():
        raise CheckError(f"only one side has a gradient of {min(odd)}")
    return {key: distance(actual[key], tensor).item() for key, tensor in expected.items()}


def _short(key: str) -> str:
    return key.removeprefix("base_model.model.model.").removesuffix(".weight")
