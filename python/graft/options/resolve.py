"""Merges the command line with a run file, and checks the result."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graft.errors import InputError
from graft.options.adapter_base import base_of
from graft.options.kinds import SOURCES, ZERO_PATTERNS
from graft.options.module_patterns import ALPHAS, FORMATS, RANKS
from graft.options.names import look_up
from graft.options.spec import TRAINING
from graft.options.table import COMMANDS, SPECS, Options, flag_of
from graft.options.token_lists import TOKENS
from graft.support.files import read_text

Values = dict[str, Any]

# Options, each with the others that say the same: mostly TRL's names.
_ALTERNATIVES = {
    "global_batch_size": {"per_device_train_batch_size", "gradient_accumulation_steps"},
    "dtype": {"bf16"},
    "eval_data": {"eval_share"},
    "revision": {"model_revision"},
}
# The options that name the columns of each.
_FORMS_OF_ROW = (
    {"messages_column"},
    {"text_column"},
    {"user_column", "assistant_column"},
    {"prompt_column", "completion_column"},
)
# At an adapter's rate, a whole model forgets what it knew.
_FULL_FINETUNE_DEFAULTS = {"learning_rate": 2e-5}
_TRL_DEFAULT_BATCH_SIZE = 8
_DEFAULT_INTERLEAVED_CHUNKS = 2


def resolve_options(
    command: str, settings: Iterable[tuple[str, object]], run_file: Path | None = None
) -> Options:
    """Options from (name, value) pairs, which win over those of `run_file`."""
    values: Values = {}
    for typed, value in settings:
        name, _ = look_up(typed)
        if command not in SPECS[name].commands:
            takers = ", ".join(SPECS[name].commands)
            raise InputError(f"`graft {command}` does not take {typed}; it belongs to: {takers}")
        if SPECS[name].kind is ZERO_PATTERNS and name in values:
            value = f"{values[name]};{value}"
        if SPECS[name].kind in (SOURCES, TOKENS) and name in values:
            value = values[name] + convert(typed, value)
        if SPECS[name].kind in (RANKS, ALPHAS, FORMATS) and name in values:
            value = [values[name], value]
        values[name] = convert(typed, value)
    if run_file is not None:
        values = _override(_read_run_file(run_file, command), values)

    # `auto` is the same as not set.
    values = {name: it for name, it in values.items() if it is not None}
    if "model" not in values and (adapter := values.get("adapter") or values.get("init_adapter")):
        values["model"] = convert("model", base_of(adapter))
    missing = [flag_of(name) for name in COMMANDS[command].required if name not in values]
    if missing:
        raise InputError(f"`graft {command}` needs {' and '.join(missing)}")
    _translate_batch_size(values)
    _translate_bf16(values)
    _translate_revision(values)
    _complete_schedule(values)
    _complete_recomputation(values, is_training=command in TRAINING)
    _check_devices(values)
    _check_combinations(values)
    _check_columns(values)
    _check_full_finetune(values)
    _check_targets(values)
    return Options(**_defaults_for(values) | values, given=frozenset(values))


def _defaults_for(values: Values) -> Values:
    if values.get("full_finetune"):
        return _FULL_FINETUNE_DEFAULTS
    return {"lora_target_modules": ""} if values.get("lora_target_parameters") else {}


def _check_targets(values: Values) -> None:
    if values.get("lora_target_modules") == "" and not values.get("lora_target_parameters"):
        raise InputError("--lora-target-modules can be empty only with --lora-target-parameters")


def convert(typed: str, value: object) -> Any:
    """The checked value of one option."""
    name, negated = look_up(typed)
    try:
        converted = SPECS[name].kind.convert(value)
    except ValueError as expected:
        raise InputError(f"{typed} must be {expected}, not {value!r}") from None
    return not converted if negated else converted


def columns_go_together(names: Iterable[str]) -> bool:
    """Whether one command can name all of these columns."""
    try:
        _check_columns(dict.fromkeys(names))
    except InputError:
        return False
    return True


def _read_run_file(path: Path, command: str) -> Values:
    content = _parse_run_file(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a run file must map option names to values")
    values: Values = {}
    try:
        for key, value in content.items():
            name, _ = look_up(str(key))
            # Other commands' options are skipped, so that one file serves `data`, `train`, `eval`.
            if value is not None and command in SPECS[name].commands:
                values[name] = convert(str(key), value)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return values


def _parse_run_file(path: Path) -> object:
    import yaml

    text = read_text(path)
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path}: malformed run file: {cause}") from None


def _override(from_file: Values, from_command_line: Values) -> Values:
    """The command line also wins where the file sets the same thing under another name."""
    overridden: set[str] = set()
    for ours, theirs in _ALTERNATIVES.items():
        if ours in from_command_line:
            overridden |= theirs
        if theirs & from_command_line.keys():
            overridden.add(ours)
    for form in _FORMS_OF_ROW:
        if form & from_command_line.keys():
            overridden |= set().union(*_FORMS_OF_ROW) - form
    kept = {name: value for name, value in from_file.items() if name not in overridden}
    return kept | from_command_line


def _translate_batch_size(values: Values) -> None:
    if not _ALTERNATIVES["global_batch_size"] & values.keys():
        return
    per_device = values.get("per_device_train_batch_size", _TRL_DEFAULT_BATCH_SIZE)
    # TRL has only the data axis. Whatever mesh is chosen, the step is the one that TRL would take.
    replicas = values.get("dp", values.get("devices", 1) // _model_ranks(values) or 1)
    rows = per_device * values.get("gradient_accumulation_steps", 1) * replicas
    if values.setdefault("global_batch_size", convert("--global-batch-size", rows)) != rows:
        raise InputError(
            f"--global-batch-size is {values['global_batch_size']}, but "
            f"--per-device-train-batch-size, --gradient-accumulation-steps and --dp make {rows}"
        )


def _translate_bf16(values: Values) -> None:
    if "bf16" not in values:
        return
    dtype = "bfloat16" if values["bf16"] else "float32"
    if values.get("dtype", "auto") not in ("auto", dtype):
        raise InputError(f"--bf16 asks for {dtype}, but --dtype is {values['dtype']}")
    values["dtype"] = dtype


def _translate_revision(values: Values) -> None:
    theirs = values.get("model_revision")
    if theirs is not None and values.setdefault("revision", theirs) != theirs:
        raise InputError(f"--revision is {values['revision']}, but --model-revision is {theirs}")


def _complete_schedule(values: Values) -> None:
    """Either of `--pp-schedule` and `--pp-chunks` implies the other."""
    if values.get("pp_schedule") == "interleaved":
        values.setdefault("pp_chunks", _DEFAULT_INTERLEAVED_CHUNKS)
    if "pp_chunks" not in values:
        return
    implied = "interleaved" if values["pp_chunks"] > 1 else "1f1b"
    if values.setdefault("pp_schedule", implied) != implied:
        raise InputError(
            f"--pp-chunks {values['pp_chunks']} is the {implied} schedule, "
            f"but --pp-schedule is {values['pp_schedule']}"
        )


def _complete_recomputation(values: Values, *, is_training: bool) -> None:
    """A share implies `--gradient-checkpointing`, and so does a tile."""
    wants = {}
    if "recompute_share" in values:
        wants[f"--recompute-share {values['recompute_share']:g}"] = values["recompute_share"] > 0
    if is_training and values.get("feed_forward_tile"):
        wants["--feed-forward-tile"] = True
    for option, wanted in wants.items():
        if values.setdefault("gradient_checkpointing", wanted) != wanted:
            need = "needs" if wanted else "cannot go with"
            raise InputError(f"{option} {need} --gradient-checkpointing")


def _model_ranks(values: Values) -> int:
    return int(values.get("tp", 1) * values.get("cp", 1) * values.get("pp", 1))


def _check_devices(values: Values) -> None:
    axes = [name for name in ("tp", "cp", "pp", "dp") if name in values]
    ranks = _model_ranks(values) * values.get("dp", 1)
    devices = values.get("devices", ranks)
    if devices % ranks != 0 or ({"tp", "pp", "dp"} <= values.keys() and devices != ranks):
        mesh = " ".join(f"--{name} {values[name]}" for name in axes)
        raise InputError(f"--devices {devices} cannot be divided as {mesh}")
    # With --devices, the mesh that is chosen has a --dp that fits.
    dp, shards = values.get("dp", devices // _model_ranks(values)), values.get("dp_shard_size", 1)
    if dp > 1 and dp % shards != 0:
        raise InputError(f"--dp-shard-size {shards} must divide the {dp} data-parallel ranks")
    ep = values.get("ep", 1)
    if dp % ep != 0:
        raise InputError(
            f"--ep {ep} splits experts over data-parallel ranks, so it must divide --dp {dp}"
        )
    if values.get("dp_shard_size", ep) % ep != 0:
        raise InputError(f"--ep {ep} must divide --dp-shard-size {shards}")


def _check_full_finetune(values: Values) -> None:
    if not values.get("full_finetune"):
        return
    for name in ("quant", "quant_pattern"):
        if values.get(name, "none") not in ("none", ""):
            raise InputError(
                f"--full-finetune cannot go with {flag_of(name)} {values[name]}: "
                "quantized weights are frozen"
            )
    for name in values:
        if SPECS[name].group == "adapter" and name != "full_finetune":
            raise InputError(
                f"--full-finetune cannot go with {flag_of(name)}: "
                "it trains the model's own weights, and has no adapter"
            )


def _check_combinations(values: Values) -> None:
    if "job_dir" in values and not {"data", "output_dir"} <= values.keys():
        raise InputError("--job-dir needs --data and --output-dir")
    if {"job_dir", "output"} <= values.keys():
        raise InputError("--job-dir cannot go with --output: the program is written with the job")
    if "data" not in values and (held_out := values.keys() & {"eval_data", "eval_share"}):
        raise InputError(f"{flag_of(min(held_out))} needs --data")
    if values.get("rebuild_all_inputs") and not values.get("rebuild_inputs", True):
        raise InputError("--rebuild-all-inputs cannot go with --no-rebuild-inputs")
    if values.get("dual_batch") and not values.get("overlap", True):
        raise InputError("--dual-batch cannot go with --no-overlap")
    if "eval_steps" in values and not values.keys() & {"eval_data", "eval_share"}:
        raise InputError("--eval-steps needs --eval-data or --eval-share")
    if {"eval_data", "eval_share"} <= values.keys():
        raise InputError("--eval-data cannot go with --eval-share")


def _check_columns(values: Values) -> None:
    named = [min(form & values.keys()) for form in _FORMS_OF_ROW if form & values.keys()]
    if len(named) > 1:
        raise InputError(f"{flag_of(named[0])} cannot go with {flag_of(named[1])}")
    if {"text_column", "system_column"} <= values.keys():
        raise InputError("--text-column cannot go with --system-column")
