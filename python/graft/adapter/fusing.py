"""Fuses an adapter that has a linear for each expert, as Transformers 4 built them.

The experts' gate and up projections become one update of twice the rank, whose B is block-diagonal.
"""

import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, adapted_in, rank_of, scale_of
from graft.adapter.tensors import ADAPTER_WEIGHTS, PEFT_PREFIX, tensor_shapes, weights_file
from graft.errors import InputError
from graft.model.conversion import cached_folder, link_other_files
from graft.model.export_cache import frontend_version
from graft.model.outline import Outline
from graft.options import Options
from graft.options.module_patterns import entries_of, plain_number
from graft.options.parameter_targets import ParameterTargets, end_of, fused_pattern_key
from graft.support.console import warn
from graft.support.files import read_json_object, write_json

_OF_AN_EXPERT = re.compile(r"(?P<owner>.+)\.(?P<index>\d{1,6})\.(?P<linear>\w+)\.lora_.+")

# By the name of each fused parameter, and then for each expert, the paths of its linears.
Parts = dict[str, list[list[str]]]


def with_experts_fused(options: Options, folder: Path, graph: Path) -> Path:
    """`folder`, or one in the cache that stands for it. `options` have the adapter's settings."""
    shapes = tensor_shapes(folder)
    parts = _parts(list(shapes), Outline.read(graph))
    if not parts:
        return folder
    _check(options, folder, shapes, parts)
    if options.init_adapter and options.lora_dropout and "lora_dropout" not in options.given:
        warn(f"fused experts take no dropout, so the adapter in {folder} is trained without it")
    files = [weights_file(folder), folder / ADAPTER_CONFIG]
    convert = partial(_fuse, options, folder, parts)
    settings = [frontend_version(), "fused", str(folder.absolute())]
    result = cached_folder(settings, files, f"the experts in {folder}", convert)
    link_other_files(folder.absolute(), result)
    return result


def _parts(names: list[str], outline: Outline) -> Parts:
    # In the model's order, on which the names of the wrappers depend.
    linears: dict[str, list[str]] = defaultdict(list)
    for old, new in outline.former_linears.items():
        linears[new].append(old)
    ends = set(map(end_of, outline.experts))
    counts: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(linears, 0))
    for match in filter(None, map(_OF_AN_EXPERT.fullmatch, names)):
        leaf = outline.former_linears.get(match["linear"], "")
        if f"{match['owner'].rpartition('.')[2]}.{leaf}" in ends:
            of_owner = counts[match["owner"]]
            of_owner[leaf] = max(of_owner[leaf], int(match["index"]) + 1)
    return {
        f"{owner}.{leaf}": [[f"{owner}.{it}.{old}" for old in linears[leaf]] for it in range(count)]
        for owner, of_owner in counts.items()
        for leaf, count in of_owner.items()
        if count
    }


def _check(
    options: Options, folder: Path, shapes: dict[str, tuple[int, ...]], parts: Parts
) -> None:
    def refuse(cause: str) -> InputError:
        return InputError(f"cannot fuse the experts of the adapter in {folder}: {cause}")

    if options.use_dora:
        raise refuse("fused experts take no DoRA")
    usual = (options.lora_r, scale_of(options, ""))
    for experts in parts.values():
        for module in (it for modules in experts for it in modules):
            if (rank_of(options, module), scale_of(options, module)) != usual:
                raise refuse(f"{module} has a rank or an alpha of its own")
            for factor, rank_dim in (("lora_A.weight", 0), ("lora_B.weight", 1)):
                shape = shapes.get(f"{module}.{factor}")
                if shape is None:
                    raise refuse(f"it has no {module}.{factor}")
                first = shapes[f"{experts[0][0]}.{factor}"]
                if shape != first or len(shape) != 2 or shape[rank_dim] != options.lora_r:
                    raise refuse(f"{module}.{factor} has the shape {list(shape)}")


# The rest runs in the worker.


def _fuse(options: Options, source: Path, parts: Parts, folder: Path) -> None:
    import torch
    from safetensors.torch import load_file

    from graft.frontend.tensor_files import save_tensors

    tensors = load_file(weights_file(source))

    def take(modules: list[str], factor: str) -> list[torch.Tensor]:
        return [tensors.pop(f"{PEFT_PREFIX}{it}.{factor}.weight") for it in modules]

    wrappers = ParameterTargets(tuple(parts)).by_wrapper
    for wrapper, name in wrappers.items():
        rows = [it for modules in parts[name] for it in take(modules, "lora_A")]
        blocks = [torch.block_diag(*take(modules, "lora_B")) for modules in parts[name]]
        tensors[f"{PEFT_PREFIX}{wrapper}.lora_A.weight"] = torch.cat(rows)
        tensors[f"{PEFT_PREFIX}{wrapper}.lora_B.weight"] = torch.stack(blocks, -1).flatten(1)
    save_tensors(tensors, folder / ADAPTER_WEIGHTS)

    ranks, alphas = entries_of(options.rank_pattern), entries_of(options.alpha_pattern)
    for name, experts in parts.items():
        if (count := len(experts[0])) > 1:
            key = fused_pattern_key(name.rpartition(".")[2])
            # The scale stays what it was trained with.
            alpha = options.lora_alpha * (math.sqrt(count) if options.use_rslora else count)
            ranks, alphas = (
                {key: count * options.lora_r} | ranks,
                {key: plain_number(alpha)} | alphas,
            )
    adapted = adapted_in([key.removeprefix(PEFT_PREFIX) for key in tensors])
    changes = {
        "target_modules": sorted(adapted - wrappers.keys()),
        "exclude_modules": None,
        "target_parameters": list(parts),
        "rank_pattern": ranks,
        "alpha_pattern": alphas,
        "lora_dropout": 0,
    }
    write_json(folder / ADAPTER_CONFIG, read_json_object(source / ADAPTER_CONFIG) | changes)
