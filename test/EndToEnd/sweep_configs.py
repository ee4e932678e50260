"""Shrinks a model type's default config, by rules that go by the names of its fields."""

import re

from recipes import VOCABULARY
from transformers import AutoConfig

HIDDEN = 64
# Rows draw only the ids below this. Special tokens that lie past the vocabulary move up here.
PLAIN_TOKENS = VOCABULARY - 20

_HEADS = 4
_HIDDEN_FIELDS = ("hidden_size", "d_model", "n_embd", "emb_dim")
_DEPTH = r"(num|n)_(hidden_|decoder_|encoder_)?(layers?|blocks)|(de|en)coder_layers|depth"
_HEAD_COUNT = r"(.*_)?heads?|num_query_groups|num_attention_heads_per_layer"
_SHARED_HEAD_COUNT = r".*(key_value|kv|key)_heads|num_query_groups"
_HEAD_SIZE = r"(.*_)?head_(dim|size)|d_head|dim_head|d_kv|kv_channels|rotary_dim"
_WIDTH = r".*(size|dim|rank|channels?|width|_ff|dff|inner|embd|d_model|d_ssm|layer_input)"
_NO_WIDTH = r".*(image|patch|crop|pool|block|window|chunk|codebook|feature|feat)_size"
_LAYER_INDICES = r".*_(layers|layer_ids|layer_indices|layers_indices|idxs|indexes)"
_EXPERT_COUNT = r"(moe_)?num_(local_)?experts|n_routed_experts|zero_expert_num"
_DENSE_LAYER_COUNT = r"first_k_dense_replace|num_dense_(layers|blocks)|moe_layer_start_index"

# The most that a field may be. Windows and chunks end up shorter than the rows.
_LIMITS = {
    r".*vocab(_size.*)?|vocab_offset": VOCABULARY,
    r"sliding_window(_size)?|(attention_)?window_size|local_attention(_window_len)?": 7,
    r"attention_chunk_size|floor_scale|log_scaling_n_floor": 12,
    r"(mamba_)?chunk_size|.*d_state|.*state_size": 16,
    _EXPERT_COUNT: 4,
    r"num_experts_per_tok(en)?|moe_(top_?)?k|top_k_experts|(mamba_)?n_groups": 2,
    r"n_group|topk_group|num_expert_group": 1,
    rf"{_DENSE_LAYER_COUNT}|moe_layer_end_index|attn_layer_offset": 1,
    r"attn_layer_period|.*_every_n_layers|_?sliding_window_pattern|num_layers_per_stack": 2,
}
# Whatever the default is.
_FIXED = {
    # As the checkpoints of these types that are language models have it.
    "is_decoder": True,
    "is_encoder_decoder": False,
    # The heads of a state-space layer fill twice the hidden size.
    r"mamba_(d_head|head_?dim)": 2 * HIDDEN // _HEADS,
}
# For defaults that are None, which not every model takes.
_FILLERS = {
    "head_dim": HIDDEN // _HEADS,
    "num_key_value_heads": 2,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
}
# Where a default is incomplete or lacks a kind of layer, or no name tells how fields relate.
_CONVOLUTION_FIRST = {"layer_types": ["conv", "full_attention"], "full_attn_idxs": [1]}
_INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 32}
_INDEXER |= {"indexer_budget": 2048, "indexer_compress_ratio": 4}
_EXCEPTIONS = {
    "bamba": {"attn_layer_indices": [1]},
    "blt": {
        "encoder_config": {"hidden_size_global": 64},
        "decoder_config": {"hidden_size_global": 64},
    },
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 500.0}}
    },
    "dbrx": {"attn_config": {"rope_theta": 500.0, "clip_qkv": 8.0}},
    "dory": {
        # It divides its scales by this, so perturbed ones would saturate the softmax.
        "initializer_range": 1.0,
        **{
            "num_hidden_layers": 6,
            "n_input_layers": 2,
            "n_recurrent_layers": 2,
            "n_output_layers": 2,
        },
        "layer_types": [
            "sliding_attention",
            "mlp",
            "full_attention",
            "mlp",
            "full_attention",
            "mlp",
        ],
    },
    "dots3_note": {name: {"adapter_out_dim": HIDDEN} for name in ("vision_config", "audio_config")},
    "emu3": {"vq_config": {"base_channels": 32}, "vocabulary_map": {}},
    "falcon_h1": {"mamba_d_ssm": 2 * HIDDEN},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "kolibri1_1": {"kv_source_layers": [0, 1, 2, 2, 4, 4], "index_num_heads": 2},
    "lfm2": _CONVOLUTION_FIRST,
    "lfm2_moe": _CONVOLUTION_FIRST,
    "mamba2": {"head_dim": 2 * HIDDEN // _HEADS},
    "qwen4_exp": {"text_config": _INDEXER},
    "qwen4_exp_text": _INDEXER,
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "reformer": {"axial_pos_embds_dim": [16, 48], "attn_layers": ["local", "local"]},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
    },
}


def tiny_config(model_type):
    """As a dict."""
    settings = _shrunk(AutoConfig.for_model(model_type).to_dict())
    return _merged(settings, _EXCEPTIONS.get(model_type, {}))


def _is(pattern, name):
    return re.fullmatch(pattern, name) is not None


def _merged(settings, changes):
    nested = {
        k: _merged(settings[k], v) for k, v in changes.items() if type(settings.get(k)) is dict
    }
    return settings | changes | nested


def _first(config, pattern):
    return next((it for name, it in config.items() if _is(pattern, name) and type(it) is int), None)


def _depth_of(config):
    return config.get("num_hidden_layers") or _first(config, _DEPTH)


def _shrunk(config, outer=None):
    """`outer` is the config that gives the sizes which a part of it lacks."""
    if outer is None or _first(config, "|".join(_HIDDEN_FIELDS)):
        config, outer = _with_few_layers(config), {}
    outer = outer | config
    return {
        name: _shrunk(value, outer) if isinstance(value, dict) else _resized(name, value, outer)
        for name, value in config.items()
        if name not in ("id2label", "label2id")
    }


def _with_few_layers(config):
    """Keeps the first layer of each kind, and at least two."""
    depth = _depth_of(config)
    if not depth:
        return config
    lists = {name: it for name, it in config.items() if isinstance(it, list | tuple)}
    columns = {name: it for name, it in lists.items() if len(it) == depth}
    indices = {
        name: it
        for name, it in lists.items()
        if _is(_LAYER_INDICES, name) and all(type(n) is int for n in it)
    }
    own = {int(layer): it for layer, it in (config.get("per_layer_config") or {}).items()}

    def kind(layer):
        named = [it[layer] for name, it in columns.items() if "type" in name or "rope" in name]
        return str((named, [layer in it for it in indices.values()], own.get(layer)))

    firsts = {kind(layer): layer for layer in reversed(range(depth))}
    kept = sorted(firsts.values()) if len(firsts) > 1 else range(min(depth, 2))
    changes = {}
    if "num_kv_shared_layers" in config:
        changes["num_kv_shared_layers"], kept = len(kept), [*kept, *kept]
    depths = (name for name, it in config.items() if _is(_DEPTH, name) and type(it) is int)
    changes |= {name: min(config[name], len(kept)) for name in depths}
    changes |= {name: [it[layer] for layer in kept] for name, it in columns.items()}
    changes |= {name: [kept.index(n) for n in it if n in kept] for name, it in indices.items()}
    if own:
        changes["per_layer_config"] = {str(new): own[n] for new, n in enumerate(kept) if n in own}
    return config | changes


def _resized(name, value, config):
    for pattern, fixed in _FIXED.items():
        if _is(pattern, name):
            return fixed
    if isinstance(value, list | tuple):
        return [_resized(name, it, config) for it in value]
    if value is None:
        return _FILLERS.get(name)
    if type(value) is not int or value <= 0:
        return value
    if _is(r".*token_(id|index)", name):
        return value if value < PLAIN_TOKENS else PLAIN_TOKENS + value % (VOCABULARY - PLAIN_TOKENS)
    for pattern, limit in _LIMITS.items():
        if _is(pattern, name):
            return min(value, limit)

    hidden = _first(config, "|".join(_HIDDEN_FIELDS)) or HIDDEN
    heads = config.get("num_attention_heads") or _first(config, _HEAD_COUNT) or _HEADS
    if _is(_HEAD_SIZE, name):
        return _head_size(value, hidden, heads, config)
    if _is(_HEAD_COUNT, name):
        is_shared = _is(_SHARED_HEAD_COUNT, name) and value != heads
        return min(value, _HEADS // 2 if is_shared else _HEADS)
    if _is(_WIDTH, name) and not _is(_NO_WIDTH, name) and (value > HIDDEN or value == hidden):
        return min(max(8 * round(value / hidden * HIDDEN / 8), 16), 4 * HIDDEN)
    return value


def _head_size(value, hidden, heads, config):
    """Sizes keep their sums and ratios, and heads that fill the hidden size still do."""
    usual = config.get("head_dim") or hidden // heads
    fills = usual * heads == hidden and "qk_rope_head_dim" not in config
    return max(2 * round(value * (HIDDEN / _HEADS / usual if fills else 1 / 8) / 2), 2)
