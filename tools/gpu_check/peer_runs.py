"""Trains the benchmark's model with Transformers + PEFT."""

import gc
import importlib.util
import os
from dataclasses import replace
from typing import Any

import torch
from devtool.shell import parallel_jobs
from peer_settings import Settings

from gpu_check.benchmark import Benchmark, describe_speed
from gpu_check.gradients import save_first_step
from gpu_check.reference import pytorch_device
from gpu_check.step import CheckError, NotApplicableError, Result
from gpu_check.tensor_files import read_tensors


def train_peer(
    benchmark: Benchmark,
    name: str,
    settings: Settings,
    graft_speeds: dict[str, float],
    quant: str = "none",
) -> Result:
    """`graft_speeds` are the tokens a second of the variants to compare with."""
    packages = ["transformers", "peft"]
    packages += ["bitsandbytes"] * (quant != "none") + ["liger_kernel"] * settings.liger
    if missing := [it for it in packages if importlib.util.find_spec(it) is None]:
        raise NotApplicableError(f"Python lacks {' and '.join(missing)}")
    os.environ["HF_HUB_OFFLINE"] = "1"
    torch.set_num_threads(parallel_jobs())
    # Two sequences of an 8B model's activations may not fit. A user would then save memory too.
    chunked = replace(settings, chunked_loss=True)
    for attempt in (settings, chunked, replace(chunked, gradient_checkpointing=True)):
        if steps := _train_if_it_fits(benchmark, name, attempt, quant):
            break
        gc.collect()
        torch.cuda.empty_cache()
    else:
        raise CheckError("it does not fit the GPU, even with recomputation")

    line, figures = describe_speed(steps)
    line += f" on {pytorch_device()}, {attempt}"
    if graft_speeds and pytorch_device() == "cuda":
        best = max(graft_speeds, key=graft_speeds.__getitem__)
        ratio = graft_speeds[best] / figures["tokens_per_second"]
        line += f"; Graft's {best} is {ratio:.2f} times as fast"
    return Result(line, figures=figures | {"settings": str(attempt)})


def _train_if_it_fits(
    benchmark: Benchmark, name: str, settings: Settings, quant: str
) -> list[dict[str, Any]]:
    from peer import Peer

    device = pytorch_device()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    rows = [{"input_ids": ids} for ids in benchmark.read_sequences()]
    try:
        peer = Peer(benchmark.model, quant, rows, settings, device)
        peer.load_adapter(read_tensors(benchmark.adapter))
        save_first_step(benchmark.first_step(name), *peer.differentiate())
        return [peer.step() for _ in range(benchmark.shape.steps)]
    except torch.OutOfMemoryError as error:
        print(f"{settings}: {error}")
        return []
