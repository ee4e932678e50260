"""Model folders, downloads and the export cache."""

import json
from fnmatch import fnmatch

import pytest
import torch
from graft.data import DataSource, prepare
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError
from graft.model import export_cache
from graft.model.folder import Limits
from graft.model.location import find_model
from graft.model.weights import stored_dtype, stored_tensors
from safetensors.torch import save_file

GRAPH = "module attributes {graft.max_positions = 64 : i64, graft.vocabulary = 10 : i64} {\n}\n"


@pytest.fixture
def train(graft, jsonl, tmp_path):
    data = jsonl({"input_ids": [1, 2]})
    output = tmp_path / "out"
    return lambda model: graft("train", "--model", model, "--data", data, "--output-dir", output)


def test_missing_parts(train, tmp_path, config_only):
    assert train(tmp_path / "absent").is_refusal("does not exist")
    assert train(tmp_path).is_refusal("has no config.json")
    assert train(config_only / "config.json").is_refusal("is a file")
    assert train("model.pt2").is_refusal("cannot read model.pt2")
    assert train(config_only).is_refusal("model.safetensors")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "malformed JSON"),
        ('{"model_type": "llama", "transformers_weights": "a.safetensors"}', "'a.safetensors'"),
        ("[]", "JSON object"),
        ("{}", "model_type"),
        ('{"model_type": "llama", "quantization_config": {"bits": 4}}', "quantization_config"),
    ],
)
def test_bad_configs(train, config_only, content, cause):
    (config_only / "config.json").write_text(content)
    assert train(config_only).is_refusal("config.json", cause)


@pytest.mark.parametrize("size", [0, 20, -1])
def test_truncated_weights(train, config_only, size):
    path = config_only / "model.safetensors"
    save_file({"a.weight": torch.zeros(4, 4)}, path)
    path.write_bytes(path.read_bytes()[:size])
    assert train(config_only).is_refusal(path, "truncated")


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        ((torch.bfloat16, torch.bfloat16), "bfloat16"),
        ((torch.float16, torch.float16), "float16"),
        ((torch.float16, torch.bfloat16), "float32"),
    ],
)
def test_stored_dtype_looks_at_the_matrices_of_all_shards(tmp_path, dtypes, expected):
    for name, dtype in zip("ab", dtypes, strict=True):
        tensors = {f"{name}.weight": torch.zeros(2, 2, dtype=dtype), "norm.weight": torch.zeros(2)}
        save_file(tensors, tmp_path / name)
    index = {"weight_map": {"a.weight": "a", "b.weight": "b"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert stored_dtype(stored_tensors(tmp_path)) == expected

    (tmp_path / "b").unlink()
    with pytest.raises(InputError, match="cannot read"):
        stored_dtype(stored_tensors(tmp_path))


def test_only_what_is_needed_is_downloaded(monkeypatch, tmp_path):
    needed = ["config.json", "model-00001-of-00002.safetensors", "tokenizer.json"]
    others = ["modeling.py", "pytorch_model.bin", "onnx/a.safetensors", "consolidated.safetensors"]
    downloads = []

    def download(name, allow_patterns, ignore_patterns, **_):
        allowed = [f for f in needed + others if any(fnmatch(f, p) for p in allow_patterns)]
        downloads.append([f for f in allowed if not any(fnmatch(f, p) for p in ignore_patterns)])
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    find_model("owner/name")
    find_model("owner/name", weights=False, tokenizer=False)
    assert downloads == [needed, ["config.json"]]


def test_a_failed_download_is_bad_input(monkeypatch, train):
    def download(*_, **__):
        raise ConnectionError("no route\nand advice")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert train("owner/name").is_refusal("owner/name is not a folder", "no route")


@pytest.fixture
def cached(config_only, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAFT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("graft.frontend.huggingface.export_model", lambda *_: GRAPH)
    assert export_cache.cached_graph(config_only) is None
    return export_cache.export_graph(config_only)


def test_the_cache_is_keyed_by_the_config(cached, config_only):
    assert cached.limits == Limits(vocabulary=10, max_positions=64)
    assert export_cache.cached_graph(config_only) == cached
    (config_only / "config.json").write_text('{"model_type": "gpt2"}')
    assert export_cache.cached_graph(config_only) is None


@pytest.mark.parametrize("damage", [lambda text: text[:-2], lambda text: text.replace("10", "11")])
def test_a_damaged_export_is_made_again(cached, config_only, damage):
    cached.path.write_text(damage(GRAPH))
    assert export_cache.cached_graph(config_only) is None
    export_cache.export_graph(config_only)
    assert export_cache.cached_graph(config_only).path.read_text() == GRAPH


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_an_index_past_the_limits_is_refused_unparsed(config_only, train, name):
    index = config_only / f"{name}.index.json"
    index.write_text('{"weight_map": [' + "0," * 1_000_000)
    assert train(config_only).is_refusal(index, "1,000,000 JSON values")
    with index.open("wb") as file:
        file.truncate(2**40)
    assert train(config_only).is_refusal(index, "larger than the limit")


def test_a_cached_graph_and_token_rows_need_no_worker(cached, config_only, jsonl, monkeypatch):
    for module in (export_cache, prepare):
        monkeypatch.delattr(module, "call_in_worker")
    source = DataSource((jsonl({"input_ids": [1, 2]}),), max_length=8)
    assert export_cache.graph_of(config_only) == cached
    (rows,) = prepare.prepare_rows([source], Tokenizer(config_only), cached.limits)
    assert rows.statistics.rows == 1
