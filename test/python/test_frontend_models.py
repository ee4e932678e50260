"""What the export of a Transformers model holds, and which models it refuses."""

import json
import re

import numpy as np
import pytest
from graft.errors import InputError
from graft.frontend.huggingface import export_model

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "max_position_embeddings": 64,
    "pad_token_id": 3,
    "bos_token_id": 0,
    "eos_token_id": 1,
}


@pytest.fixture
def export(tmp_path):
    def run(model_type, **settings):
        config = {"model_type": model_type, **SIZES, **settings}
        config = {key: value for key, value in config.items() if value is not None}
        (tmp_path / "config.json").write_text(json.dumps(config))
        return export_model(tmp_path)

    return run


def test_llama(export):
    text = export("llama", tie_word_embeddings=True, dtype="bfloat16", rope_theta=16.0)
    assert "{graft.max_positions = 64 : i64, graft.vocabulary = 50 : i64}" in text
    assert "bf16" not in text
    assert "graft.transpose" not in text
    assert 'padding_index = 3 : i64, module = "model.embed_tokens"' in text
    assert 'module = "model.layers.1.mlp.up_proj"' in text

    keys = '["model.embed_tokens.weight", "lm_head.weight", "embed_tokens.weight"]'
    assert f"@model.embed_tokens.weight : tensor<50x16xf32> {{keys = {keys}}}" in text
    assert "@lm_head" not in text

    (frequencies,) = re.findall(r'dense<"0x(\w+)">', text)
    assert np.frombuffer(bytes.fromhex(frequencies), "<f4").tolist() == [1, 0.5, 0.25, 0.125]


def test_gpt2_has_a_site_for_each_dropout_and_keys_without_the_prefix(export):
    text = export("gpt2", attn_pdrop=0.25)
    assert re.findall(r"site = (\d+)", text) == [str(site) for site in range(7)]
    assert len(re.findall(r"graft.attention .*probability = 0.25", text)) == 2
    assert '["transformer.h.0.ln_1.bias", "h.0.ln_1.bias"]' in text
    assert re.search(r'graft.matmul .*module = "transformer.h.0.attn.c_attn"', text)


def test_keys_include_the_name_that_transformers_saves(export):
    assert '"embed_out.weight"' in export("gpt_neox")


def test_only_sliding_layers_have_a_window(export):
    text = export("qwen3", use_sliding_window=True, sliding_window=5, max_window_layers=1)
    first, second = re.findall(r"graft.attention .*", text)
    assert "window" not in first
    assert "window = 5" in second


def test_a_window_that_only_the_mask_has_is_applied(export, monkeypatch):
    from transformers import AttentionInterface

    attend = AttentionInterface()["graft"]

    def without_window(*arguments, sliding_window, **settings):
        return attend(*arguments, **settings)

    monkeypatch.setitem(AttentionInterface._global_mapping, "graft", without_window)
    assert "window = 5" in export("mistral", sliding_window=5)


def test_experts_are_held_as_out_by_in_and_a_router_is_no_module(export):
    text = export("gpt_oss", num_local_experts=5, intermediate_size=6, output_router_logits=True)
    assert re.search(r"0.mlp.experts.gate_up_proj : tensor<5x12x16xf32> .*transposed", text)
    assert re.search(r"graft.clamp .*tensor<\?x6xf32, #graft.extent<routed x 4>>", text)
    assert not re.search(r'module = "[^"]*router', text)
    assert "graft.cross_entropy" in text


def test_experts_have_the_keys_of_checkpoints_that_hold_them_apart(export):
    text = export("mixtral", num_local_experts=3)
    stored = "model.layers.1.block_sparse_moe.experts.{}"
    assert f'pieces = ["{stored}.w1.weight", "{stored}.w3.weight", ' in text
    assert f'pieces = ["{stored}.w2.weight", ' in text
    assert "pieces" not in export("gpt_oss", num_local_experts=5)


def test_a_model_larger_than_memory_is_exported(export):
    text = export("llama", hidden_size=8192, intermediate_size=32768, num_hidden_layers=24)
    assert "@model.layers.23.mlp.up_proj.weight : tensor<32768x8192xf32>" in text


REFUSALS = {
    "unknown": ("no_such_model", {}, "'no_such_model'"),
    "encoder-decoder": ("t5", {}, "not a decoder-only"),
    "encoder": ("bert", {}, "attention is not causal"),
    "bidirectional": ("llama", {"is_causal": False}, "model.layers.0.self_attn: .* not causal"),
    "bidirectional written out": ("xglm", {"is_causal": False}, "0.self_attn: .* not causal"),
    "learned mask": ("doge", {}, "layers.0.self_attn: .* a term for each key"),
    "own experts": (
        "jetmoe",
        {"head_dim": None},
        "router: .* Transformers' interface",
    ),
    "jitter": ("mixtral", {"router_jitter_noise": 0.1}, "layers.0.mlp: .* a router's jitter"),
    "lengths from tokens": ("xlm", {"causal": True, "head_dim": None}, "transformer: the op"),
    "random depth": ("opt", {"layerdrop": 0.1, "ffn_dim": 8}, "model.decoder"),
    "invalid config": ("llama", {"hidden_size": "wide"}, "hidden_size"),
}


@pytest.mark.parametrize(("model_type", "settings", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusal(export, model_type, settings, cause):
    with pytest.raises(InputError, match=cause):
        export(model_type, **settings)


@pytest.mark.parametrize("keyword", ["allow_is_bidirectional_skip", "use_vmap"])
def test_a_renamed_keyword_does_not_pass_a_mask_as_causal(export, monkeypatch, keyword):
    from transformers import AttentionMaskInterface

    describe = AttentionMaskInterface()["graft"]

    def renaming(**arguments):
        return describe(renamed=arguments.pop(keyword), **arguments)

    monkeypatch.setitem(AttentionMaskInterface._global_mapping, "graft", renaming)
    with pytest.raises(InputError, match=r"has changed how it describes a mask \(`renamed`"):
        export("llama", is_causal=False)


def test_code_in_the_model_folder_does_not_run_unasked(export, tmp_path):
    marker = tmp_path / "was-run"
    (tmp_path / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    with pytest.raises(InputError, match="--trust-remote-code"):
        export("custom", auto_map=auto_map)
    assert "graft.attention" in export("llama", auto_map=auto_map)
    assert not marker.exists()
