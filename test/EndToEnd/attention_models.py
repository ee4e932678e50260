"""Tiny models with each kind of attention beyond the plain one."""

from recipes import VOCABULARY, Model

LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 40,
    "kv_lora_rank": 24,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 8,
    "v_head_dim": 14,
}
# The longest row has as many tokens.
INDEX_TOPK = 90
_INDEXED = LATENT | {
    "index_topk": INDEX_TOPK,
    "index_n_heads": 2,
    "index_head_dim": 16,
    "mlp_layer_types": ["dense"] * 2,
}

MINICPM3 = Model.of("minicpm3", dim_model_base=32, **LATENT)
# Its last three layers take the keys and values of the second and the third.
GEMMA4 = Model.of(
    "gemma4_text",
    num_hidden_layers=6,
    num_kv_shared_layers=3,
    layer_types=[f"{kind}_attention" for kind in ("sliding", "sliding", "full")] * 2,
    sliding_window=7,
    # It does not scale its scores. With wider heads, rounding alone makes PyTorch's runs diverge.
    head_dim=8,
    global_head_dim=12,
    num_global_key_value_heads=1,
    attention_k_eq_v=True,
    use_double_wide_mlp=True,
    intermediate_size=72,
    vocab_size_per_layer_input=VOCABULARY,
    hidden_size_per_layer_input=8,
    final_logit_softcapping=3.0,
)
SINKS = Model.of(
    "granite_swa", sliding_window=7, layer_types=["sliding_attention", "full_attention"]
)
CHUNKS = Model.of(
    "llama4_text",
    head_dim=16,
    moe_layers=[],
    intermediate_size_mlp=272,
    attention_chunk_size=11,
    no_rope_layers=[1, 0],
    floor_scale=16,
)
# Six heads have slopes that are no powers of two.
_SIX_HEADS = {"num_attention_heads": 6, "hidden_size": 72}
ALIBI = {
    "mpt": Model.of("mpt", max_position_embeddings=None, max_seq_len=128, **_SIX_HEADS),
    "bloom": Model.of("bloom", **_SIX_HEADS),
    # It rounds its bias to bfloat16, which shows with twelve.
    "falcon": Model.of("falcon", alibi=True, num_attention_heads=12, hidden_size=72),
}
DEEPSEEK = {
    "v2": Model.of("deepseek_v2", first_k_dense_replace=2, **LATENT | {"q_lora_rank": None}),
    "v3": Model.of("deepseek_v3", first_k_dense_replace=2, **LATENT | {"v_head_dim": 28}),
}
INDEXED = {
    name: Model.of(name, **_INDEXED) for name in ("deepseek_v32", "glm_moe_dsa", "hy_v4", "axk2")
}
# It keeps twelve groups of seven tokens, and the six of a group that is still open.
INDEXED["qwen4"] = Model.of(
    "qwen4_text",
    layer_types=["linear_attention", "full_attention"],
    head_dim=32,
    rms_norm_eps=1e-2,
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 16),
    indexer_head_dim=32,
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads", "indexer_n_heads"), 2),
    indexer_kv_heads=1,
    indexer_budget=84,
    indexer_compress_ratio=7,
)
