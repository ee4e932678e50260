"""A model's graph."""

from graft.model.export_cache import graph_of
from graft.model.folder import check_config
from graft.model.location import model_folder
from graft.options import Options
from graft.support.files import read_text


def export(options: Options) -> str:
    model_dir = model_folder(options, weights=False, tokenizer=False)
    check_config(model_dir)
    return read_text(graph_of(model_dir, options.trust_remote_code).path)
