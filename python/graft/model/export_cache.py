"""Keeps exported graphs, since importing PyTorch and exporting takes many seconds."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from graft.errors import GraftError, InputError
from graft.model.folder import CODE_PATTERN, CONFIG, GIVEN_GRAPH, QUANTIZATION_CONFIG, Limits
from graft.model.towers import NO_TOWERS, Towers
from graft.support.activity import activity
from graft.support.files import cache_dir, read_json_object, read_text, write_atomically
from graft.support.worker import call_in_worker
from graft.version import __version__

_FRONTEND_SOURCES = Path(__file__).parents[1] / "frontend"


@dataclass(frozen=True)
class Graph:
    path: Path
    limits: Limits
    towers: Towers = NO_TOWERS


def graph_of(model_dir: Path, trust_remote_code: bool = False) -> Graph:
    if graph := cached_graph(model_dir, trust_remote_code):
        return graph
    with activity("Exporting the model (cached for later runs)"):
        return call_in_worker(export_graph, model_dir, trust_remote_code)


def cached_graph(model_dir: Path, trust_remote_code: bool = False) -> Graph | None:
    if (given := model_dir / GIVEN_GRAPH).exists():
        return _graph_in(given.resolve(), read_text(given)) or Graph(given.resolve(), Limits())
    path = _cache_path(model_dir, trust_remote_code)
    try:
        text = path.read_text(encoding="utf-8")
        is_whole = _checksum_path(path).read_text(encoding="utf-8") == _digest(text, [])
    except (OSError, UnicodeDecodeError):
        return None
    return _graph_in(path, text) if is_whole else None


def export_graph(model_dir: Path, trust_remote_code: bool = False) -> Graph:
    """Exports the model into the cache. This imports PyTorch, so it belongs in the worker."""
    from graft.frontend.huggingface import export_model

    path = _cache_path(model_dir, trust_remote_code)
    text = export_model(model_dir, trust_remote_code)
    graph = _graph_in(path, text)
    if graph is None:
        raise GraftError(f"the graph exported from {model_dir} has no graft.vocabulary")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
        write_atomically(_checksum_path(path), _digest(text, []))
    except OSError as error:
        raise InputError(
            f"cannot write to the cache {path.parent}: {error.strerror}; set GRAFT_CACHE_DIR"
        ) from None
    return graph


def frontend_version() -> str:
    """A digest of all that decides a graph, besides the model."""
    versions = (metadata.version("torch"), metadata.version("transformers"), __version__)
    return _digest(repr(versions), sorted(_FRONTEND_SOURCES.rglob("*.py")))


def _cache_path(model_dir: Path, trust_remote_code: bool) -> Path:
    code = sorted(model_dir.glob(CODE_PATTERN)) if trust_remote_code else []
    # A model has one graph, however its weights are stored.
    config = read_json_object(model_dir / CONFIG) | {QUANTIZATION_CONFIG: None}
    settings = json.dumps(config, sort_keys=True)
    key = _digest(f"{frontend_version()} {trust_remote_code} {settings}", code)
    return cache_dir() / "exports" / f"{key}.mlir"


def _checksum_path(graph: Path) -> Path:
    return graph.with_suffix(".sha256")


def _digest(text: str, files: list[Path]) -> str:
    digest = hashlib.sha256(text.encode())
    for path in files:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _graph_in(path: Path, text: str) -> Graph | None:
    limits, towers = _read_limits(text), Towers.of_graph(text)
    if limits is None:
        return None
    return Graph(path, replace(limits, placeholders=towers.placeholders), towers)


def _read_limits(text: str) -> Limits | None:
    header = re.search(r"^module attributes \{.*", text, re.MULTILINE)
    if header is None:
        return None
    values = {name: int(value) for name, value in re.findall(r"graft\.(\w+) = (\d+)", header[0])}
    if "vocabulary" not in values:
        return None
    cause = re.match(r"// graft.max_positions: (.*)", text)
    return Limits(values["vocabulary"], values.get("max_positions"), cause[1] if cause else None)
