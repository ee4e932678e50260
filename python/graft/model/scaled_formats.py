"""Finds the weights that a checkpoint holds in MXFP4 or in block-scaled FP8.

Their configs are vague about which those are, so the files decide. Only a plan without them takes
the config at its word. The outcome is the entries of the compiler's `quant-stored`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from graft.errors import InputError
from graft.model.weights import StoredTensor

METHODS = ("mxfp4", "fp8")
_BLOCKS, _BLOCK_SCALES, _TILE_SCALES = "_blocks", "_scales", "_scale_inv"
_USUAL_TILE = [128, 128]
_INDEX = re.compile(r"(?<=\.)\d+(?=\.)")


def scaled_settings(config: dict[str, Any], tensors: Mapping[str, StoredTensor]) -> dict[str, Any]:
    """`config` is a `quantization_config` with one of `METHODS`."""
    method = config["quant_method"]
    tile = _tile_of(config) if method == "fp8" else None
    if not tensors:
        entries = _entries_by_config(config)
    elif method == "mxfp4":
        packed = {key.removesuffix(_BLOCKS) for key in tensors if key.endswith(_BLOCKS)}
        _require_scales({key + _BLOCK_SCALES for key in packed}, tensors)
        entries = _entries_by_keys(packed, tensors, method)
    else:
        packed = {key for key in tensors if key + _TILE_SCALES in tensors}
        packed |= {key for key, it in tensors.items() if it.header.dtype == "F8_E4M3"}
        _require_scales({key + _TILE_SCALES for key in packed}, tensors)
        for key in sorted(packed):
            _check_tiles(key, tensors, tile)
        entries = _entries_by_keys(packed, tensors, method)
    return {"stored_formats": ";".join(entries), "stored_tile_columns": tile[1] if tile else 0}


def format_in(stored_formats: str) -> str:
    """The last entry is never an exception."""
    return stored_formats.rpartition("=")[2]


def _tile_of(config: dict[str, Any]) -> list[int] | None:
    """None for one scale a matrix."""
    if config.get("expert_dtype", "fp8") != "fp8":
        raise InputError(
            f"Graft loads fp8 experts, not those of expert_dtype {config['expert_dtype']}"
        )
    tile = config.get("weight_block_size", _USUAL_TILE)
    if tile is None:
        return None
    is_pair = isinstance(tile, list) and [type(side) for side in tile] == [int, int]
    if not is_pair or not all(0 < side < 2**31 and side.bit_count() == 1 for side in tile):
        raise InputError(f"weight_block_size must be two powers of two, not {tile}")
    return list(tile)


def _require_scales(keys: set[str], tensors: Mapping[str, StoredTensor]) -> None:
    if missing := keys - tensors.keys():
        raise InputError(f"the files lack the scales {min(missing)}")


def _check_tiles(key: str, tensors: Mapping[str, StoredTensor], tile: list[int] | None) -> None:
    """The runtime tells the tiles by the number of scales, and checks all else."""
    shape, grid = tensors[key].header.shape, tensors[key + _TILE_SCALES].header.shape
    if tile is None or len(shape) < 2:
        return
    needed = (*shape[:-2], -(-shape[-2] // tile[0]), -(-shape[-1] // tile[1]))
    if grid != needed:
        raise InputError(
            f"with weight_block_size {tile}, {key}{_TILE_SCALES} must have the shape "
            f"{list(needed)}, but has {list(grid)}"
        )


def _entries_by_keys(packed: set[str], keys: Iterable[str], method: str) -> list[str]:
    """One for each kind of weight, after one for each layer where that kind is not packed."""
    kinds = {_regex_of(key, kept_indices=0) for key in packed}
    plain = (key for key in keys if key not in packed and _regex_of(key, kept_indices=0) in kinds)
    exceptions = {_regex_of(key, kept_indices=1) for key in plain}
    return [f"{it}=none" for it in sorted(exceptions)] + [f"{it}={method}" for it in sorted(kinds)]


def _regex_of(key: str, *, kept_indices: int) -> str:
    """For all keys that differ only in the later indices, such as an expert's."""
    first, *rest = (re.sub(r"\W", ".", part) for part in _INDEX.split(key))
    indices = _INDEX.findall(key)[:kept_indices]
    indices += [r"\d+"] * (len(rest) - len(indices))
    return "^" + first + "".join(map(str.__add__, indices, rest))


def _entries_by_config(config: dict[str, Any]) -> list[str]:
    skipped = config.get("modules_to_not_convert") or config.get("ignored_layers") or []
    if not isinstance(skipped, list) or not all(isinstance(entry, str) for entry in skipped):
        raise InputError("modules_to_not_convert must be a list of module names")
    names = (re.sub(r"[^\w*]", ".", name).replace("*", ".*") for name in [*skipped, "lm_head"])
    exceptions = [rf"{name}\..*=none" for name in names]
    is_only_experts = config["quant_method"] == "mxfp4"
    return [*exceptions, r"experts\.\w+=mxfp4" if is_only_experts else ".*=fp8"]
