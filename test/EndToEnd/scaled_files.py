"""Writes checkpoints in MXFP4 and block-scaled FP8, and has Transformers decode them."""

import json
import re

import torch
from quantized_files import load_tensors
from safetensors.torch import save_file
from tiny_models import load_model
from torch.nn.functional import pad
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FP8 = torch.float8_e4m3fn
_SCALE_TYPES = {
    "float32": lambda scales: scales,
    "bfloat16": lambda scales: scales.bfloat16(),
    "e8m0": lambda scales: scales.log2().ceil().exp2().to(torch.float8_e8m0fnu),
    "bytes": lambda scales: (scales.log2().ceil() + 127).to(torch.uint8),
}


def write_copy(source, folder, tensors, quantization=None):
    """Of the model in `source`, with other tensors."""
    config = json.loads((source / "config.json").read_text())
    config.pop("quantization_config", None)
    if quantization:
        config["quantization_config"] = quantization
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def _in_whole_tiles(weight, tile):
    return pad(weight.float(), (0, -weight.shape[-1] % tile[1], 0, -weight.shape[-2] % tile[0]))


def _cropped(weight, shape):
    return weight[..., : shape[-2], : shape[-1]].contiguous()


def _decoded_fp8(codes, scales, tile):
    """On the CPU, Transformers takes only whole tiles."""
    whole = _in_whole_tiles(codes, tile).to(FP8)
    return _cropped(Fp8Dequantize(None)._dequantize_one(whole, scales, torch.float32), codes.shape)


def _encoded_fp8(weight, tile, scale_type):
    whole = _in_whole_tiles(weight, tile)
    largest = whole.unflatten(-1, (-1, tile[1])).unflatten(-3, (-1, tile[0])).abs().amax((-1, -3))
    # They lie far apart, so that a neighbour's scale cannot pass for a tile's own.
    scales = _SCALE_TYPES[scale_type](largest / 440 * (1 + 7 * torch.rand_like(largest)))
    divisors = _decoded_fp8(torch.ones_like(weight), scales, tile)
    return (weight / divisors).to(FP8), scales


def write_fp8(source, folder, tile=(128, 128), scale_type="float32", kept=r"$^"):
    """Quantizes the projections, but for those that match `kept`. No `tile` is one for a matrix."""
    torch.manual_seed(2)
    tensors = load_tensors(source)
    for key in list(tensors):
        if re.search(r"(proj\w*|\.w\d)(\.weight)?(?<!bias)$", key) and not re.search(kept, key):
            codes, scales = _encoded_fp8(tensors[key], tile or tensors[key].shape[-2:], scale_type)
            tensors |= {key: codes, f"{key}_scale_inv": scales if tile else scales.squeeze()}
            if not tile:
                tensors[key.replace(".weight", ".activation_scale")] = torch.tensor(0.5)
    config = {
        "quant_method": "fp8",
        "activation_scheme": "dynamic" if tile else "static",
        "weight_block_size": tile,
        "scale_fmt": "ue8m0" if scale_type in ("e8m0", "bytes") else "float",
    }
    return write_copy(source, folder, tensors, config)


def write_fused_fp8(source, folder, **settings):
    """As `write_fp8`, with one tensor for all experts of a layer."""
    fused = write_copy(source, folder / "fused", load_model(source).state_dict())
    return write_fp8(fused, folder, **settings)


def write_mxfp4(source, folder, kept=r"$^"):
    """Gives the experts random codes and scales, but for those that match `kept`."""
    torch.manual_seed(2)
    tensors = load_tensors(source)
    for key in list(tensors):
        if re.search(r"experts\.\w+_proj$", key) and not re.search(kept, key):
            experts, inputs, outputs = tensors.pop(key).shape
            blocks = (experts, outputs, inputs // 32)
            tensors[f"{key}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
            tensors[f"{key}_scales"] = torch.randint(121, 124, blocks, dtype=torch.uint8)
    # As gpt-oss has them.
    skipped = [
        "model.layers.*.self_attn",
        "model.layers.*.mlp.router",
        "model.embed_tokens",
        "lm_head",
    ]
    config = {"quant_method": "mxfp4", "modules_to_not_convert": skipped}
    return write_copy(source, folder, tensors, config)


def decoded_tensors(folder):
    """Those of the same model in floats."""
    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    tensors = load_tensors(folder)
    for key in [key for key in tensors if f"{key}_scale_inv" in tensors]:
        tile = config["weight_block_size"] or tensors[key].shape[-2:]
        tensors[key] = _decoded_fp8(tensors[key], tensors.pop(f"{key}_scale_inv"), tile)
    for key in [key.removesuffix("_blocks") for key in tensors if key.endswith("_blocks")]:
        parts = tensors.pop(f"{key}_blocks"), tensors.pop(f"{key}_scales")
        tensors[key] = convert_moe_packed_tensors(*parts, dtype=torch.float32)
    return {key: it for key, it in tensors.items() if not key.endswith("activation_scale")}
