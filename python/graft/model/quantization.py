"""A model's `quantization_config`: the options that it stands for, and how to write one.

The formats of a model that was saved quantized follow from its config, so a plan needs no weights.
The runtime checks the files against them. `scaled_formats.py` covers MXFP4 and FP8 checkpoints.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.model import scaled_formats
from graft.model.folder import CONFIG, QUANTIZATION_CONFIG
from graft.model.weights import stored_group_size, stored_tensors
from graft.options import Options, Settings
from graft.options.resolve import convert
from graft.options.table import default_of, usual_flag_of
from graft.support.console import warn
from graft.support.files import read_json_object

BITSANDBYTES_FORMATS = ("nf4", "fp4")
# These decide the type of each weight. Graft's own config has them under the same names.
_LAYOUT_OPTIONS = (
    "quant",
    "quant_group_size",
    "double_quant",
    "quant_pattern",
    "quant_embeddings",
    "quant_head",
)
_ROUNDING_OPTIONS = ("stochastic_rounding", "quant_seed")
QUANTIZATION_OPTIONS = (*_LAYOUT_OPTIONS, *_ROUNDING_OPTIONS)
_OWN_METHOD, _VERSION = "graft", 1
# Transformers has no setting for it, and passes over a key that it does not know.
_GROUP_SIZE_KEY = "graft_group_size"
_USUAL_GROUP_SIZE = 64
_QUANTIZED_EXPERT = re.compile(r"experts\.\d+\..*\.quant_state\.")


def is_quantized(options: Options) -> bool:
    return options.quant != "none" or bool(options.quant_pattern)


def describe(options: Options) -> str:
    """Such as `nf4`."""
    if options.stored_formats:
        stored = scaled_formats.format_in(options.stored_formats)
        rest = describe(replace(options, stored_formats=""))
        return f"{stored} as stored, and {rest}" if is_quantized(options) else stored
    if options.quant_pattern and not options.is_prequantized:
        return f"{options.quant} with {options.quant_pattern}"
    return options.quant


def stored_quantization(options: Options, model_dir: Path) -> Settings:
    """That which the model was saved with, if any. Refuses given `options` that contradict it."""
    path = model_dir / CONFIG
    config = read_json_object(path).get(QUANTIZATION_CONFIG)
    if not config:
        _warn_of_idle_quantization(options)
        return {}
    is_scaled = isinstance(config, dict) and config.get("quant_method") in scaled_formats.METHODS
    tensors = stored_tensors(model_dir) if is_scaled else {}
    try:
        stored = (
            scaled_formats.scaled_settings(config, tensors)
            if is_scaled
            else _stored_settings(config)
        )
    except InputError as error:
        raise InputError(f"{path}: {QUANTIZATION_CONFIG}: {error}") from None
    if is_scaled:
        return _beside_scaled_weights(options, stored)
    # Transformers leaves the group size out of the config, though it differs on AMD's GPUs.
    if config.get("quant_method") != _OWN_METHOD and "quant_group_size" not in stored:
        size = stored_group_size(model_dir)
        if size not in (None, _USUAL_GROUP_SIZE):
            stored["quant_group_size"] = convert("quant_group_size", size)
    _refuse_full_finetune(options)
    settings = {name: default_of(name) for name in QUANTIZATION_OPTIONS} | stored
    _warn_of_idle_options(options, _ROUNDING_OPTIONS, "to a model that was saved quantized")
    for name in sorted(options.given.intersection(_LAYOUT_OPTIONS)):
        if name == "quant_group_size" and settings[name] is None:
            settings[name] = options.quant_group_size
        if getattr(options, name) != settings[name]:
            raise _contradiction(options, name, stored["quant"])
    _warn_of_another_base(options, stored["quant"])
    if config.get("quant_method") != _OWN_METHOD:
        settings |= _settings_for_experts(model_dir)
    return settings | {"is_prequantized": True}


def _settings_for_experts(model_dir: Path) -> Settings:
    """bitsandbytes quantizes only linears, which experts were before Transformers 5."""
    if not any(map(_QUANTIZED_EXPERT.search, stored_tensors(model_dir))):
        return {"has_plain_experts": True}
    # Each of those has a mean scale of its own, so together they need their scales decoded.
    return {"double_quant": False}


def _beside_scaled_weights(options: Options, stored: dict[str, Any]) -> Settings:
    """The options of quantization stay in force, for the weights that the files hold as floats."""
    _warn_of_idle_quantization(options)
    if stored["stored_formats"]:
        _refuse_full_finetune(options)
    # Here those are hardly any, so that another format would only seem to be used.
    is_fp8 = scaled_formats.format_in(stored["stored_formats"]) == "fp8"
    if is_fp8 and options.quant not in ("none", "fp8"):
        if "quant" in options.given:
            raise _contradiction(options, "quant", "fp8")
        _warn_of_another_base(options, "fp8")
        return stored | {"quant": "none"}
    return stored


def _refuse_full_finetune(options: Options) -> None:
    if options.full_finetune:
        raise InputError(
            f"--full-finetune cannot train {options.model}, whose weights are quantized; "
            "use the original model"
        )


def _contradiction(options: Options, name: str, stored: str) -> InputError:
    return InputError(
        f"{options.model} was saved quantized, to {stored}, and is used as it is; "
        f"leave out {usual_flag_of(name)}, or use the original model"
    )


def _warn_of_another_base(options: Options, stored: str) -> None:
    """Unless it was given, the format is that of the run that made the adapter."""
    if options.quant not in ("none", stored):
        warn(
            f"the adapter was trained on a base in {options.quant}, but {options.model} was saved "
            f"in {stored}"
        )


def own_config(options: Options) -> dict[str, object]:
    settings = {name: getattr(options, name) for name in _LAYOUT_OPTIONS}
    return {"quant_method": _OWN_METHOD, "version": _VERSION, **settings}


def bitsandbytes_config(
    options: Options, quant: str, skipped: Sequence[str], towers: Sequence[str], compute_dtype: str
) -> dict[str, object]:
    """`skipped` are the linears that stay as they are, besides all in the `towers`."""
    is_usual = not options.quant_pattern and not options.quant_head and not towers
    return {
        "quant_method": "bitsandbytes",
        "load_in_4bit": True,
        "load_in_8bit": False,
        "bnb_4bit_quant_type": quant,
        "bnb_4bit_use_double_quant": options.double_quant,
        "bnb_4bit_compute_dtype": compute_dtype,
        "bnb_4bit_quant_storage": "uint8",
        "llm_int8_skip_modules": None if is_usual else [*skipped, *towers],
        **({_GROUP_SIZE_KEY: options.quant_group_size} if options.quant_group_size else {}),
    }


def _warn_of_idle_quantization(options: Options) -> None:
    if not is_quantized(options):
        _warn_of_idle_options(options, QUANTIZATION_OPTIONS, "without --quant")
    elif not options.stochastic_rounding:
        _warn_of_idle_options(options, ("quant_seed",), "without --stochastic-rounding")


def _warn_of_idle_options(options: Options, names: Sequence[str], reason: str) -> None:
    # Run files often set double quantization beside a format that the command line turns off.
    for name in sorted(options.given.intersection(names) - {"double_quant"}):
        if getattr(options, name) != default_of(name):
            warn(f"{usual_flag_of(name)} does nothing {reason}")


def _stored_settings(config: object) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise InputError("expected a JSON object")

    def is_set(key: str) -> bool:
        return bool(config.get(key, config.get(f"_{key}")))

    method = config.get("quant_method")
    if method == _OWN_METHOD:
        return _own_settings(config)
    # Older configs of bitsandbytes name no method.
    if method in ("bitsandbytes", None) and is_set("load_in_4bit"):
        return _bitsandbytes_settings(config)
    if method in ("bitsandbytes", None) and is_set("load_in_8bit"):
        method = "bitsandbytes int8"
    scheme = f"weights quantized with {method}" if method else "weights of no named quant_method"
    raise InputError(
        f"Graft cannot load {scheme}, only those in mxfp4 or fp8, 4-bit ones of bitsandbytes, and "
        "those of `graft quantize`; use the original model with --quant"
    )


def _own_settings(config: dict[str, Any]) -> dict[str, Any]:
    if config.get("version") != _VERSION:
        raise InputError(f"it has version {config.get('version')}, but Graft reads {_VERSION}")
    present = (name for name in _LAYOUT_OPTIONS if config.get(name) is not None)
    return {"quant": "none"} | {name: convert(name, config[name]) for name in present}


def _bitsandbytes_settings(config: dict[str, Any]) -> dict[str, Any]:
    quant = config.get("bnb_4bit_quant_type", "fp4")
    if quant not in BITSANDBYTES_FORMATS:
        raise InputError(f"bnb_4bit_quant_type must be nf4 or fp4, not {quant!r}")
    settings = {"quant": quant, "double_quant": bool(config.get("bnb_4bit_use_double_quant"))}
    if group_size := config.get(_GROUP_SIZE_KEY):
        settings["quant_group_size"] = convert("quant_group_size", group_size)
    skipped = config.get("llm_int8_skip_modules")
    if skipped is None:
        return settings
    if not isinstance(skipped, list) or not all(isinstance(entry, str) for entry in skipped):
        raise InputError("llm_int8_skip_modules must be a list of module names")
    # A list takes the place of the usual exceptions. An entry is a regex from the start of a path,
    # or plain text at its end.
    names = [entry.rstrip(".") for entry in skipped if entry.rstrip(".")]
    pattern = {f"^(?:{name})|.*{re.escape(name)}": "none" for name in names}
    return settings | {"quant_head": True, "quant_pattern": convert("quant_pattern", pattern)}
