"""What training and merging write keeps what was learnt, and all that the checkpoint had."""

import json
import os
import shutil

import pytest
import torch
from graft import api
from graft.model.export_cache import graph_of
from graft.runs import checkpoints
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

IDS = list(range(10, 40))
UP = "model.layers.1.mlp.up_proj.weight"
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}


def write_model(folder, model_type, dtype=torch.float32, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SIZES | settings)
    AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
    graph_of(folder)
    return folder


def weights_of(folder):
    return load_file(folder / "model.safetensors")


def rewrite(folder, tensors):
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


@torch.no_grad()
def loss_in_transformers(folder):
    ids = torch.tensor([IDS])
    return AutoModelForCausalLM.from_pretrained(folder).eval()(ids, labels=ids).loss.item()


@pytest.fixture
def data(jsonl):
    return jsonl({"input_ids": IDS})


def test_a_default_merge_keeps_a_small_update(jsonl, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 2}
    model = write_model(tmp_path / "m", "llama", torch.bfloat16, initializer_range=0.06, **sizes)
    counting = [{"input_ids": list(range(start, start + 24))} for start in range(40)]
    held_out = {"data": jsonl(*counting[1::2], name="test.jsonl"), "dtype": "float32"}
    run = api.train(
        **{"model": model, "data": jsonl(*counting[::2]), "dtype": "float32"},
        **{"max_steps": 12, "learning_rate": 2e-5, "output_dir": tmp_path / "run"},
    ).output_dir
    merged, again, exact = (
        api.merge(adapter=run, output_dir=tmp_path / name, **options).output_dir
        for name, options in (("merged", {}), ("again", {}), ("exact", {"dtype": "float32"}))
    )
    assert (merged / "model.safetensors").read_bytes() == (again / "model.safetensors").read_bytes()
    assert {tensor.dtype for tensor in weights_of(merged).values()} == {torch.bfloat16}

    nearest = shutil.copytree(merged, tmp_path / "nearest")
    rewrite(nearest, {key: it.bfloat16() for key, it in weights_of(exact).items()})
    before = api.evaluate(model=model, **held_out).loss
    gain = before - api.evaluate(adapter=run, **held_out).loss
    kept, kept_by_nearest = (
        (before - api.evaluate(model=it, **held_out).loss) / gain for it in (merged, nearest)
    )
    print(f"kept {kept:.3f} of {gain:.3f}; rounding to the nearest keeps {kept_by_nearest:.3f}")
    assert kept_by_nearest < 0.7
    assert 0.95 < kept < 1.05


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_saved_module_is_narrowed_without_bias(llama, data, tmp_path, dtype):
    model, run = tmp_path / "model", tmp_path / "run"
    AutoModelForCausalLM.from_pretrained(llama, dtype=dtype).save_pretrained(model)
    graph_of(model)
    api.train(model=model, data=data, modules_to_save="lm_head", output_dir=run)
    tensors = load_file(run / "adapter_model.safetensors")
    # Each lies an eighth of the way from one value of the type to the next.
    low = torch.tensor([1, -0.375, 0, 3e-7]).to(dtype)
    high = torch.nextafter(low, torch.tensor([9, -9, 9, 9]).to(dtype))
    head = tensors["base_model.model.lm_head.weight"]
    head.view(-1, 4)[:] = low.float() + (high.float() - low.float()) / 8
    save_file(tensors, run / "adapter_model.safetensors")

    merged = api.merge(adapter=run, output_dir=tmp_path / "merged").output_dir
    narrow = weights_of(merged)["lm_head.weight"].view(-1, 4)
    assert ((narrow == low) | (narrow == high)).all()
    assert (narrow == high).float().mean(0).tolist() == pytest.approx([1 / 8] * 4, abs=0.02)


def neox(folder, _):
    """With the mask that old checkpoints hold."""
    write_model(folder, "gpt_neox")
    mask = torch.ones(1, 1, 3, 3, dtype=torch.bool).tril()
    rewrite(folder, weights_of(folder) | {"gpt_neox.layers.0.attention.bias": mask})
    assert "embed_out.weight" in weights_of(folder)


def gpt2_without_prefix(folder, gpt2):
    shutil.copytree(gpt2, folder)
    graph_of(folder)
    rewrite(folder, {key.removeprefix("transformer."): it for key, it in weights_of(gpt2).items()})


def tied_twice_with_an_unused_head(folder, _):
    tensors = weights_of(write_model(folder, "llama", tie_word_embeddings=True))
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    rewrite(folder, tensors | {"value_head.weight": torch.randn(1, 32)})


@pytest.mark.parametrize("write", [neox, gpt2_without_prefix, tied_twice_with_an_unused_head])
def test_results_keep_the_checkpoints_keys_and_side_files(gpt2, data, tmp_path, write):
    model = tmp_path / "model"
    write(model, gpt2)
    side_files = ("LICENSE.txt", "preprocessor_config.json")
    for name in (*side_files, "notes.json"):
        (model / name).write_text("{}")
    options = {"model": model, "data": data, "eval_data": data, "dtype": "float32"}
    options |= {"learning_rate": 1e-3, "save_steps": 1, "max_steps": 2}
    full = api.train(**options, full_finetune=True, output_dir=tmp_path / "full")
    lora = api.train(**options, output_dir=tmp_path / "lora")
    merged = api.merge(adapter=lora.output_dir, output_dir=tmp_path / "merged").output_dir

    for folder, run in ((full.output_dir, full), (merged, lora)):
        assert weights_of(folder).keys() == weights_of(model).keys()
        assert all((folder / name).exists() for name in side_files)
        assert not (folder / "notes.json").exists()
        assert loss_in_transformers(folder) == pytest.approx(run.last_step.eval_loss, rel=1e-5)
    checkpoints.consolidate(full.output_dir / "checkpoint-1", tmp_path / "half", overwrite=False)
    assert weights_of(tmp_path / "half").keys() <= weights_of(model).keys()


def test_a_tied_config_beside_two_different_tensors(data, tmp_path):
    model = write_model(tmp_path / "model", "llama", tie_word_embeddings=False)
    tensors = weights_of(model)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    tensors["lm_head.weight"][17] += 1
    rewrite(model, tensors)
    config = json.loads((model / "config.json").read_text()) | {"tie_word_embeddings": True}
    (model / "config.json").write_text(json.dumps(config))
    graph_of(model)

    options = {"model": model, "data": data, "dtype": "float32"}
    assert api.evaluate(**options).loss == pytest.approx(loss_in_transformers(model), rel=1e-5)
    run = api.train(**options, eval_data=data, learning_rate=1e-2, output_dir=tmp_path / "run")
    merged = api.merge(adapter=run.output_dir, output_dir=tmp_path / "merged").output_dir
    assert json.loads((merged / "config.json").read_text())["tie_word_embeddings"] is False
    assert loss_in_transformers(merged) == pytest.approx(run.last_step.eval_loss, rel=1e-5)


@pytest.mark.parametrize(
    "more",
    [("--max-steps", 1), ("--max-steps", 2), ("--full-finetune",), ("--pp", 2)],
    ids=["one", "two", "full", "mesh"],
)
def test_a_result_whose_loss_is_not_finite_is_a_failure(graft, llama, data, tmp_path, more):
    graph_of(llama)
    files = ("--model", llama, "--data", data, "--output-dir", tmp_path / "out")
    result = graft("train", *files, "--learning-rate", 1e30, *more)
    assert result.status == 1
    assert "the loss is not finite after step 1" in result.err
    assert not list((tmp_path / "out").glob("*.safetensors"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_base_weight_that_is_not_finite_is_named(graft, llama, data, tmp_path, dtype):
    model = shutil.copytree(llama, tmp_path / "model")
    graph_of(model)
    tensors = {key: it.to(dtype) for key, it in weights_of(model).items()}
    tensors[UP][5, 7] = torch.nan
    tensors["lm_head.weight"][0, 0] = torch.finfo(dtype).min
    rewrite(model, tensors)
    train = ("train", "--output-dir", tmp_path / "out", "--overwrite-output-dir", "--max-steps")
    for command in (("eval",), (*train, 1), (*train, 5)):
        result = graft(*command, "--model", model, "--data", data)
        assert result.is_refusal(UP, "model.safetensors", "not finite")


def test_a_path_that_is_not_utf8_is_named(graft, llama, data, tmp_path, monkeypatch):
    graph_of(llama)
    latin = tmp_path / os.fsdecode(b"caf\xe9")
    model = shutil.copytree(llama, latin / "model")
    for base, output in ((model, tmp_path / "out"), (llama, latin / "out")):
        result = graft("train", "--model", base, "--data", data, "--output-dir", output)
        assert result.is_refusal(r"caf\xe9", "UTF-8")
    rows = shutil.copy(data, latin)
    assert graft("train", "--model", llama, "--data", rows, "--output-dir", tmp_path).status == 0
    monkeypatch.chdir(latin)
    result = graft("merge", "--adapter", tmp_path, "--output-dir", "merged")
    assert result.is_refusal(r"caf\xe9", "UTF-8")
