"""Step 2: the base model, downloaded and checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from graft.adapter.config import refuse_adapter_in_model
from graft.errors import InputError
from graft.model import weights
from graft.model.conversion import with_ties_as_stored
from graft.model.export_cache import Graph, graph_of
from graft.model.folder import CONFIG, QUANTIZATION_CONFIG, check_config, has_given_graph
from graft.model.location import model_folder
from graft.model.quantization import stored_quantization
from graft.options import Options, Settings
from graft.runs.origin import check_base
from graft.runs.resume import NEW_RUN, Resume
from graft.support.files import read_json_object


@dataclass(frozen=True)
class Model:
    folder: Path
    # The type of the weights in its files.
    stored_dtype: str
    # The quantization that it was saved with, if any.
    settings: Settings
    trust_remote_code: bool

    @cached_property
    def graph(self) -> Graph:
        """Exported on first use, so that a bad tokenizer is refused without that wait."""
        return graph_of(self.folder, self.trust_remote_code)


def open_model(
    options: Options,
    adapter_dir: Path | None,
    resume: Resume = NEW_RUN,
    *,
    needs_weights: bool = True,
    needs_tokenizer: bool = True,
    may_be_quantized: bool = True,
) -> Model:
    folder = model_folder(options, weights=needs_weights, tokenizer=needs_tokenizer)
    check_config(folder)
    refuse_adapter_in_model(options, folder)
    if not may_be_quantized and read_json_object(folder / CONFIG).get(QUANTIZATION_CONFIG):
        raise InputError(f"{options.model} is already quantized; use the original model")
    quantization = stored_quantization(options, folder)
    resume.check_quantization(replace(options, **quantization))
    if needs_weights:
        weights.require_weights(folder)
        if adapter_dir is not None:
            check_base(options, adapter_dir, folder)
    folder = with_ties_as_stored(folder, options.trust_remote_code)
    # Other front ends have other names for their weights.
    suffix = "" if has_given_graph(folder) else ".weight"
    stored_dtype = weights.stored_dtype(weights.weight_files(folder), suffix)
    return Model(folder, stored_dtype, quantization, options.trust_remote_code)
