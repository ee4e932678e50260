"""What a training run needs of its output folder besides its results: checkpoints, and room."""

import shutil
from pathlib import Path

from graft.options import Options
from graft.options.mesh import ranks_of
from graft.output.inputs import Inputs
from graft.output.ownership import (
    METRICS,
    TRACE,
    Ownership,
    checkpoint_names,
    foreign_part_of,
    is_checkpoint,
)
from graft.output.publishing import in_the_way, refuse_foreign
from graft.output.room import check_file_size, check_room, has_room, may_write_file_of
from graft.support.console import format_bytes, warn
from graft.support.files import files_under

_WEIGHT_BYTES = 4
# The weight and both of AdamW's moments.
_CHECKPOINT_BYTES = 12
# A run that is meant to be stopped by hand may be given any number of steps.
_MAX_CHECKPOINTS_COUNTED = 100


def check_live_files(options: Options, folder: Path, inputs: Inputs, *, continues: bool) -> None:
    """Those that the runtime writes in place. A run that `continues` keeps its checkpoints."""
    for checkpoint in checkpoint_names(folder):
        inputs.refuse_loss_of(checkpoint, "--output-dir")
        foreign = foreign_part_of(checkpoint)
        # Pruning passes over one that the user has added to.
        if foreign and not (continues and is_checkpoint(checkpoint)):
            raise in_the_way(foreign)
    names = [METRICS, *([TRACE] if options.profile else [])]
    for name in names:
        inputs.refuse_loss_of(folder / name, "--output-dir")
    refuse_foreign(Ownership(folder), names)


def check_room_for_run(
    options: Options, staging: Path, parameters: int, untrained_bytes: int, steps: int
) -> bool:
    """Refuses a run that would fill its disk. Returns whether timed checkpoints fit as well."""
    folder = staging.parent
    result = _WEIGHT_BYTES * parameters + untrained_bytes
    check_file_size(result)
    check_room(folder, result, "the trained weights", "choose another --output-dir")

    checkpoint = _CHECKPOINT_BYTES * parameters + untrained_bytes + _bytes_under(staging)
    shard = max(_CHECKPOINT_BYTES * parameters // ranks_of(options), untrained_bytes)
    # The run either deletes these or counts them among its own.
    held = sum(map(_bytes_under, checkpoint_names(folder)))
    saves = min(steps // options.save_steps, _MAX_CHECKPOINTS_COUNTED) if options.save_steps else 0
    kept = min(saves, options.save_total_limit or saves)
    if saves:
        check_file_size(shard)
        # An old one goes only once the new one is whole.
        peak = max(min(saves, kept + 1) * checkpoint, kept * checkpoint + result)
        what = f"the trained weights and checkpoints of {format_bytes(checkpoint)} each"
        check_room(folder, peak - held, what, "save fewer, with --save-steps or --save-total-limit")

    if options.save_minutes == 0:
        return False
    fits = has_room(folder, (kept + 2) * checkpoint - held) and may_write_file_of(shard)
    if not fits:
        warn(
            f"{folder} has no room for timed checkpoints, which need "
            f"{format_bytes(2 * checkpoint)} more, so none is saved"
        )
    return fits


def remove_timed_checkpoints(folder: Path) -> None:
    for checkpoint in checkpoint_names(folder):
        if (checkpoint / "timed").exists() and foreign_part_of(checkpoint) is None:
            # As the runtime does, so that no folder of a checkpoint's name is half there.
            shutil.rmtree(checkpoint.rename(folder / f".{checkpoint.name}.partial"))


def _bytes_under(folder: Path) -> int:
    return sum((folder / name).stat().st_size for name in files_under(folder))
