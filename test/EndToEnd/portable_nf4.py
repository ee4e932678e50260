"""Makes bitsandbytes a reference on every CPU.

Its AVX-512 kernel takes the wrong scales where blocks cross rows.
"""

from functools import cache

import torch
from bitsandbytes.backends.default.ops import _dequantize_4bit_compute
from bitsandbytes.functional import get_4bit_type


def _dequantize(codes, scales, block, quant_type, shape, dtype):
    levels, flat = get_4bit_type(quant_type, device="cpu"), codes.view(torch.uint8).reshape(-1)
    with torch.compiler.set_stance("force_eager"):
        return _dequantize_4bit_compute(flat, scales, levels, block, shape, dtype)


@cache
def use_generic_kernel():
    """For the rest of the process, since the cache keeps the registration alive."""
    library = torch.library.Library("bitsandbytes", "IMPL")
    library.impl("dequantize_4bit", _dequantize, "CPU", allow_override=True)
    return library
