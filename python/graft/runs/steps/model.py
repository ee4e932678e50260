"""Step 2: the base model, downloaded and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from graft.adapter.config import refuse_adapter_in_model
from graft.adapter.towers import is_only_for_towers
from graft.errors import InputError
from graft.model import weights
from graft.model.conversion import with_ties_as_stored
from graft.model.export_cache import Graph, graph_of
from graft.model.folder import CONFIG, QUANTIZATION_CONFIG, check_config, has_given_graph
from graft.model.location import model_folder
from graft.model.outline import Outline
from graft.model.quantization import stored_quantization
from graft.options import Options, Settings
from graft.runs.origin import check_base, fitted_adapter
from graft.runs.resume import NEW_RUN, Resume
from graft.runs.steps.options import Request
from graft.support.files import read_json_object


@dataclass(frozen=True)
class Model:
    folder: Path
    tensors: Mapping[str, weights.StoredTensor]
    # The quantization that it was saved with, if any.
    settings: Settings
    trust_remote_code: bool

    @cached_property
    def graph(self) -> Graph:
        """Exported on first use, so that a bad tokenizer is refused without that wait."""
        return graph_of(self.folder, self.trust_remote_code)

    @cached_property
    def tower_keys(self) -> list[str]:
        """Those of `tensors` that the graph is not meant to use."""
        keys = list(filter(self.graph.towers.are_stored_as, self.tensors))
        used = set(chain(*Outline.read(self.graph.path).parameter_keys)) if keys else ()
        return [key for key in keys if key not in used]

    @cached_property
    def stored_dtype(self) -> str:
        """The type of the graph's weights in the files."""
        # Other front ends have other names for their weights.
        suffix = "" if has_given_graph(self.folder) else ".weight"
        used = self.tensors.keys() - self.tower_keys
        return weights.stored_dtype({key: self.tensors[key] for key in used}, suffix)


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
    return Model(folder, weights.stored_tensors(folder), quantization, options.trust_remote_code)


def with_adapter_fitted(request: Request, model: Model) -> Request:
    if request.adapter_dir is None:
        return request
    options = replace(request.options, **fitted_adapter(request.options, model.folder, model.graph))
    folder = options.adapter or options.init_adapter
    if folder and is_only_for_towers(folder, model.graph.towers):
        raise InputError(
            f"the adapter in {request.adapter_dir} changes only the towers, which text never "
            "reaches; `graft merge` adds it to the model"
        )
    return replace(request, options=options, adapter_dir=folder)
