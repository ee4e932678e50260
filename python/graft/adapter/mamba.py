"""The module that PEFT will not adapt in some models, since their fused kernel would skip it."""

from pathlib import Path

from graft.errors import InputError
from graft.model.folder import CONFIG
from graft.options import Options, Settings
from graft.support.files import read_json_object

# PEFT goes by these names, and not by what a model is made of.
_MODEL_TYPES = ("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h")
_SKIPPED = "out_proj"


def exclusions(options: Options, model_dir: Path) -> Settings:
    """What keeps `all-linear` to an adapter that PEFT loads."""
    targets = [name.strip() for name in options.lora_target_modules.split(",")]
    if "all-linear" not in targets or _SKIPPED in targets or not _is_restricted(model_dir):
        return {}
    names = {*options.lora_exclude_modules.split(","), _SKIPPED} - {""}
    return {"lora_exclude_modules": ",".join(sorted(names))}


def check_adapted(modules: list[str], model_dir: Path) -> None:
    skipped = [module for module in modules if module.rpartition(".")[2] == _SKIPPED]
    if skipped and _is_restricted(model_dir):
        raise InputError(
            f"PEFT would not load an adapter on {skipped[0]}, which this model's fused Mamba "
            f"kernel skips; add --lora-exclude-modules {_SKIPPED}"
        )


def _is_restricted(model_dir: Path) -> bool:
    return read_json_object(model_dir / CONFIG).get("model_type") in _MODEL_TYPES
