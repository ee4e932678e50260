"""A multimodal checkpoint's text model trains as in the wrapper, which loads the results."""

import json
import re
from dataclasses import asdict

import oracle
import pytest
import torch
from cases import WAYS, some
from graft import api
from graft.adapter.tensors import ADAPTER_WEIGHTS
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from peft.utils import get_peft_model_state_dict
from quantized_files import load_tensors
from recipes import ROWS, Recipe
from safetensors.torch import load_file, save_file
from tiny_models import load_model
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from wrappers import FOUR, GEMMA3, GEMMA4, IMAGE, LLAVA, MORE, QWEN3_5

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tie_word_embeddings|save_embedding_layers)", "error:.*adapter keys"
)

ROW = ROWS[0]
TOKENS = torch.tensor([ROW.input_ids])
QUICK = {"max_steps": 2, "learning_rate": 1e-2, "dtype": "float32", "threads": 1}
IN_A_TOWER = re.compile(r"vis|audio|multi_modal|connector|image_newline|^mtp")


@pytest.fixture
def data(jsonl):
    return jsonl(asdict(ROW))


def load(folder, **settings):
    settings = {"dtype": torch.float32, "attn_implementation": "eager"} | settings
    network, report = load_model(folder, output_loading_info=True, **settings)
    assert not any(report.values())
    return network


def with_adapter(base, adapter):
    """PEFT must adapt the very modules that the file has tensors for."""
    network = PeftModel.from_pretrained(load(base), adapter).eval()
    stored = load_file(adapter / ADAPTER_WEIGHTS)
    assert get_peft_model_state_dict(network, save_embedding_layers=False).keys() == stored.keys()
    return network


@torch.no_grad()
def assert_loss_is_grafts(network, data, **files):
    expected = api.evaluate(data=data, dtype="float32", **files).loss
    assert network(input_ids=TOKENS, labels=TOKENS).loss.item() == pytest.approx(expected, rel=1e-5)


def towers_of(tensors):
    towers = {key: tensor for key, tensor in tensors.items() if IN_A_TOWER.search(key)}
    assert towers
    return towers


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_is_whole(folder, base):
    tensors, originals = load_tensors(folder), load_tensors(base)
    assert tensors.keys() == originals.keys()
    assert_same_bits(towers_of(tensors), towers_of(originals))


@pytest.mark.parametrize(
    "case",
    some(
        *("gemma3 full", "gemma4 lora", "gemma4 tp2-pp2", "ministral3 nf4", "qwen3.5 lora"),
        of=[f"{name} {way}" for name in FOUR for way in WAYS],
    ),
)
def test_training_matches_the_wrappers(lab, case, capfd):
    name, way = case.split()
    lab.assert_matches_oracle(Recipe(FOUR[name], is_padded=False, **WAYS[way]))
    assert "warning: " not in capfd.readouterr().err


@pytest.mark.parametrize("name", some("gemma3-short", "qwen2.5-vl", of=MORE))
def test_other_wrapper(lab, name, capfd):
    lab.assert_matches_oracle(Recipe(MORE[name], max_steps=2))
    assert "warning: " not in capfd.readouterr().err


@pytest.mark.parametrize("name", some("gemma4", of=FOUR))
def test_peft_adapts_no_tower_with_a_new_adapter(lab, data, tmp_path, name):
    base, out = lab.model_dir(FOUR[name]), tmp_path / "out"
    api.train(model=base, data=data, output_dir=out, **QUICK)
    # vLLM maps this prefix to its own, and goes by the keys alone.
    keys = load_file(out / ADAPTER_WEIGHTS)
    assert all(key.startswith("base_model.model.model.language_model.") for key in keys)
    assert_loss_is_grafts(with_adapter(base, out), data, adapter=out)


def test_peft_saves_no_module_of_a_tower_and_refuses_the_text_model_alone(lab, data, tmp_path):
    base, out = lab.model_dir(QWEN3_5), tmp_path / "out"
    # The tower has a module of that name too.
    options = {"data": data, "modules_to_save": "norm", **QUICK}
    api.train(model=base, output_dir=out, **options)
    assert_loss_is_grafts(with_adapter(base, out), data, adapter=out)
    api.train(init_adapter=out, output_dir=tmp_path / "further", **options)
    with pytest.raises(ValueError, match="not found in the base model"):
        AutoPeftModelForCausalLM.from_pretrained(out)


PEFTS = {
    "all-linear": (GEMMA3, "all-linear", {}),
    "every-kind": (
        GEMMA3,
        ("q_proj", "patch_embedding", "position_embedding"),
        {
            "use_dora": True,
            "rank_pattern": {"patch_embedding": 3},
            "modules_to_save": ["multi_modal_projector"],
            "bias": "all",
        },
    ),
    "only-the-tower": (GEMMA3, ("fc1",), {}),
    "excluded": (GEMMA3, ("q_proj", "fc1"), {"exclude_modules": r".*(tower.*|1.self_attn.)q_proj"}),
    "clipped-linears": (GEMMA4, "all-linear", {}),
    "conv3d": (QWEN3_5, ("q_proj", "proj"), {}),
}


def pefts_adapter(lab, case):
    model, targets, fields = PEFTS[case]
    return lab.model_dir(model), lab.adapter_dir(model, targets, json.dumps(fields))


def assert_merges_as_peft(base, adapter, out):
    api.merge(model=base, adapter=adapter, output_dir=out)
    assert load_tensors(out).keys() == load_tensors(base).keys()
    expected = PeftModel.from_pretrained(load(base), adapter).merge_and_unload().state_dict()
    before = load(base).state_dict()
    assert any(not torch.equal(it, before[key]) for key, it in towers_of(expected).items())
    torch.testing.assert_close(load(out).state_dict(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("case", some("every-kind", "only-the-tower", "excluded", of=PEFTS))
def test_a_merge_changes_the_towers_as_peft_does(lab, tmp_path, case):
    assert_merges_as_peft(*pefts_adapter(lab, case), tmp_path)


@pytest.mark.parametrize("case", some("every-kind", of=["every-kind", "all-linear"]))
def test_a_run_and_its_checkpoints_pass_the_towers_adapters_on(lab, graft, data, tmp_path, case):
    base, first = pefts_adapter(lab, case)
    out, gathered = tmp_path / "out", tmp_path / "gathered"
    api.train(model=base, data=data, init_adapter=first, output_dir=out, save_steps=2, **QUICK)
    result = load_file(out / ADAPTER_WEIGHTS)
    assert_same_bits(towers_of(result), towers_of(load_file(first / ADAPTER_WEIGHTS)))
    assert_loss_is_grafts(with_adapter(base, out), data, adapter=out)
    assert (
        graft("checkpoint", "consolidate", out / "checkpoint-2", "--output-dir", gathered).status
        == 0
    )
    assert_same_bits(load_file(gathered / ADAPTER_WEIGHTS), result)


def test_pefts_list_of_tokens_is_only_for_the_main_embedding(lab):
    fields = json.dumps({"trainable_token_indices": ROW.input_ids[:2]})
    lab.assert_matches_oracle(Recipe(GEMMA4, adapter_fields=fields, max_steps=2))


def test_an_adapter_for_the_tower_alone_is_not_trained(lab, graft, data):
    _, adapter = pefts_adapter(lab, "only-the-tower")
    assert graft("eval", "--adapter", adapter, "--data", data).is_refusal("only the towers")


def test_an_adapter_with_the_names_of_an_older_transformers(lab, graft, data, tmp_path):
    base, adapter = pefts_adapter(lab, "all-linear")
    old = tmp_path / "old"
    old.mkdir()

    def as_before(key):
        key = key.replace("model.language_model.", "language_model.model.")
        key = key.replace("model.multi_modal", "multi_modal")
        return key.replace("model.vision_tower.", "vision_tower.vision_model.")

    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    save_file({as_before(key): it for key, it in tensors.items()}, old / ADAPTER_WEIGHTS)
    config = json.loads((adapter / "adapter_config.json").read_text())
    config["target_modules"] = r"(language_model\.model|vision_tower)\..*(proj|fc\d)"
    (old / "adapter_config.json").write_text(json.dumps(config))

    for name, start in (("first", adapter), ("second", old)):
        api.train(model=base, data=data, init_adapter=start, output_dir=tmp_path / name, **QUICK)
    results = (load_file(tmp_path / name / ADAPTER_WEIGHTS) for name in ("first", "second"))
    assert_same_bits(*results)
    assert_merges_as_peft(base, tmp_path / "second", tmp_path / "merged")

    config["alpha_pattern"] = {r"language_model\.model\.layers\.0\.mlp\.up_proj": 1}
    (old / "adapter_config.json").write_text(json.dumps(config))
    assert graft("eval", "--adapter", old, "--data", data).is_refusal("shorten that entry")


def test_an_adapter_of_the_text_models_own_class(lab, data, tmp_path):
    base, first, out = lab.model_dir(QWEN3_5), tmp_path / "first", tmp_path / "out"
    config = LoraConfig(
        target_modules=["q_proj"], modules_to_save=["norm"], init_lora_weights=False
    )
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    network.get_base_model().model.norm.modules_to_save.default.weight.data += 0.5
    network.get_input_embeddings().weight.data *= 1.5
    network.save_pretrained(first, save_embedding_layers=True)
    assert_loss_is_grafts(network.eval(), data, adapter=first)

    # The checkpoint takes the embedding from the first adapter, which has another name for it.
    api.train(data=data, init_adapter=first, output_dir=out, save_steps=2, **QUICK)
    trained = PeftModel.from_pretrained(load(base), out)
    assert_loss_is_grafts(trained, data, adapter=out / "checkpoint-2")


@pytest.mark.parametrize("name", some("gemma4", of=FOUR))
def test_a_full_fine_tune_and_its_checkpoint_are_whole(lab, graft, data, tmp_path, name):
    base, out, gathered = lab.model_dir(FOUR[name]), tmp_path / "out", tmp_path / "gathered"
    options = {"model": base, "data": data, "full_finetune": True, "save_steps": 1, **QUICK}
    api.train(output_dir=out, **options)
    assert_is_whole(out, base)
    assert_loss_is_grafts(load(out), data, model=out)

    assert (
        graft("checkpoint", "consolidate", out / "checkpoint-2", "--output-dir", gathered).status
        == 0
    )
    assert_same_bits(load_tensors(gathered), load_tensors(out))
    assert not (gathered / "untrained.safetensors").exists()
    resumed = tmp_path / "resumed"
    api.train(output_dir=resumed, resume_from_checkpoint=str(out / "checkpoint-1"), **options)
    assert_same_bits(load_tensors(resumed), load_tensors(out))


@pytest.mark.parametrize("name", some("gemma3", of=FOUR))
def test_a_quantized_wrapper_keeps_its_towers(lab, data, tmp_path, name):
    base, out = lab.model_dir(FOUR[name]), tmp_path / "out"
    assert api.quantize(model=base, output_dir=out, quant="nf4").loads_in_transformers
    assert_same_bits(towers_of(load_tensors(out)), towers_of(load_tensors(base)))
    network = oracle.without_dropout(load(out, device_map="cpu"))
    assert_same_bits(towers_of(network.state_dict()), towers_of(load(base).state_dict()))
    assert_loss_is_grafts(network, data, model=out)


def test_a_merge_to_16_bits_keeps_a_towers_infinite_limits(lab, tmp_path):
    base, adapter = pefts_adapter(lab, "clipped-linears")
    api.merge(model=base, adapter=adapter, output_dir=tmp_path, dtype="bfloat16")
    limits = [it for key, it in load_tensors(tmp_path).items() if key.endswith("input_max")]
    assert limits and all(it.isinf() and it.dtype == torch.bfloat16 for it in limits)


def test_an_untied_head_is_written_as_the_files_spell_it(lab, tmp_path):
    base, adapter = lab.model_dir(GEMMA3), lab.adapter_dir(GEMMA3, ("lm_head",))
    api.merge(model=base, adapter=adapter, output_dir=tmp_path)
    assert load_tensors(tmp_path).keys() == {*load_tensors(base), "language_model.lm_head.weight"}
    expected = PeftModel.from_pretrained(load(base), adapter)(TOKENS).logits
    torch.testing.assert_close(load(tmp_path)(TOKENS).logits, expected, rtol=0, atol=1e-4)


def test_only_tensors_that_belong_nowhere_get_a_warning(edited, graft, data):
    stray = "model.language_model.layers.9.mlp.up_proj.weight"
    more = {"mtp.fc.weight": torch.ones(2, 2), stray: torch.ones(2, 2)}
    base = edited(QWEN3_5, lambda tensors: tensors | more)
    result = graft("eval", "--model", base, "--data", data)
    assert result.status == 0
    assert re.search(f"does not use 1 of .*: {stray}$", result.err, re.MULTILINE)


def test_the_base_is_known_in_either_spelling(lab, edited, graft, data, tmp_path):
    def respelled(tensors):
        return {
            "model." + key.replace("language_model.model.", "language_model."): tensor
            for key, tensor in tensors.items()
        }

    out, other = tmp_path / "out", edited(GEMMA3, respelled)
    api.train(model=lab.model_dir(GEMMA3), data=data, output_dir=out, **QUICK)
    assert_loss_is_grafts(with_adapter(other, out), data, model=other, adapter=out)
    tensors = load_tensors(other)
    tensors["model.language_model.norm.weight"] += 1
    save_file(tensors, other / "model.safetensors")
    result = graft("eval", "--model", other, "--adapter", out, "--data", data)
    assert result.is_refusal("is not the base", "language_model.norm.weight")


def test_a_placeholder_is_exact_or_refused(lab, graft, jsonl):
    ids = [5, IMAGE, 7, 9]
    data = jsonl({"input_ids": ids})
    result = graft("eval", "--model", lab.model_dir(GEMMA4), "--data", data)
    assert result.is_refusal(f"token {IMAGE}", "image_token_id")
    # Without an image, this wrapper looks it up as it does any token.
    base, tokens = lab.model_dir(GEMMA3), torch.tensor([ids])
    loss = api.evaluate(model=base, data=data, dtype="float32").loss
    assert load(base)(tokens, labels=tokens).loss.item() == pytest.approx(loss, rel=1e-5)


def test_a_tower_is_neither_built_nor_planned(lab, tmp_path):
    config = json.loads((lab.model_dir(LLAVA) / "config.json").read_text())
    # No module could be built from it.
    config["vision_config"] |= {"hidden_act": "unknown", "intermediate_size": 2**30}
    (tmp_path / "config.json").write_text(json.dumps(config))
    network = load(lab.model_dir(LLAVA))
    text = (it for name, it in network.named_parameters() if not IN_A_TOWER.search(name))
    plan = api.plan(model=tmp_path, full_finetune=True)
    assert plan.trainable_parameters + plan.frozen_parameters == sum(it.numel() for it in text)


@pytest.mark.exhaustive
def test_a_wrapper_whose_tower_was_saved_quantized(lab, graft, data, tmp_path):
    base, out, merged = (tmp_path / name for name in ("base", "out", "merged"))
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    load(lab.model_dir(GEMMA3), quantization_config=settings, device_map="cpu").save_pretrained(
        base
    )
    assert any("quant_state" in key for key in towers_of(load_tensors(base)))
    result = graft("train", "--model", base, "--data", data, "--output-dir", out)
    assert result.status == 0 and "warning: " not in result.err
    api.merge(adapter=out, output_dir=merged)
    assert_loss_is_grafts(load(merged), data, adapter=out)
