"""Models as people have them: on the Hub, in its cache, as `.bin` files, or with their own code."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from graft.data.tokenizer import Tokenizer
from graft.errors import InputError
from graft.model import conversion
from graft.model.export_cache import cached_graph, export_graph, graph_of
from graft.model.folder import copy_tokenizer
from graft.model.location import find_model, model_folder
from graft.model.weights import weight_files
from graft.options import Options
from graft.tokens.tokenizer_size import TokenIds, warn_of_surplus_tokens
from huggingface_hub import constants
from mock_hub import serving
from safetensors.torch import load_file
from tiny_tokenizer import write_tokenizer

CONFIG = b'{"model_type": "llama"}'
ROW = {"input_ids": [1, 5, 9, 2]}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving() as server:
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        files = {"config.json": CONFIG, "model.safetensors": b"new", "pytorch_model.bin": b"bin"}
        files |= {"modeling.py": b"code", "training_args.bin": b"arguments"}
        server.models["a/model"] = {"main": files, "v1": files | {"model.safetensors": b"old"}}
        yield server


@pytest.fixture
def quick_conversion(monkeypatch):
    """PyTorch is imported here already."""
    monkeypatch.setattr(conversion, "call_in_worker", lambda function, *values: function(*values))


def weights_of(**options):
    return (model_folder(Options(**options)) / "model.safetensors").read_bytes()


def test_a_revision_is_the_one_given_or_else_the_adapters(hub, tmp_path):
    config = {"base_model_name_or_path": "a/model", "revision": "v1"}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    assert weights_of(model="a/model") == b"new"
    assert weights_of(model="a/model", revision="v1") == b"old"
    assert weights_of(model="a/model", adapter=tmp_path) == b"old"
    assert weights_of(model="a/model", adapter=tmp_path, revision="main") == b"new"


def test_a_processors_files_come_when_they_are_needed(hub):
    others = ("preprocessor_config.json", "video_preprocessor_config.json")
    templates = ("processor_config.json", "chat_template.json")
    hub.models["a/model"]["main"] |= {
        name: f'{{"a": "{name}"}}'.encode() for name in others + templates
    }
    assert {it.name for it in find_model("a/model", weights=False).iterdir()} == {
        "config.json",
        *templates,
    }
    assert {it.name for it in find_model("a/model").iterdir()} > {*others, *templates}


def test_what_cannot_be_had_is_explained(hub, graft, config_only):
    hub.models["a/gated"] = hub.models["a/model"]
    hub.gated.add("a/gated")
    assert graft("export", "--model", "a/gated").is_refusal("a/gated is gated", "hf auth login")
    assert graft("export", "--model", "a/other").is_refusal("neither a folder", "hf auth login")
    result = graft("export", "--model", "a/model", "--model-revision", "v2")
    assert result.is_refusal("no branch, tag or commit 'v2'")
    assert graft("export", "--model", config_only, "--revision", "v1").is_refusal("is a folder")


@pytest.mark.parametrize("is_told", [True, False])
def test_the_cache_serves_without_a_network(hub, monkeypatch, is_told):
    find_model("a/model")
    find_model("a/model", revision="v1", weights=False)
    if is_told:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        hub.shutdown()
        hub.server_close()
    assert weights_of(model="a/model") == b"new"
    with pytest.raises(InputError, match=r"a/model at v1 .* lacks its model.safetensors"):
        find_model("a/model", revision="v1")


def test_bin_files_and_code_are_downloaded_only_when_they_are_needed(hub):
    find_model("a/model")
    assert sorted(hub.downloaded) == ["config.json", "model.safetensors"]
    del hub.models["a/model"]["v1"]["model.safetensors"]
    folder = find_model("a/model", revision="v1", code=True)
    names = sorted(path.name for path in folder.iterdir())
    assert names == ["config.json", "modeling.py", "pytorch_model.bin"]


@pytest.fixture
def pickled(gpt2, tmp_path):
    """A model folder without weights, and the tensors to save there, two of them tied."""
    folder = shutil.copytree(gpt2, tmp_path / "pickled")
    tensors = load_file(gpt2 / "model.safetensors")
    tensors["lm_head.weight"] = tensors["transformer.wte.weight"]
    (folder / "model.safetensors").unlink()
    return folder, tensors


def test_bin_weights_are_converted_once_and_give_the_same_loss(pickled, gpt2, graft, jsonl):
    folder, tensors = pickled
    torch.save(tensors, folder / "pytorch_model.bin")
    graph_of(gpt2)
    before = sorted(folder.iterdir())
    runs = [
        graft("eval", "--model", model, "--data", jsonl(ROW)) for model in (gpt2, folder, folder)
    ]
    assert [run.status for run in runs] == [0, 0, 0]
    assert len({run.out for run in runs}) == 1
    assert ["Converting" in run.err for run in runs] == [False, True, False]
    assert sorted(folder.iterdir()) == before


@pytest.mark.usefixtures("quick_conversion")
def test_a_conversion_follows_the_contents_and_not_the_time(config_only):
    path = config_only / "pytorch_model.bin"

    def converted():
        (shard,) = weight_files(model_folder(Options(str(config_only))))
        return shard, load_file(shard)["weight"].item()

    for value in (1, 2):
        torch.save({"weight": torch.full((1,), float(value))}, path)
        os.utime(path, ns=(0, 0))
        shard, found = converted()
        assert found == value
    path.touch()
    assert converted() == (shard, 2)
    shard.write_bytes(shard.read_bytes()[:-1])
    assert converted() == (shard, 2)


@pytest.mark.usefixtures("quick_conversion")
def test_shards_are_converted_again_when_one_changes(pickled):
    folder, tensors = pickled
    weight_map = {name: f"part-{index % 2}.bin" for index, name in enumerate(tensors)}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))
    for factor in (1, 2):
        for part in set(weight_map.values()):
            shard = {key: factor * tensors[key] for key in tensors if weight_map[key] == part}
            torch.save(shard, folder / part)
        converted = {}
        for path in model_folder(Options(str(folder))).glob("*.safetensors"):
            converted |= load_file(path)
        torch.testing.assert_close(converted, {k: factor * v for k, v in tensors.items()})


@pytest.mark.usefixtures("quick_conversion")
@pytest.mark.parametrize("index", ["pytorch_model.bin", "model.safetensors"])
def test_an_index_cannot_name_files_outside_its_folder(pickled, tmp_path, index):
    folder, tensors = pickled
    torch.save(tensors, tmp_path / "private")
    for name in ("../private", "a/../../private", str(tmp_path / "private"), "", "a\0"):
        (folder / f"{index}.index.json").write_text(json.dumps({"weight_map": {"a": name}}))
        with pytest.raises(InputError, match="is not inside the model's folder"):
            model_folder(Options(str(folder)))


@pytest.mark.usefixtures("quick_conversion")
def test_rows_with_tools_get_the_template_that_the_hub_has_for_them(hub, tmp_path):
    folder = tmp_path / "source"
    write_tokenizer(folder)
    (folder / "config.json").write_bytes(CONFIG)
    (folder / "chat_template.jinja").write_text("usual")
    torch.save({"weight": torch.zeros(1)}, folder / "pytorch_model.bin")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.models["a/tools"] = {"main": files | {"additional_chat_templates/tool_use.jinja": b"tools"}}

    tokenizer = Tokenizer(model_folder(Options("a/tools")))
    messages = [{"role": "user", "content": "?"}]
    assert tokenizer.render(messages, {}) == "usual"
    assert tokenizer.render(messages, {"tools": [{"name": "add"}]}) == "tools"


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.usefixtures("quick_conversion")
def test_a_bin_file_that_is_not_just_tensors_is_refused_and_not_run(pickled, tmp_path):
    folder, tensors = pickled
    path, marker = folder / "pytorch_model.bin", tmp_path / "was-run"
    options = Options(str(folder), trust_remote_code=True)
    for content, cause in [
        (tensors | {"extra": Toucher(marker)}, "holds more than tensors"),
        ({"state_dict": tensors}, "'state_dict' is not a plain tensor"),
        ([1], "does not map names to tensors"),
        ({"vast": torch.zeros(1).expand(2**24, 2**24)}, "'vast' is larger than its file"),
    ]:
        torch.save(content, path)
        with pytest.raises(InputError, match=cause):
            model_folder(options)
    torch.save(Toucher(marker), path, _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"before PyTorch 1\.6"):
        model_folder(options)
    assert not marker.exists()
    for damaged in (b"", b"version https://git-lfs.github.com/spec/v1", path.read_bytes()[:100]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"pytorch_model\.bin"):
            model_folder(options)


OWN_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM


class Config(LlamaConfig):
    model_type = "halved"


class Model(LlamaForCausalLM):
    config_class = Config

    def forward(self, **inputs):
        return super().forward(**inputs).logits * 0.5
"""


def test_a_models_own_code_runs_only_when_it_is_trusted(llama, graft, jsonl, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(llama, tmp_path / "own")
    (folder / "own.py").write_text(OWN_CODE)
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "halved", "auto_map": auto_map}
    (folder / "config.json").write_text(json.dumps(config))

    output = tmp_path / "out"
    arguments = ("--model", folder, "--data", jsonl({"text": "a b"}), "--output-dir", output)
    result = graft("train", *arguments, "--full-finetune", "--trust-remote-code")
    assert result.status == 0, result.err
    assert (output / "own.py").read_text() == OWN_CODE
    assert "dense<0.5>" in cached_graph(folder, trust_remote_code=True).path.read_text()

    # Neither that export nor one of other code stands in.
    assert cached_graph(folder) is None
    with pytest.raises(InputError, match="--trust-remote-code"):
        export_graph(folder)
    (folder / "own.py").write_text(OWN_CODE.replace("0.5", "0.25"))
    assert cached_graph(folder, trust_remote_code=True) is None


TOKENIZERS = {
    "tokenizer.json": {
        "model": {"vocab": [["a", -1.0], ["b", -2.0]]},
        "added_tokens": [{"id": 2, "content": "<new>"}],
    },
    "vocab.json": {"a": 0, "b": 1, "<new>": 2},
    "tokenizer_config.json": {"added_tokens_decoder": {"2": {"content": "<new>"}}},
}


@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_tokenizer_larger_than_the_embedding(tmp_path, capsys, name):
    (tmp_path / name).write_text(json.dumps(TOKENIZERS[name]))
    warn_of_surplus_tokens(TokenIds.read(tmp_path), 3)
    assert capsys.readouterr().err == ""
    warn_of_surplus_tokens(TokenIds.read(tmp_path), 2)
    message = capsys.readouterr().err
    assert "the tokenizer has 3 tokens, but the model's embedding has 2" in message
    assert "'<new>'" in message


def test_the_warning_comes_before_training(llama, graft, jsonl, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    (folder / "added_tokens.json").write_text('{"<new>": 5000}')
    graph_of(folder)
    result = graft("train", "--model", folder, "--data", jsonl(ROW), "--output-dir", tmp_path / "o")
    assert result.status == 0
    assert result.err.index("warning: the tokenizer has 5,001") < result.err.index("Compiling")


def test_a_log_shows_a_download_in_plain_lines(hub, capsys, monkeypatch):
    monkeypatch.setattr("graft.support.activity.SECONDS_BETWEEN_LINES", 0)
    hub.models["a/model"]["main"]["model.safetensors"] = bytes(2**21)
    find_model("a/model")
    first, *_, last = capsys.readouterr().err.splitlines()
    assert (first, last) == ("Downloading a/model", "Downloading a/model: 2.0 MiB of 2.0 MiB")
    find_model("a/model")
    assert capsys.readouterr().err == ""


def test_shards_in_a_subfolder_are_downloaded(hub):
    index = {"weight_map": {"a": "parts/[1].safetensors", "b": "parts/2.safetensors"}}
    files = {"config.json": CONFIG, "model.safetensors.index.json": json.dumps(index).encode()}
    files |= dict.fromkeys(index["weight_map"].values(), b"shard")
    hub.models["a/parts"] = {"main": files | {"onnx/model.safetensors": b"other"}}
    folder = find_model("a/parts")
    assert {str(it.relative_to(folder)) for it in folder.rglob("*") if it.is_file()} == set(files)


def test_offline_a_file_that_changes_nothing_may_be_missing(hub, monkeypatch):
    names = ("LICENSE", "merges.txt", "tokenizer.json", "chat_template.jinja")
    hub.models["a/model"]["main"] |= {name: name.encode() for name in names}
    folder = find_model("a/model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (folder / "LICENSE").unlink()
    (folder / "merges.txt").unlink()
    assert find_model("a/model") == folder
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(InputError, match=r"lacks its chat_template\.jinja, and HF_HUB_OFFLINE"):
        find_model("a/model")


def test_a_tokenizer_that_is_only_a_tiktoken_file(hub, tmp_path):
    def vocabulary(word):
        tokens = [bytes([byte]) for byte in range(256)] + [word]
        return b"".join(b"%s %d\n" % (base64.b64encode(it), n) for n, it in enumerate(tokens))

    settings = b'{"tokenizer_class": "PreTrainedTokenizerFast"}'
    files = {"config.json": CONFIG, "tokenizer_config.json": settings}
    hub.models["a/tiktoken"] = {"main": files | {"tiktoken.model": vocabulary(b"hi")}}
    copy_tokenizer(find_model("a/tiktoken", weights=False), tmp_path)
    assert Tokenizer(tmp_path).encode(["high"], 8) == [[256, *b"gh"]]
    (tmp_path / "tiktoken.model").write_bytes(vocabulary(b"gh"))
    assert Tokenizer(tmp_path).encode(["high"], 8) == [[*b"hi", 256]]
