"""Reads quantized files as docs/reference/quantization-formats.md specifies them, without Graft."""

import json
from fractions import Fraction

import ml_dtypes
import numpy as np
import torch
from bitsandbytes.functional import QuantState, dequantize_4bit
from safetensors.torch import load_file, save_file

ML_DTYPES = {
    "fp6": ml_dtypes.float6_e3m2fn,
    "fp8": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2": ml_dtypes.float8_e5m2,
    "mxfp4": ml_dtypes.float4_e2m1fn,
}
BITS = {"fp6": 6, "fp8": 8, "fp8_e5m2": 8, "fp12": 12, "mxfp4": 4}
_STATE = ".quant_state."
# E4M7, with subnormals, and with no code for infinity or NaN.
_FP12_SIZES = [
    Fraction(mantissa + (128 if exponent else 0), 128) * Fraction(2) ** (max(exponent, 1) - 7)
    for exponent in range(16)
    for mantissa in range(128)
]


def values_by_code(name):
    if name in ML_DTYPES:
        return np.arange(2 ** BITS[name], dtype=np.uint8).view(ML_DTYPES[name]).astype(np.float32)
    sizes = np.array(_FP12_SIZES, dtype=np.float32)
    return np.concatenate([sizes, -sizes])


def finite_sizes(name):
    values = values_by_code(name)
    return values[np.isfinite(values) & ~np.signbit(values)]


def nearest_codes(name, values):
    sizes = finite_sizes(name).astype(np.float64)
    values = values.clip(-sizes[-1], sizes[-1])
    if name in ML_DTYPES:
        return values.astype(ML_DTYPES[name]).view(np.uint8)
    # These differences are exact in fp64.
    size = np.abs(values).astype(np.float64)
    above = np.searchsorted(sizes, size).clip(1)
    up, down = sizes[above] - size, size - sizes[above - 1]
    codes = np.where((up < down) | ((up == down) & (above % 2 == 0)), above, above - 1)
    return codes + len(sizes) * np.signbit(values)


def load_tensors(folder):
    files = sorted(folder.glob("model*.safetensors"))
    return {name: tensor for path in files for name, tensor in load_file(path).items()}


def states(tensors):
    """By the name of each quantized weight."""
    return {
        key.partition(_STATE)[0]: json.loads(bytes(tensor.tolist()))
        for key, tensor in tensors.items()
        if _STATE in key
    }


def codes_of(tensors, name, state):
    bits, count = BITS[state["quant_type"]], np.prod(state["shape"])
    stream = np.unpackbits(tensors[name].numpy(), bitorder="little")
    assert len(stream) - 8 < count * bits <= len(stream)
    return stream[: count * bits].reshape(-1, bits) @ (1 << np.arange(bits))


def scales_of(tensors, name):
    scales = tensors[f"{name}.scales"].numpy()
    is_byte = scales.dtype == np.uint8
    return scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float32) if is_byte else scales


def dequantized(folder):
    """All of the model's tensors. Quantized ones are in fp32, and never transposed."""
    tensors = load_tensors(folder)
    for name, state in states(tensors).items():
        parts = {key: tensors.pop(key) for key in list(tensors) if key.startswith(f"{name}.")}
        if state["quant_type"] in BITS:
            values = values_by_code(state["quant_type"])[codes_of(tensors, name, state)]
            scales = scales_of(parts, name).repeat(state["blocksize"])
            tensors[name] = torch.tensor(values * scales[: len(values)]).view(state["shape"])
        else:
            own = QuantState.from_dict(parts, device="cpu")
            own.dtype = torch.float32
            tensors[name] = dequantize_4bit(tensors[name].view(torch.uint8).view(-1, 1), own)
    return tensors


def write_dequantized(folder, destination):
    """The same model in floats."""
    config = json.loads((folder / "config.json").read_text())
    del config["quantization_config"]
    (destination / "config.json").write_text(json.dumps(config))
    tensors = dequantized(folder)
    if config["model_type"] == "gpt2":
        for name in states(load_tensors(folder)):
            if ".c_" in name:
                tensors[name] = tensors[name].T.contiguous()
    if config["model_type"] == "gpt_oss":
        for name in states(load_tensors(folder)):
            if ".experts." in name:
                tensors[name] = tensors[name].mT.contiguous()
    save_file(tensors, destination / "model.safetensors", {"format": "pt"})
    return destination
