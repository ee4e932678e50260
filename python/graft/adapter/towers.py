"""An adapter on a multimodal wrapper, whose towers Graft neither runs nor trains.

What the adapter holds for them is passed on by a run, and merged from the files.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from graft.adapter.config import ADAPTER_CONFIG, adapted_layers, scale_of
from graft.adapter.merging import Update, factors_of
from graft.adapter.tensors import PEFT_PREFIX, model_name, tensor_shapes
from graft.errors import InputError
from graft.model.conversion import loaded_names_in
from graft.model.towers import Towers
from graft.options import Options
from graft.support.files import read_json_object
from graft.support.worker import call_in_worker
from graft.toolchain.compiler import Program

_SAVED = ".modules_to_save."
# With all biases trained, PEFT's files repeat those of a saved module, and of its original.
_REPEATED = re.compile(r"\.(?:modules_to_save|original_module)\.")


@dataclass(frozen=True)
class TowerTensor:
    """An entry of `graft-convert`'s job. All but `name` are keys of the adapter's file."""

    name: str
    replacement: str | None
    update: Update | None
    transposed_factors: bool


def tower_keys(folder: Path | None, towers: Towers) -> list[str]:
    """Those of the adapter in `folder`."""
    if folder is None or not towers.paths:
        return []
    return [PEFT_PREFIX + name for name in tensor_shapes(folder) if towers.hold(name)]


def is_only_for_towers(folder: Path, towers: Towers) -> bool:
    return 0 < len(tower_keys(folder, towers)) == len(tensor_shapes(folder))


def selection_fields(
    options: Options, program: Program, towers: Towers, origin: Path | None
) -> dict[str, object]:
    """The fields by which PEFT selects no module of a tower that the adapter has nothing for.

    `origin` is the adapter that the run starts from.
    """
    if origin is not None and tower_keys(origin, towers):
        fields = read_json_object(origin / ADAPTER_CONFIG)
        parameters = {"target_parameters"} & fields.keys()
        return {it: fields.get(it) for it in ("target_modules", "exclude_modules", *parameters)}
    if not towers.paths:
        return {}
    # A tower may have a module of any name. With mere names, the class of the text model alone
    # would also take the adapter, and load none of its weights.
    saved = sorted({name.partition(_SAVED)[0] for name in program.parameters if _SAVED in name})
    targets = options.parameter_targets
    return {
        "target_modules": sorted(adapted_layers(program, targets)),
        "modules_to_save": saved or None,
        **({"target_parameters": sorted(targets.names)} if targets.names else {}),
    }


def plan_tower_tensors(
    options: Options, model_dir: Path, adapter_keys: list[str], stored_keys: list[str]
) -> list[TowerTensor]:
    """What a merge makes of the adapter's tensors for the towers, which have `stored_keys`."""
    by_tensor: dict[str, list[str]] = defaultdict(list)
    for key in adapter_keys:
        if not _REPEATED.search(key):
            by_tensor[model_name(key)].append(key)
    if not by_tensor:
        return []
    wanted = [*by_tensor, *stored_keys]
    loaded = call_in_worker(loaded_names_in, model_dir, wanted, options.trust_remote_code)
    stored_as = {loaded[key]: key for key in stored_keys if key in loaded}

    tensors = []
    for name, keys in by_tensor.items():
        if (stored := stored_as.get(loaded.get(name, ""))) is None:
            raise InputError(
                f"cannot merge the adapter: the model's files have no tensor that is loaded, "
                f"as it is, into {name}"
            )
        tensors.append(_tower_tensor(options, stored, name, keys))
    return tensors


def _tower_tensor(options: Options, stored: str, name: str, keys: list[str]) -> TowerTensor:
    module = name.removesuffix(".weight")
    is_embedding = any(".lora_embedding_" in key for key in keys)
    whole = next(
        (key for key in keys if key.endswith(name.rpartition(".")[2]) and ".lora_" not in key), None
    )
    others = set(keys) - {whole}
    if not others:
        return TowerTensor(stored, whole, None, transposed_factors=False)
    update = factors_of(
        PEFT_PREFIX + module, scale_of(options, module), options, is_embedding=is_embedding
    )
    if differing := others ^ ({update.left, update.right, update.magnitude} - {None}):
        key = min(map(str, differing))
        cause = f"Graft cannot apply {key}" if key in others else f"it has no {key}"
        raise InputError(f"cannot merge the adapter: {cause}")
    return TowerTensor(stored, whole, update, transposed_factors=is_embedding)
