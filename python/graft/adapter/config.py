"""PEFT's `adapter_config.json`: reading what we can honour, and writing ours."""

import math
import re
from pathlib import Path
from typing import Any

from graft.adapter.tensors import TOKEN_ROWS, tensor_shapes
from graft.errors import InputError
from graft.model.location import revision_of
from graft.model.selection import matches_end, selects
from graft.model.towers import NO_TOWERS, Towers
from graft.options import Options, Settings
from graft.options.adapter_base import require_adapter_config
from graft.options.module_patterns import MODULE_NAME, entries_of, is_name_list, plain_number
from graft.options.parameter_targets import ParameterTargets, end_of
from graft.options.resolve import convert
from graft.options.table import default_of, flag_of
from graft.options.token_lists import ids_by_module, peft_form
from graft.support.console import count
from graft.support.files import read_json_object
from graft.toolchain.compiler import ADAPTED_MODULE, Program

ADAPTER_CONFIG = "adapter_config.json"

_TOKENS = "trainable_token_indices"
_PEFT_DEFAULTS = {"r": 8, "lora_alpha": 8, "lora_dropout": 0}
# These fields are options of the same name and default.
_VARIANT_FIELDS = (
    "use_dora",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "modules_to_save",
    "bias",
)
_OPTION_OF_FIELD = {"r": "lora_r", "lora_alpha": "lora_alpha", "lora_dropout": "lora_dropout"} | {
    field: field for field in _VARIANT_FIELDS
}
# Fields that we read, that only describe, or that matter only beside a field that we refuse.
_HARMLESS_FIELDS = {
    *_OPTION_OF_FIELD,
    _TOKENS,
    "auto_mapping",
    "base_model_name_or_path",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "revision",
    "runtime_config",
    "target_modules",
    "target_parameters",
}
_ACCEPTED_VALUES = {
    "peft_type": ("LORA",),
    "task_type": ("CAUSAL_LM", None),
    # The other initializations alter the base model, or what is trained.
    "init_lora_weights": (True, False, "gaussian", "orthogonal", "eva", "nora"),
}


def adapter_settings(options: Options, folder: Path) -> Settings:
    """Those of the adapter in `folder`. Refuses given `options` that contradict them."""
    path = require_adapter_config(folder)
    names = list(tensor_shapes(folder))

    fields = read_json_object(path)
    try:
        _refuse_unsupported(fields)
        config = _PEFT_DEFAULTS | {
            field: default_of(field) if fields.get(field) is None else fields[field]
            for field in _VARIANT_FIELDS
        }
        config |= {field: fields[field] for field in _PEFT_DEFAULTS if field in fields}
        settings = {name: convert(name, config[field]) for field, name in _OPTION_OF_FIELD.items()}
        parameters = _parameters(fields.get("target_parameters"))
        modules = fields.get("target_modules")
        if parameters and modules is None:  # PEFT then has a default for each type of model.
            modules = sorted(adapted_in(names))
        targets = (
            "" if parameters and not modules else _targets(modules, fields.get("exclude_modules"))
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    # An adapter without trainable tokens may gain some as it is trained further.
    if tokens := trainable_tokens(folder):
        settings[_TOKENS] = tokens
    for name in sorted(options.given & settings.keys() - {"lora_dropout"}):
        if not _is_same(name, getattr(options, name), settings[name]):
            raise InputError(
                f"{flag_of(name)} is {_text(getattr(options, name))}, "
                f"but {path} has {_text(settings[name])}"
            )
    settings["modules_to_save"] = _saved_modules(settings["modules_to_save"], names)
    if "lora_dropout" in options.given:
        del settings["lora_dropout"]
    # Targets have many spellings, so given ones are judged by what they select: `check_targets`.
    if "lora_target_modules" not in options.given:
        settings |= {"lora_target_modules": targets, "allow_unmatched_targets": True}
    # With `all-linear`, PEFT targets a router's parameter even in a model that has no router.
    if parameters and "lora_target_parameters" not in options.given:
        settings |= {"lora_target_parameters": parameters, "allow_unmatched_targets": True}
    return settings


def trainable_tokens(folder: Path) -> str:
    path = require_adapter_config(folder)
    try:
        return convert(_TOKENS, read_json_object(path).get(_TOKENS) or []) or ""
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def refuse_adapter_in_model(options: Options, model_dir: Path) -> None:
    """Transformers applies such an adapter as it loads the model, and PEFT replaces it."""
    if (model_dir / ADAPTER_CONFIG).exists() and not (options.adapter or options.init_adapter):
        raise InputError(
            f"{options.model} holds an adapter beside its model. To use both, write them as one "
            f"with `graft merge --model {options.model} --adapter {model_dir} --output-dir DIR`; "
            f"to use the model alone, copy it without {ADAPTER_CONFIG}"
        )


def check_targets(
    options: Options, program: Program, folder: Path, towers: Towers = NO_TOWERS
) -> None:
    """Requires that the program adapts the very modules that the adapter has weights for."""
    names = [name for name in tensor_shapes(folder) if not towers.hold(name)]
    if trainable_tokens(folder):
        # The runtime would start missing rows from the model's.
        for name in program.parameters:
            if name.endswith(TOKEN_ROWS) and name not in names:
                raise InputError(f"the adapter in {folder} does not fit: it has no {name}")
    stored = adapted_in(names)
    differing = sorted(stored.symmetric_difference(program.adapted_modules))
    if not differing:
        return
    given = sorted(options.given & {"lora_target_modules", "lora_target_parameters"})
    origin = " with ".join(map(flag_of, given)) or f"its {ADAPTER_CONFIG}"
    module = differing[0]
    cause = (
        f"it has weights for {module}, which {origin} does not select in this model"
        if module in stored
        else f"it has no lora_A weight for {module}, which {origin} selects"
    )
    raise InputError(f"the adapter in {folder} does not fit: {cause}")


def adapted_in(tensor_names: list[str]) -> set[str]:
    """The modules, and wrappers of parameters, that have factors among these."""
    return {match["module"] for name in tensor_names if (match := ADAPTED_MODULE.fullmatch(name))}


def adapter_config(options: Options, program: Program) -> dict[str, object]:
    """Newer fields are written only if they are used, so that older PEFT releases load it too."""
    parameters = target_parameters(options, program)
    tokens = options.trainable_token_indices
    is_local = Path(options.model).exists()
    return {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": Path(options.model).resolve() if is_local else options.model,
        "revision": revision_of(options),
        "r": options.lora_r,
        "lora_alpha": plain_number(options.lora_alpha),
        "lora_dropout": float(options.lora_dropout),
        "target_modules": target_modules(program, options.parameter_targets),
        "fan_in_fan_out": not program.transposed_modules.isdisjoint(program.adapted_modules),
        "use_dora": options.use_dora,
        "use_rslora": options.use_rslora,
        "rank_pattern": entries_of(options.ranks),
        "alpha_pattern": entries_of(options.alphas),
        "modules_to_save": options.modules_to_save.split(",") if options.modules_to_save else None,
        "bias": options.bias,
        "inference_mode": True,
        **({_TOKENS: _token_indices(tokens, program)} if tokens else {}),
        **({"target_parameters": parameters} if parameters else {}),
    }


def _token_indices(tokens: str, program: Program) -> list[int] | dict[str, list[int]]:
    """To the compiler a plain list is for every table of tokens, and to PEFT for the main one."""
    indices = peft_form(tokens)
    tables = [it.removesuffix(TOKEN_ROWS) for it in program.parameters if it.endswith(TOKEN_ROWS)]
    is_ambiguous = isinstance(indices, list) and len(tables) > 1
    return dict.fromkeys(tables, ids_by_module(tokens)[""]) if is_ambiguous else indices


def adapted_layers(program: Program, parameters: ParameterTargets) -> list[str]:
    """The adapted modules, without the wrappers of parameters."""
    return [module for module in program.adapted_modules if module not in parameters.by_wrapper]


def target_modules(program: Program, parameters: ParameterTargets) -> list[str]:
    """Leaf names if they select exactly the adapted modules, or else full paths."""
    adapted = adapted_layers(program, parameters)
    leaves = {_leaf(module) for module in adapted}
    selected = {it for it in (*program.linear_modules, *adapted) if _leaf(it) in leaves}
    if selected != set(adapted):
        return sorted(adapted)
    # PEFT would take the name of a shared expert's linear for the routed experts' too.
    return sorted({it if _leaf(it) in parameters.former_linears else _leaf(it) for it in adapted})


def target_parameters(options: Options, program: Program) -> list[str]:
    """The last two parts of their names if those select no others, or else all of them."""
    names = set(options.parameter_targets.names)
    ends = {end_of(name) for name in names}
    return sorted(
        ends if {it for it in program.parameters if end_of(it) in ends} == names else names
    )


def rank_of(options: Options, module: str) -> float:
    return _value_for(options, module, options.ranks, options.lora_r)


def scale_of(options: Options, module: str) -> float:
    """What the product of a module's two factors is multiplied by."""
    rank = rank_of(options, module)
    divisor = math.sqrt(rank) if options.use_rslora else rank
    return _value_for(options, module, options.alphas, options.lora_alpha) / divisor


def _value_for(options: Options, module: str, pattern: str, fallback: float) -> float:
    """`module` may be the wrapper of a parameter, whose name then counts."""
    path = options.parameter_targets.by_wrapper.get(module, module)
    entries = entries_of(pattern).items()
    return next((value for regex, value in entries if matches_end(regex, path)), fallback)


def describe(options: Options, program: Program) -> str:
    parameters = options.parameter_targets
    adapted = adapted_layers(program, parameters)
    linears = [module for module in adapted if module in program.linear_modules]
    modules = f"{len(linears)} of {len(program.linear_modules)} linears"
    if len(adapted) > len(linears):
        modules += f" and {count(len(adapted) - len(linears), 'embedding')}"
    if parameters.names:
        modules += f" and {count(len(parameters.names), 'parameter')}"
    leaves = ", ".join(sorted({*map(_leaf, adapted), *map(end_of, parameters.names)}))
    variants = [
        flag_of(name) if value is True else f"{flag_of(name)} {value}"
        for name in _VARIANT_FIELDS
        if (value := getattr(options, name)) != default_of(name)
    ]
    if parameters.fused:
        variants.append(f"twice the rank and alpha on {parameters.fused}")
    summary = f"rank {options.lora_r}, alpha {options.lora_alpha:g}, on {modules} ({leaves})"
    return ", ".join([summary, *variants])


def _saved_modules(entries: str, tensor_names: list[str]) -> str:
    """Older PEFT releases also saved `input_layernorm` for `norm`, which the tensors then show."""
    names = set(entries.split(",")) - {""}
    owners = {name.rpartition(".")[0] for name in tensor_names if name.endswith(".weight")}
    by_suffix = {
        owner
        for owner in owners
        if owner.endswith(tuple(names))
        and not re.search(r"\.(?:lora_[AB]|base_layer)$", owner)
        and not any(f".{owner}".endswith(f".{name}") for name in names)
    }
    return ",".join(sorted(names | by_suffix))


def _is_same(name: str, given: Any, saved: Any) -> bool:
    # PEFT sorts a pattern's entries as it saves them.
    if name.endswith("_pattern"):
        return entries_of(given) == entries_of(saved)
    # On a wrapper, the modules are saved by their paths.
    if name == "modules_to_save" and given and saved:
        names, paths = given.split(","), saved.split(",")
        is_covered = all(selects(given, path) for path in paths)
        return is_covered and all(any(selects(it, path) for path in paths) for it in names)
    return bool(given == saved)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value) or "none"


def _leaf(module: str) -> str:
    return module.rpartition(".")[2]


def _parameters(value: object) -> str:
    if value is not None and not isinstance(value, list):
        raise InputError(f"target_parameters must be a list of names, not {value!r}")
    return str(convert("lora_target_parameters", value or []))


def _refuse_unsupported(config: dict[str, Any]) -> None:
    unsupported = [
        f"{field} = {value!r}" for field, value in config.items() if _is_unsupported(field, value)
    ]
    if unsupported:
        raise InputError(f"not supported yet: {', '.join(unsupported)}")


def _is_unsupported(field: str, value: object) -> bool:
    if field in _ACCEPTED_VALUES:
        return value not in _ACCEPTED_VALUES[field]
    if field == "layers_to_transform":
        return value not in (None, [])  # 0 is a layer.
    return field not in _HARMLESS_FIELDS and bool(value)


def _targets(value: object, excluded: object) -> str:
    if excluded:
        if value == "all-linear":
            raise InputError("not supported yet: exclude_modules beside all-linear")
        return rf"(?!{_regex('exclude_modules', excluded)}\Z){_regex('target_modules', value)}"
    if value == "all-linear":
        return "all-linear"
    regex = _regex("target_modules", value)
    if isinstance(value, list) and all(map(MODULE_NAME.fullmatch, value)):
        return ",".join(value)
    # To PEFT any string is a regex. The group stops a plain one from reading as a list.
    return value if isinstance(value, str) and not is_name_list(value) else regex


def _regex(field: str, value: object) -> str:
    """For the paths that the field's value selects."""
    if isinstance(value, str) and value:
        return f"(?:{value})"
    if not (isinstance(value, list) and value and all(it and type(it) is str for it in value)):
        raise InputError(f"{field} must be a regex or a list of module names, not {value!r}")
    # A module's name may have any character, which only a regex can spell.
    return rf"(?s:.*\.)?(?:{'|'.join(map(re.escape, value))})"
