"""What makes the output of full fine-tuning a Transformers model, besides its weights."""

import shutil
from pathlib import Path

from graft.errors import InputError
from graft.model.config import set_dtype, set_vocabulary
from graft.model.folder import CONFIG, GENERATION_CONFIG, copy_code, copy_side_files
from graft.support.files import read_json_object, write_json
from graft.toolchain.compiler import Program


def check_all_trainable(program: Program) -> None:
    """The runtime saves only what it trains."""
    if program.frozen_parameters:
        raise InputError(
            f"--full-finetune cannot save this model: {program.frozen_parameters[0]} is not "
            "trainable, so the output would lack it"
        )


def write_configs(model_dir: Path, destination: Path, vocabulary: int | None = None) -> None:
    config = read_json_object(model_dir / CONFIG)
    set_vocabulary(config, vocabulary)
    # Loading them in 16 bits would round small updates away.
    set_dtype(config, "float32")
    write_json(destination / CONFIG, config)
    copy_code(model_dir, destination)
    copy_side_files(model_dir, destination)
    if (model_dir / GENERATION_CONFIG).is_file():
        shutil.copyfile(model_dir / GENERATION_CONFIG, destination / GENERATION_CONFIG)
