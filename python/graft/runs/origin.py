"""The adapter that a command starts from: gathering it from a checkpoint, and checking its base."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graft.adapter.config import adapter_settings
from graft.adapter.fusing import with_experts_fused
from graft.adapter.respelling import respelled
from graft.adapter.towers import tower_keys
from graft.errors import InputError
from graft.model import fingerprint
from graft.model.export_cache import Graph, graph_of
from graft.model.outline import Outline
from graft.options import Options, Settings
from graft.options.adapter_base import is_checkpoint, require_adapter_config
from graft.runs import checkpoints
from graft.support.files import read_json_object


@contextmanager
def gathered_adapter(options: Options) -> Iterator[Settings]:
    """An adapter's folder to take the place of a checkpoint, for as long as the block."""
    name = "adapter" if options.adapter else "init_adapter"
    given = options.adapter or options.init_adapter
    if given is None or not is_checkpoint(given):
        yield {}
        return
    require_adapter_config(given)
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        checkpoints.gather(given, Path(folder))
        try:
            yield {name: Path(folder)}
        except InputError as error:
            raise InputError(str(error).replace(folder, str(given))) from None


def fitted_adapter(options: Options, model_dir: Path, graph: Graph) -> Settings:
    """What changes in `options`, which have their adapter's settings, once it meets the model."""
    name = "adapter" if options.adapter else "init_adapter"
    given = options.adapter or options.init_adapter
    if given is None:
        return {}
    folder = respelled(options, with_experts_fused(options, given, graph.path), model_dir, graph)
    settings: dict[str, object] = {name: folder}
    if folder != given:
        settings |= adapter_settings(options, folder)
    # Its patterns and saved modules may be meant for a tower.
    if tower_keys(folder, graph.towers):
        settings["allow_unmatched_targets"] = True
    return settings


def check_base(options: Options, adapter_dir: Path, model_dir: Path) -> None:
    """On another base an adapter still loads, and makes a worse model."""
    if options.allow_other_base:
        return

    def spellings() -> tuple[tuple[str, ...], ...]:
        return Outline.read(graph_of(model_dir, options.trust_remote_code).path).parameter_keys

    if difference := fingerprint.describe_difference(adapter_dir, model_dir, spellings):
        raise InputError(
            f"{options.model} is not the base that the adapter in {adapter_dir} was trained on: "
            f"{difference}; {_way_to_the_base(options, adapter_dir)}"
            "pass --allow-other-base to use it all the same"
        )


def _way_to_the_base(options: Options, adapter_dir: Path) -> str:
    base = read_json_object(require_adapter_config(adapter_dir)).get("base_model_name_or_path")
    if not isinstance(base, str) or not base:
        return ""
    if Path(base).is_absolute():
        is_elsewhere = Path(base).exists() and Path(base) != Path(options.model).resolve()
        return f"use --model {base}, or " if is_elsewhere else ""
    if base != options.model:
        return f"use --model {base}, or "
    commit = fingerprint.commit_of_base(adapter_dir)
    return f"use --revision {commit}, or " if commit else ""
