"""The steps of `run`, the most valuable first, with their time limits and what each needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from peer_settings import Settings

from gpu_check import kernel_times, training
from gpu_check.benchmark import Benchmark
from gpu_check.build import TOOLS, build_runtime
from gpu_check.commands import Runner
from gpu_check.conformance import check_conformance
from gpu_check.gradients import check_gradients, compare_gradients, compute_reference
from gpu_check.parity import check_parity, check_randomized_runs
from gpu_check.peer_runs import train_peer
from gpu_check.step import NotApplicableError, Result, Results, Step, passed_figures
from gpu_check.variants import (
    DEFAULT,
    HOPPER,
    HOPPER_ALWAYS,
    HOPPER_ATTENTION,
    HOPPER_MATMUL,
    PORTABLE,
    QLORA,
    Variant,
)
from gpu_check.weights import write_weights

_VARIANTS = (PORTABLE, HOPPER, HOPPER_ATTENTION, HOPPER_MATMUL)
_PEER = "peer"
# The conformance suites that a Hopper switch bears on.
_SUITES = {HOPPER_ATTENTION: "Attention", HOPPER_MATMUL: "JointMatmuls"}
_CASES_OF_KERNEL = {"attention": "Attention.*", "matmul": "*Products.*"}
_SUITE_SECONDS = 60


def steps_of_kernel(kernel: str) -> tuple[list[str], str]:
    """The steps that check and time it without the whole model, and a filter for its cases."""
    steps = ["conformance", f"conformance-hopper-{kernel}", f"time-{kernel}"]
    return steps, _CASES_OF_KERNEL[kernel]


class StepList:
    """`results` grows as the steps run, and each action reads it when its turn comes."""

    def __init__(
        self, work: Path, tools: Path | None, results: Results, cases: str | None, patience: float
    ) -> None:
        self._work, self._results, self._cases, self._patience = work, results, cases, patience
        self._must_build = tools is None
        self._runner = Runner((tools or TOOLS).absolute(), "cuda")
        self._benchmark, self._excerpt = Benchmark(work / "benchmark"), Benchmark(work / "excerpt")

    def all(self) -> list[Step]:
        repeat = self._for_variant(training.check_repeatable, DEFAULT, self._excerpt)
        return [
            *self._preparation(),
            *self._training(PORTABLE),
            *self._training(HOPPER),
            self._conformance(PORTABLE),
            self._conformance(HOPPER_ATTENTION),
            self._conformance(HOPPER_MATMUL),
            *self._kernel_times(),
            self._step("repeat", repeat, 60, "device", "excerpt-weights"),
            self._peer(_PEER),
            self._gradients(_PEER),
            *self._training(HOPPER_ATTENTION),
            *self._training(HOPPER_MATMUL),
            *self._parity(),
            self._step("profile", self._profile, 100, "device", "weights"),
            *self._qlora(),
            self._peer("peer-compiled-2", batches=2, compile=True),
            self._peer("peer-compiled", compile=True),
            self._peer("peer-liger-2", batches=2, liger=True),
            self._peer("peer-2", batches=2),
            self._peer("peer-qlora-compiled-2", QLORA.quant, batches=2, compile=True),
            self._peer("peer-qlora-liger-2", QLORA.quant, batches=2, liger=True),
        ]

    def _preparation(self) -> list[Step]:
        """The build leaves the disk and the GPU idle, so the reference is made meanwhile."""
        build = partial(build_runtime, self._work / "third-party")
        builds = [self._step("build", build, 360, is_concurrent=True)] if self._must_build else []
        lasting = partial(self._step, is_concurrent=True, is_lasting=True)
        return [
            *builds,
            lasting("weights", partial(write_weights, self._benchmark), 150),
            lasting("reference", partial(compute_reference, self._benchmark), 150, "weights"),
            self._step("device", self._describe_device, 30, *(step.name for step in builds)),
        ]

    def _train(self, variant: Variant) -> Step:
        action = self._for_variant(training.train, variant, self._benchmark)
        return self._step(f"train-{variant.name}", action, 100, "device", "weights")

    def _training(self, variant: Variant) -> list[Step]:
        must_differ_from = PORTABLE.name if variant.is_forced else None
        return [self._train(variant), self._gradients(variant.name, must_differ_from)]

    def _qlora(self) -> list[Step]:
        steps = [self._train(QLORA), self._peer("peer-qlora", QLORA.quant)]
        action = partial(compare_gradients, self._benchmark, self._results, "qlora", "peer-qlora")
        needs = ("reference", *(step.name for step in steps))
        return [*steps, self._step("gradients-qlora", action, 30, *needs)]

    def _gradients(self, trainer: str, must_differ_from: str | None = None) -> Step:
        others = [*(variant.name for variant in _VARIANTS), _PEER]
        action = partial(
            check_gradients, self._benchmark, self._results, trainer, others, must_differ_from
        )
        return self._step(f"gradients-{trainer}", action, 30, f"train-{trainer}", "reference")

    def _conformance(self, variant: Variant) -> Step:
        cases, suites = self._cases or "*", _SUITES.get(variant, "*")
        seconds = _SUITE_SECONDS * self._patience
        action = self._for_variant(check_conformance, variant, cases, suites, seconds)
        name = "conformance" if variant == PORTABLE else f"conformance-{variant.name}"
        # Longer than a suite's limit, so that the others' results outlive one that hangs.
        return self._step(name, action, 2 * _SUITE_SECONDS, "device", part=self._cases or "")

    def _kernel_times(self) -> list[Step]:
        def measure(timer: kernel_times.Timer, hopper: Variant) -> Result:
            variants = [PORTABLE, hopper] if self._is_hopper() else [PORTABLE]
            return timer(self._runner, variants, self._excerpt)

        attention = partial(measure, kernel_times.time_attention, HOPPER_ATTENTION)
        matmuls = partial(measure, kernel_times.time_matmuls, HOPPER_MATMUL)
        weights = partial(write_weights, self._excerpt)
        return [
            self._step("excerpt-weights", weights, 30, is_lasting=True),
            self._step("time-attention", attention, 60, "device", "excerpt-weights"),
            self._step("time-matmul", matmuls, 60, "device", "excerpt-weights"),
        ]

    def _parity(self) -> list[Step]:
        steps = []
        for variant, pattern, suffix in ((PORTABLE, "*", ""), (HOPPER_ALWAYS, "*-bf16", "-hopper")):
            for folder in sorted((self._work / "parity").glob(pattern)):
                action = self._for_variant(check_parity, variant, folder)
                steps.append(self._step(f"parity-{folder.name}{suffix}", action, 30, "device"))
        drawn = self._for_variant(check_randomized_runs, DEFAULT, self._work / "drawn")
        return [*steps, self._step("parity-drawn", drawn, 90, "device")]

    def _peer(self, name: str, quant: str = "none", batches: int = 1, **choices: bool) -> Step:
        """Its micro-batch is as large as so many `batches` of Graft's."""

        def train() -> Result:
            speeds = {
                variant.name: self._results[f"train-{variant.name}"].figures["tokens_per_second"]
                for variant in (*_VARIANTS, QLORA)
                if variant.quant == quant and self._is_correct(variant)
            }
            rows = batches * self._benchmark.shape.sequences_at_once
            settings = Settings("bfloat16", rows, **choices)
            return train_peer(self._benchmark, name, settings, speeds, quant)

        return self._step(f"train-{name}", train, 150 if choices else 90, "weights")

    def _profile(self) -> Result:
        variant = HOPPER if self._is_correct(HOPPER) else PORTABLE
        return training.profile(self._runner, variant, self._benchmark)

    def _describe_device(self) -> Result:
        machine = self._runner.read_machine()
        return Result(", ".join(f"{key} {it}" for key, it in machine.items()), figures=machine)

    def _is_hopper(self) -> bool:
        return bool(self._results["device"].figures["simd"] == "sm_90")

    def _is_correct(self, variant: Variant) -> bool:
        names = (f"train-{variant.name}", f"gradients-{variant.name}")
        return all(passed_figures(self._results, name) for name in names)

    def _for_variant(
        self, action: Callable[..., Result], variant: Variant, *arguments: object
    ) -> Callable[[], Result]:
        def act() -> Result:
            if variant.needs_hopper and not self._is_hopper():
                raise NotApplicableError("the GPU's compute capability is not 9.0")
            return action(self._runner, variant, *arguments)

        return act

    def _step(
        self, name: str, action: Callable[[], Result], seconds: float, *needs: str, **traits: Any
    ) -> Step:
        return Step(name, action, seconds * self._patience, needs, **traits)
