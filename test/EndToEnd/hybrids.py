"""Tiny models with convolutions and recurrences."""

from families import rope
from recipes import Model

_RECURRENT, _FULL = "linear_attention", "full_attention"
_DELTA_HEADS = {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 20,
}
_MAMBA_HEADS = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 12, "mamba_chunk_size": 32}


def _hybrid(model_type, **settings):
    """A head's first result can be near 0, and a small epsilon would magnify its rounding."""
    epsilons = dict.fromkeys(("rms_norm_eps", "layer_norm_epsilon", "norm_eps"), 1e-2)
    return Model.of(model_type, **{"num_hidden_layers": 3} | epsilons | settings)


QWEN3_5 = _hybrid(
    "qwen3_5_text",
    layer_types=[_RECURRENT, _FULL, _RECURRENT],
    head_dim=24,
    **_DELTA_HEADS,
    **rope("default", partial_rotary_factor=0.5, mrope_section=[2, 2, 2], mrope_interleaved=True),
)
HYBRIDS = {
    "qwen3.5": QWEN3_5,
    "lfm2": _hybrid("lfm2", layer_types=["conv", _FULL, "conv"], conv_bias=True),
    "granite4": _hybrid(
        "granitemoehybrid",
        layer_types=[_RECURRENT, _FULL, _RECURRENT],
        num_local_experts=0,
        num_experts_per_tok=0,
        shared_intermediate_size=272,
        residual_multiplier=0.5,
        position_embedding_type="nope",
        **_MAMBA_HEADS,
    ),
    "nemotron-h": _hybrid(
        "nemotron_h",
        num_hidden_layers=4,
        layers_block_type=[_RECURRENT, _FULL, "mlp", _RECURRENT],
        head_dim=16,
        mamba_num_heads=8,
        mamba_head_dim=16,
        n_groups=4,
        ssm_state_size=12,
        chunk_size=32,
    ),
}
OTHER_HYBRIDS = {
    "bamba": _hybrid("bamba", attn_layer_indices=[1], mamba_n_groups=2, **_MAMBA_HEADS),
    # Each layer has attention beside its scan.
    "falcon-h1": _hybrid("falcon_h1", mamba_d_ssm=128, head_dim=16, **_MAMBA_HEADS),
    "mamba2": _hybrid("mamba2", num_heads=8, head_dim=16, state_size=12, n_groups=2, chunk_size=32),
}
