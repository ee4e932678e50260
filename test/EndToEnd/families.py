"""Tiny models whose configs leave the defaults wherever that changes the arithmetic."""

from recipes import Model


def rope(rope_type, **settings):
    return {"rope_parameters": {"rope_type": rope_type, "rope_theta": 500.0, **settings}}


STRETCH = {"factor": 8.0, "original_max_position_embeddings": 128}
MIXED_LAYERS = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
# Large enough that a norm with another epsilon would not match.
_EPSILON = 1e-2


def _with_rms_norms(model_type, **settings):
    return Model.of(model_type, **{"rms_norm_eps": _EPSILON} | rope("default") | settings)


ELEVEN = {
    "llama": _with_rms_norms(
        "llama",
        head_dim=24,
        attention_bias=True,
        tie_word_embeddings=True,
        **rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **STRETCH),
    ),
    "mistral": _with_rms_norms("mistral", head_dim=24, sliding_window=7),
    "qwen2": _with_rms_norms("qwen2", use_sliding_window=True, **MIXED_LAYERS),
    "qwen3": _with_rms_norms("qwen3", head_dim=24, attention_bias=True, **rope("yarn", **STRETCH)),
    "gemma2": _with_rms_norms(
        "gemma2",
        head_dim=24,
        query_pre_attn_scalar=20,
        attn_logit_softcapping=0.5,
        final_logit_softcapping=2.0,
        **MIXED_LAYERS,
    ),
    "gemma3": _with_rms_norms(
        "gemma3_text",
        head_dim=24,
        query_pre_attn_scalar=20,
        final_logit_softcapping=3.0,
        rope_parameters={
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
            "full_attention": {"rope_type": "linear", "rope_theta": 900.0, "factor": 4.0},
        },
        **MIXED_LAYERS,
    ),
    "phi3": _with_rms_norms("phi3", sliding_window=9, partial_rotary_factor=0.75),
    "granite": _with_rms_norms(
        "granite",
        embedding_multiplier=3.0,
        attention_multiplier=0.2,
        residual_multiplier=0.5,
        logits_scaling=2.0,
        tie_word_embeddings=True,
    ),
    "olmo2": _with_rms_norms("olmo2", attention_bias=True),
    "gpt-neox": Model.of(
        "gpt_neox",
        layer_norm_eps=_EPSILON,
        use_parallel_residual=False,
        hidden_act="gelu_fast",
        **rope("default", partial_rotary_factor=0.5),
    ),
    "gpt2": Model.of(
        "gpt2", n_inner=272, layer_norm_epsilon=_EPSILON, scale_attn_by_inverse_layer_idx=True
    ),
}

_HEADS_OF_16 = {"head_dim": 16}
_FACTORS = {"short_factor": [1.0, 1.5] * 4, "long_factor": [4.0] * 8}

# Other dense decoders, and settings that only some of them have.
OTHERS = {
    "apertus": Model.of("apertus"),
    "arcee": Model.of("arcee"),
    "biogpt": Model.of("biogpt"),
    "bitnet": Model.of("bitnet"),
    "codegen": Model.of("codegen", rotary_dim=8, n_inner=272),
    "cohere": Model.of("cohere", use_qk_norm=True, logit_scale=0.5),
    "cohere2": Model.of("cohere2", logit_scale=0.5, **MIXED_LAYERS),
    "ctrl": Model.of("ctrl", dff=272),
    "cwm": Model.of("cwm", **_HEADS_OF_16, **MIXED_LAYERS),
    "diffllama": Model.of("diffllama"),
    "ernie4.5": Model.of("ernie4_5", **_HEADS_OF_16),
    "exaone4": Model.of("exaone4", **MIXED_LAYERS),
    "falcon": Model.of("falcon"),
    "falcon-40b": Model.of("falcon", new_decoder_architecture=True, num_kv_heads=2),
    "gemma": Model.of("gemma", head_dim=24),
    "gemma4": Model.of(
        "gemma4_text",
        head_dim=16,
        global_head_dim=32,
        vocab_size_per_layer_input=131,
        hidden_size_per_layer_input=8,
        **MIXED_LAYERS,
    ),
    "glm": Model.of("glm", **_HEADS_OF_16),
    "glm4": Model.of("glm4", **_HEADS_OF_16),
    "gpt-bigcode": Model.of("gpt_bigcode", n_inner=272, num_key_value_heads=1),
    "gpt-neo": Model.of("gpt_neo", attention_types=[[["global", "local"], 1]], window_size=7),
    "gpt-neox-japanese": Model.of("gpt_neox_japanese"),
    "gptj": Model.of("gptj", rotary_dim=8, n_inner=272),
    "helium": Model.of("helium", **_HEADS_OF_16),
    "hunyuan": Model.of("hunyuan_v1_dense", **_HEADS_OF_16),
    "hunyuan-ntk-alpha": Model.of(
        "hunyuan_v1_dense", **_HEADS_OF_16, **rope("dynamic", alpha=10.0, factor=1.0)
    ),
    "hyperclovax": Model.of("hyperclovax", logits_scaling=0.5, residual_multiplier=0.7),
    "internlm3": Model.of("internlm3", **_HEADS_OF_16),
    "jais2": Model.of("jais2"),
    "llama-dynamic": Model.of("llama", **rope("dynamic", factor=3.0)),
    "ministral": Model.of("ministral", **_HEADS_OF_16, **MIXED_LAYERS),
    # Most rows are longer than the 16 positions after which its queries are scaled.
    "ministral3": Model.of(
        "ministral3",
        **_HEADS_OF_16,
        **rope("yarn", factor=64.0, original_max_position_embeddings=16, llama_4_scaling_beta=0.3),
    ),
    "nanochat": Model.of("nanochat", final_logit_softcapping=2.0),
    "nemotron": Model.of("nemotron"),
    "olmo": Model.of("olmo"),
    "olmo-clipped": Model.of("olmo", clip_qkv=0.25),
    "olmo3": Model.of("olmo3", **MIXED_LAYERS),
    "openai-gpt": Model.of("openai-gpt"),
    "opt": Model.of("opt", ffn_dim=272, word_embed_proj_dim=32, do_layer_norm_before=False),
    "persimmon": Model.of("persimmon"),
    "phi": Model.of("phi", qk_layernorm=True),
    "phi3-longrope": Model.of(
        "phi3", original_max_position_embeddings=90, **rope("longrope", **_FACTORS)
    ),
    "seed-oss": Model.of("seed_oss", **_HEADS_OF_16),
    "smollm3": Model.of("smollm3", no_rope_layers=[1, 0]),
    "stablelm": Model.of("stablelm", qk_layernorm=True, use_parallel_residual=True),
    "starcoder2": Model.of("starcoder2", sliding_window=7),
    "vaultgemma": Model.of("vaultgemma", head_dim=24, **MIXED_LAYERS),
    "xglm": Model.of("xglm", ffn_dim=272),
}
