"""Tiny multimodal checkpoints."""

import json
from dataclasses import replace

from families import ELEVEN, MIXED_LAYERS, OTHERS, rope
from hybrids import HYBRIDS
from recipes import LLAMA, QWEN3, VOCABULARY, Model

# `random_row` never draws it.
IMAGE = VOCABULARY - 1

_SIZES = {"hidden_size": 16, "intermediate_size": 24}
_VIT = {
    **_SIZES,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 4,
}
_QWEN_VIT = {**_SIZES, "depth": 1, "num_heads": 2, "patch_size": 2, "out_hidden_size": 64}


def _wrapper(model_type, text, vision, **settings):
    config = {"text_config": json.loads(text.config), "vision_config": vision}
    return Model(json.dumps({"model_type": model_type, **config, **settings}))


def _sections(*sizes):
    return rope("default", mrope_section=list(sizes))


# The soft cap in its text config is one that the wrapper does not apply.
GEMMA3 = _wrapper("gemma3", ELEVEN["gemma3"], _VIT, mm_tokens_per_image=4, image_token_index=IMAGE)
GEMMA4 = _wrapper(
    "gemma4",
    OTHERS["gemma4"].having(
        # Its scores are not scaled. With larger heads, a full fine-tune parts from its own
        # reference when the weights change by one rounding.
        head_dim=8,
        global_head_dim=8,
        pad_token_id=2,
        final_logit_softcapping=3.0,
        num_hidden_layers=4,
        layer_types=MIXED_LAYERS["layer_types"] * 2,
        num_kv_shared_layers=2,
    ),
    _VIT | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 8},
    audio_config={
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "subsampling_conv_channels": [4, 4],
        "output_proj_dims": 16,
    },
    image_token_id=IMAGE,
)
MINISTRAL3 = _wrapper(
    "mistral3",
    OTHERS["ministral3"],
    _VIT | {"model_type": "pixtral", "head_dim": 8},
    image_token_index=IMAGE,
    tie_word_embeddings=False,
)
QWEN3_5 = _wrapper(
    "qwen3_5",
    HYBRIDS["qwen3.5"].having(tie_word_embeddings=True),
    _QWEN_VIT | {"num_position_embeddings": 4},
    image_token_id=IMAGE,
    tie_word_embeddings=True,
)


def in_llava(text):
    """It takes any text model. The randomized runs read the settings that are repeated."""
    config = json.loads(text.config)
    repeated = {key: config[key] for key in ("tie_word_embeddings", "num_hidden_layers")}
    wrapper = _wrapper("llava", text, _VIT | {"model_type": "clip_vision_model"}, **repeated)
    return replace(wrapper, stored_dtype=text.stored_dtype)


LLAVA = in_llava(LLAMA.having(tie_word_embeddings=False))

FOUR = {"gemma3": GEMMA3, "gemma4": GEMMA4, "ministral3": MINISTRAL3, "qwen3.5": QWEN3_5}
MORE = {
    "llava": LLAVA,
    "llava-next": LLAVA.having(model_type="llava_next"),
    "llava-onevision": LLAVA.having(model_type="llava_onevision"),
    # Its placeholder lies beyond the embedding, so the wrapper replaces it.
    "gemma3-short": GEMMA3.having(image_token_index=VOCABULARY),
    "idefics3": _wrapper("idefics3", LLAMA, _VIT, image_token_id=IMAGE, pad_token_id=2),
    "qwen2.5-vl": _wrapper(
        "qwen2_5_vl", Model.of("qwen2_5_vl_text", **_sections(2, 3, 3)), _QWEN_VIT
    ),
    "qwen3-vl": _wrapper(
        "qwen3_vl",
        QWEN3.having(model_type="qwen3_vl_text", **_sections(4, 4, 4)),
        _QWEN_VIT | {"num_position_embeddings": 4, "deepstack_visual_indexes": [0]},
    ),
    "lfm2-vl": _wrapper(
        "lfm2_vl",
        HYBRIDS["lfm2"],
        _VIT | {"model_type": "siglip2_vision_model", "num_patches": 4},
        projector_hidden_size=16,
    ),
}
