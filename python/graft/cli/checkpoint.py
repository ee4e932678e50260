"""`graft checkpoint`, which takes an action and a folder instead of a run's options."""

import argparse
import json
from collections.abc import Sequence
from typing import NoReturn

from graft.errors import InputError
from graft.options import kinds
from graft.runs import checkpoints
from graft.support.console import announce, count, format_bytes

_HELP = """\
usage: graft checkpoint verify|inspect|consolidate DIR [OPTIONS]

  verify        Check every checksum, and that the shards cover each tensor exactly once
  inspect       Describe the checkpoint, without reading its tensors
  consolidate   Write its PEFT adapter or Transformers model to --output-dir

  --json                  Print the checkpoint's description as JSON.
  --output-dir DIR        Where consolidate writes.
  --overwrite-output-dir  Replace the results that are there."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `graft checkpoint --help`")


def run_checkpoint_command(arguments: Sequence[str]) -> None:
    if {"-h", "--help"}.intersection(arguments):
        print(_HELP)
        return
    args = _parse(arguments)
    if args.action == "verify":
        description = checkpoints.verify(args.DIR)
        text = f"{args.DIR} is valid: {_size(description)}"
    elif args.action == "inspect":
        description = checkpoints.inspect(args.DIR)
        text = _table(description)
    else:
        overwrite = args.overwrite_output_dir
        description = checkpoints.consolidate(args.DIR, args.output_dir, overwrite=overwrite)
        text = f"The {_kind(description)} of step {description['step']} is in {args.output_dir}"
    show = announce if args.action == "consolidate" else print
    show(json.dumps(description) if args.json else text)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    folder = kinds.path("DIR").convert
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("action", choices=("verify", "inspect", "consolidate"))
    parser.add_argument("DIR", type=folder)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--output-dir", "--output_dir", type=folder)
    parser.add_argument("--overwrite-output-dir", "--overwrite_output_dir", action="store_true")
    args = parser.parse_args(arguments)
    if args.action == "consolidate" and args.output_dir is None:
        raise InputError("`graft checkpoint consolidate` needs --output-dir")
    if args.action != "consolidate" and (args.output_dir or args.overwrite_output_dir):
        raise InputError(f"`graft checkpoint {args.action}` takes no --output-dir: it only reads")
    return args


def _table(description: checkpoints.Description) -> str:
    rows = {
        "step": f"{description['step']} of {description['total_steps']}",
        "holds": f"{_kind(description)}, {description['trainable_parameters']:,} parameters",
        "size": _size(description),
        "schedule": (
            f"{description['lr_scheduler_type']}, peak {description['learning_rate']:g}, "
            f"{count(description['warmup_steps'], 'step')} of warm-up"
        ),
        "batches": (
            f"{count(description['global_batch_size'], 'row')}, "
            f"{'shuffled' if description['shuffle'] else 'in order'}, seed {description['seed']}"
        ),
        **{key: _text(description[key]) for key in ("model", "quantization", "data", "mesh")},
        "format": f"version {description['version']}",
    }
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def _kind(description: checkpoints.Description) -> str:
    return "model" if checkpoints.holds_model(description) else "adapter"


def _size(description: checkpoints.Description) -> str:
    return (
        f"{count(description['tensors'], 'tensor')} in {count(description['shards'], 'shard')}, "
        f"{format_bytes(description['bytes'])}"
    )


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {entry}" for key, entry in value.items())
    return str(value)
