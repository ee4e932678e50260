"""Times PyTorch's attention and cuBLASLt on a layer's shapes.

As in Graft's profiler, each call is waited for, so both sides' times include a launch.
"""

import time
from collections.abc import Callable, Sequence
from statistics import median

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, scaled_dot_product_attention

from gpu_check.reference import pytorch_device
from gpu_check.shapes import Shape

ATTENTION_BACK_ENDS = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
_WARM_UPS = 3
_SAMPLES = 15

# Seconds for one micro-batch, for "forward" and "backward".
PassTimes = dict[str, float]


def time_attention(shape: Shape, back_end: SDPBackend) -> PassTimes:
    """Empty if the back end cannot run here."""
    query, key, value, gradient = (
        _random(shape.sequences_at_once, shape.sequence_tokens, heads, shape.head_size).transpose(
            1, 2
        )
        for heads in (shape.heads, shape.key_heads, shape.key_heads, shape.heads)
    )
    inputs = [tensor.requires_grad_() for tensor in (query, key, value)]

    def attend() -> torch.Tensor:
        return scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)

    try:
        with sdpa_kernel(back_end):
            output = attend()
            return {
                "forward": _time(attend),
                "backward": _time(
                    lambda: torch.autograd.grad(output, inputs, gradient, retain_graph=True)
                ),
            }
    except RuntimeError as error:
        print(f"{back_end.name} cannot run: {error}")
        return {}


def time_matmul(tokens: int, inputs: int, outputs: Sequence[int]) -> PassTimes:
    """Linears that share an input, as one GEMM without adapters, and that input's gradient."""
    if pytorch_device() == "cuda":
        torch.backends.cuda.preferred_blas_library("cublaslt")
    hidden, gradient = _random(tokens, inputs), _random(tokens, sum(outputs))
    weight = _random(sum(outputs), inputs)
    return {
        "forward": _time(lambda: linear(hidden, weight)),
        "backward": _time(lambda: gradient @ weight),
    }


def _random(*sizes: int) -> torch.Tensor:
    return torch.randn(sizes, dtype=torch.bfloat16, device=pytorch_device())


def _time(call: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if pytorch_device() == "cuda" else lambda: None
    samples = []
    for _ in range(_WARM_UPS + _SAMPLES):
        start = time.perf_counter()
        call()
        wait()
        samples.append(time.perf_counter() - start)
    return median(samples[_WARM_UPS:])
