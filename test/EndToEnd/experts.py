"""Tiny mixtures of experts, with each kind of router."""

import json
from dataclasses import replace

from attention_models import LATENT
from families import MIXED_LAYERS, STRETCH, rope
from hybrids import QWEN3_5
from recipes import Model, Recipe
from wrappers import QWEN3_5 as QWEN3_5_WRAPPER


def _mixture(model_type, **settings):
    """The experts' width is no multiple of a block, so blocks cross their rows."""
    common = {"rms_norm_eps": 1e-2, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
    return Model.of(model_type, **common | settings)


# Three of eight experts, from two of four groups, after one dense layer.
_GROUPED = {
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "first_k_dense_replace": 1,
    "num_hidden_layers": 3,
    "routed_scaling_factor": 1.5,
}

MIXTURES = {
    "qwen3-moe": _mixture("qwen3_moe", num_experts=6, head_dim=24, norm_topk_prob=True),
    "qwen3.5-moe": QWEN3_5.having(
        model_type="qwen3_5_moe_text",
        num_experts=6,
        num_experts_per_tok=2,
        moe_intermediate_size=40,
        shared_expert_intermediate_size=48,
    ),
    "mixtral": _mixture("mixtral", num_local_experts=4, intermediate_size=40),
    # Many of its activations reach the limit.
    "gpt-oss": _mixture(
        "gpt_oss",
        num_local_experts=5,
        intermediate_size=40,
        head_dim=16,
        swiglu_limit=1.0,
        **MIXED_LAYERS,
        **rope("yarn", **STRETCH),
    ),
    "deepseek-v3": _mixture("deepseek_v3", **LATENT, **_GROUPED),
    "glm4-moe": _mixture(
        "glm4_moe",
        head_dim=16,
        use_qk_norm=True,
        n_shared_experts=2,
        **_GROUPED | {"topk_group": 3},
    ),
    "gemma4-moe": _mixture(
        "gemma4_text",
        enable_moe_block=True,
        num_experts=6,
        top_k_experts=2,
        # It does not scale its scores, so wider heads would magnify rounding.
        head_dim=8,
        global_head_dim=8,
        intermediate_size=72,
        hidden_size_per_layer_input=0,
        **MIXED_LAYERS,
    ),
    "olmoe": _mixture("olmoe", num_experts=7, num_experts_per_tok=3, intermediate_size=40),
}
# Those that Transformers has a balancing loss for.
BALANCED = ("qwen3-moe", "qwen3.5-moe", "mixtral", "gpt-oss", "olmoe")

WRAPPED = QWEN3_5_WRAPPER.having(
    model_type="qwen3_5_moe",
    text_config=json.loads(MIXTURES["qwen3.5-moe"].config),
    tie_word_embeddings=False,
)

ON_EXPERTS = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}


def with_adapted_experts(model, **settings):
    """A recipe with adapters on every linear and on the experts, whatever PEFT's default is."""
    return replace(Recipe(model, adapter_fields=json.dumps(ON_EXPERTS)), **settings)
