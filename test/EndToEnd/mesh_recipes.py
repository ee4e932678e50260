"""Models, meshes and methods for the tests of meshes. No size divides by every degree."""

from dataclasses import replace

from recipes import Model, Recipe

# Seven blocks and the head fill four stages of two chunks. The widest weights have two nested NF4
# blocks, and every cut falls inside a block.
_UNEVEN = {"num_hidden_layers": 7, "intermediate_size": 373, "attention_dropout": 0.1}

FAMILIES = {
    # As in SmolLM2, ranks share key-value heads.
    "llama": Model.of(
        "llama",
        hidden_size=45,
        head_dim=10,
        num_attention_heads=9,
        num_key_value_heads=3,
        attention_bias=True,
        mlp_bias=True,
        **_UNEVEN,
    ),
    # It has norms on each head, and tied embeddings.
    "qwen3": Model.of(
        "qwen3",
        hidden_size=47,
        head_dim=12,
        num_attention_heads=10,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        **_UNEVEN,
    ),
    # It has fused and transposed weights, learned positions, and tied embeddings.
    "gpt2": Model.of("gpt2", hidden_size=55, num_attention_heads=5, n_inner=373, **_UNEVEN),
}

MESHES = {
    **{f"tp{size}": {"tp": size} for size in (2, 3, 4)},
    **{f"pp{size}": {"pp": size} for size in (2, 4)},
    **{f"pp{size}-interleaved": {"pp": size, "pp_chunks": 2} for size in (2, 4)},
    **{
        f"dp{size}-zero{level}": {"dp": size, "zero": level}
        for size in (2, 3)
        for level in range(4)
    },
    "2x2x2-zero1": {"tp": 2, "pp": 2, "dp": 2, "zero": 1},
    "2x2x2-zero3-interleaved": {"tp": 2, "pp": 2, "dp": 2, "zero": 3, "pp_chunks": 2},
    "dp4-hybrid-zero1": {"dp": 4, "zero": 1, "dp_shard_size": 2},
    "tp2-dp4-hybrid-zero3": {"tp": 2, "dp": 4, "zero": 3, "dp_shard_size": 2},
    # Each of a pair then has room for the longest row.
    "tp3-dual-batch": {"tp": 3, "dual_batch": True, "micro_batch_tokens": 181},
    "2x2x2-zero3-dual-batch": {
        "tp": 2,
        "pp": 2,
        "dp": 2,
        "zero": 3,
        "dual_batch": True,
        "micro_batch_tokens": 181,
    },
}

METHODS = {"lora": {}, "qlora": {"quant": "nf4"}, "full": {"targets": None}}
DROPOUT = {"steady": {}, "dropout": {"disable_dropout": False, "lora_dropout": 0.2}}


def mesh_recipe(family, *settings):
    """Steps have 7, 7, 1 and 7 rows, so in the third, some ranks and stages have nothing to do."""
    recipe = Recipe(FAMILIES[family], global_batch_size=7, max_steps=4, micro_batch_tokens=91)
    for setting in settings:
        recipe = replace(recipe, **setting)
    return recipe
