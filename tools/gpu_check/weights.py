"""Random weights and adapters, scaled so that every part of the model shows in its gradients."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import workload

from gpu_check.benchmark import Benchmark
from gpu_check.shapes import Shape
from gpu_check.step import Result
from gpu_check.tensor_files import BFLOAT16_BYTES, write_bfloat16_tensors

# Matrices repeat one pool of values, which is quick. A prime, so that no two rows are alike.
_POOL_VALUES = 16_777_213
# An adapter's output, relative to its layer's. With B at zero, A's gradient would be zero too.
_ADAPTER_SHARE = 0.25


def write_weights(benchmark: Benchmark) -> Result:
    shape, parameters = benchmark.shape, benchmark.read_parameters()
    _write(benchmark.weights, [it for it in parameters if not it["trainable"]], shape, seed=0)
    _write(benchmark.adapter, [it for it in parameters if it["trainable"]], shape, seed=1)
    return Result(
        f"{benchmark.weights.stat().st_size / 1e9:.2f} GB in {shape.layers} layers; "
        f"{shape.sequences} sequences of {shape.sequence_tokens:,} tokens a step"
    )


def _deviation_of(name: str, inputs: int, shape: Shape) -> float:
    if "embed_tokens" in name:
        return 1
    if "lora_B" in name:
        return _ADAPTER_SHARE * math.sqrt(inputs) / workload.LORA_ALPHA
    # Each layer adds little to the residual stream, as in GPT-2's initialization. Otherwise the
    # layers would magnify each other's rounding errors, and the bounds would have to be wide.
    is_residual = "o_proj" in name or "down_proj" in name
    return 1 / math.sqrt(inputs * (shape.layers if is_residual else 1))


def _write(path: Path, parameters: list[dict[str, Any]], shape: Shape, seed: int) -> None:
    shapes = {parameter["keys"][0]: parameter["shape"] for parameter in parameters}
    generator = torch.Generator().manual_seed(seed)
    pool_values = min(_POOL_VALUES, sum(map(math.prod, shapes.values())))
    pools: dict[float, memoryview] = {}
    place = 0

    def draw(values: int, mean: float, deviation: float) -> memoryview:
        data = bytearray(BFLOAT16_BYTES * values)
        drawn = torch.normal(mean, deviation, (values,), generator=generator)
        torch.frombuffer(data, dtype=torch.bfloat16).copy_(drawn)
        return memoryview(data)

    def pieces_of(name: str, size: int) -> Iterator[memoryview]:
        nonlocal place
        if len(shapes[name]) == 1:
            # Not ones, with which a norm could ignore its weight.
            yield draw(shapes[name][0], 1, 0.25)
            return
        deviation = _deviation_of(name, shapes[name][1], shape)
        if deviation not in pools:
            pools[deviation] = draw(pool_values, 0, deviation)
        while size > 0:
            piece = pools[deviation][place : place + size]
            yield piece
            size -= len(piece)
            place = (place + len(piece)) % len(pools[deviation])

    write_bfloat16_tensors(path, shapes, pieces_of)
