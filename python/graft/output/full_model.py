"""What makes the output of full fine-tuning a Transformers model, besides its weights."""

from pathlib import Path

from graft.model.config import set_dtype, set_vocabulary
from graft.model.folder import CONFIG
from graft.output.model_folder import copy_companions
from graft.support.files import read_json_object, write_json


def write_configs(model_dir: Path, destination: Path, vocabulary: int | None = None) -> None:
    config = read_json_object(model_dir / CONFIG)
    set_vocabulary(config, vocabulary)
    # Loading them in 16 bits would round small updates away.
    set_dtype(config, "float32")
    write_json(destination / CONFIG, config)
    copy_companions(model_dir, destination)
