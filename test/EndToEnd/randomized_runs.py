"""Draws a whole training run, and holds it to Transformers and PEFT."""

import json
import math
import shutil
from dataclasses import asdict, replace

import checkpoint_jobs
import oracle
from attention_models import GEMMA4, MINICPM3
from drawing import instruction_set
from experts import BALANCED, MIXTURES, ON_EXPERTS
from families import ELEVEN
from graft import InputError, api
from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.model.quantization import QUANTIZATION_OPTIONS
from hybrids import HYBRIDS
from matching import assert_matches, without_key_biases
from quantized_files import write_dequantized
from recipes import Recipe, random_row
from safetensors.torch import load_file, save_file
from wrappers import in_llava

STEPS = 3
_MOST_RANKS = 8
# Exporting a model costs more than a run, so each sixty seeds take turns on twelve models.
_SEEDS_A_ROUND, _MODELS_A_ROUND = 60, 12
# The names of the embedding, of a linear that only some blocks' tokens reach, and of the head.
_MODULES = {
    "gpt2": ("wte", "c_fc", "lm_head"),
    "gpt-neox": ("embed_in", "dense_h_to_4h", "lm_head"),
    "lfm2": ("embed_tokens", "w2", "lm_head"),
    "granite4": ("embed_tokens", "output_linear", "lm_head"),
}
_MODULES |= dict.fromkeys(MIXTURES, ("embed_tokens", "o_proj", "lm_head"))
_NEWER = {name: HYBRIDS[name] for name in ("qwen3.5", "lfm2", "granite4")}
_NEWER |= {"minicpm3": MINICPM3, "gemma4": GEMMA4}
_USUAL_MODULES = ("embed_tokens", "down_proj", "lm_head")


def _model(draw, family):
    """Widths that are multiples of 16 or of 64 take other paths through the kernels."""
    config = json.loads(ELEVEN[family].config)
    heads, groups = draw("heads", (4, 2), (3, 1), (6, 3), (5, 5))
    inner = draw("inner", 64, 37, 150, 80, 320)
    # Rotary embeddings need heads of an even size.
    odd = (9,) if "head_dim" in config or family == "gpt2" else ()
    sizes = {
        "num_attention_heads": heads,
        "num_key_value_heads": groups,
        "hidden_size": heads * draw("width a head", 8, 16, 32, *odd),
        "intermediate_size": inner,
        "vocab_size": draw("vocabulary", 131, 197, 256),
        "tie_word_embeddings": draw.flag("tied"),
    }
    layers = draw("layers", 2, 3, 4)
    sizes["num_hidden_layers"] = layers
    if "head_dim" in config:
        sizes["head_dim"] = draw("head size", 24, 10, 16, 64)
    if "layer_types" in config:
        sizes["layer_types"] = (2 * config["layer_types"])[:layers]
    if "n_inner" in config:
        sizes["n_inner"] = inner
    stored = draw("stored type", "float32", "bfloat16", "float16", plain=0.3)
    model = replace(ELEVEN[family].having(**sizes), stored_dtype=stored)
    return in_llava(model) if family not in _MODULES and draw.flag("wrapper", 0.15) else model


def _newer_model(draw, family):
    """Only the sizes of its recurrent layers vary, since its other sizes depend on each other."""
    heads, groups = draw("recurrent heads", (4, 2), (4, 1), (8, 8))
    state = draw("state", 12, 16, 5)
    sizes = {
        "qwen3.5": {
            "linear_num_value_heads": heads,
            "linear_num_key_heads": groups,
            "linear_key_head_dim": state,
        },
        "granite4": {
            "mamba_n_heads": heads,
            "mamba_d_head": 128 // heads,
            "mamba_n_groups": groups,
            "mamba_d_state": state,
        },
        "lfm2": {"conv_L_cache": draw("taps", 3, 2, 5)},
    }
    return _NEWER[family].having(tie_word_embeddings=draw.flag("tied"), **sizes.get(family, {}))


def _mixture(draw, family):
    config = json.loads(MIXTURES[family].config)
    # Four groups of experts need a multiple of that.
    counts = (8, 12) if "n_group" in config else (4, 3, 7, 16)
    experts, width = draw("experts", *counts), draw("experts' width", 40, 64, 37, 96)
    # The router of a single choice, once that is normalized, has only noise for a gradient.
    choices = draw("choices", 2, 3)
    sizes = {
        **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), experts),
        **dict.fromkeys(("num_experts_per_tok", "top_k_experts"), choices),
        **dict.fromkeys(("moe_intermediate_size", "intermediate_size"), width),
    }
    own = {field: size for field, size in sizes.items() if field in config}
    return MIXTURES[family].having(tie_word_embeddings=draw.flag("tied"), **own)


def _has_experts(model):
    config = json.loads(model.config)
    return "num_experts_per_tok" in config and config.get("num_local_experts") != 0


def _rows(draw, lengths):
    rows = []
    for index in range(draw("rows", 3, 1, 5, 8)):
        length = draw(f"row {index}", *lengths)
        # Noise in a gradient that is truly zero stands out if only one token is ever supervised.
        prompt = draw(f"prompt {index}", 0, length // 2, length - 1 if index > 0 else 1)
        rows.append(random_row(length, prompt=prompt, seed=index))
    return tuple(rows)


def _token_indices(draw, rows, free_modules, is_tied):
    """Tokens of the rows, so each has a gradient. PEFT wraps a tied head with its embedding."""
    embedding, head = free_modules
    if is_tied and head is None:
        return None
    # A row's last token is no input to any loss.
    ids = list(dict.fromkeys(rows[0].input_ids[:-1]))[: draw("trainable tokens", 1, 3, 7)]
    if embedding and not draw.flag("tokens by module"):
        return ids
    apart = ids[::-1] if draw.flag("other tokens in the head") else ids
    return {name: it for name, it in ((embedding, ids), (head, apart)) if name}


def _adapter(draw, family, model, rows):
    if draw.flag("every weight", 0.2):
        return {"targets": None}
    embedding, linear, head = _MODULES.get(family, _USUAL_MODULES)
    targets = draw(
        "targets", "all-linear", (linear,), (embedding, linear), (linear, head), plain=0.3
    )
    fields = {"use_dora": draw.flag("dora", 0.25), "use_rslora": draw.flag("rslora", 0.2)}
    # Adapters on experts take no DoRA, and `all-linear` may select those.
    if family in MIXTURES and (targets == "all-linear" or not fields["use_dora"]):
        both = ON_EXPERTS["target_parameters"]
        parameters = draw("parameters", both, both[:1], both[1:], plain=0.4)
        fields |= {"target_parameters": parameters, "use_dora": False}
    fields["r"] = draw("rank", 6, 16, 40, plain=0.25)
    if draw.flag("rank pattern", 0.2):
        fields |= {"rank_pattern": {linear: 3}, "alpha_pattern": {linear: 5}}
    if head not in targets and draw.flag("saved head", 0.15):
        fields["modules_to_save"] = [head]
    if draw.flag("tokens", 0.3):
        taken = (*fields.get("modules_to_save", ()), *(() if targets == "all-linear" else targets))
        free = [None if name in taken else name for name in (embedding, head)]
        is_tied = json.loads(model.config)["tie_word_embeddings"]
        fields["trainable_token_indices"] = _token_indices(draw, rows, free, is_tied)
    return {"targets": targets, "adapter_fields": json.dumps(fields)}


def _format(draw):
    quant = draw(
        "format", "none", "nf4", "fp4", "fp6", "fp8", "fp8_e5m2", "fp12", "mxfp4", plain=0.2
    )
    if quant == "none":
        return {}
    return {
        "quant": quant,
        "quant_group_size": draw("group", None, 32, 256, plain=0.4),
        "double_quant": not draw.flag("plain scales", 0.3),
        "quant_embeddings": draw.flag("quantized embeddings", 0.25) or None,
        "quant_head": draw.flag("quantized head", 0.25) or None,
        "stochastic_rounding": draw.flag("stochastic", 0.2) or None,
    }


def _objective(draw):
    return {
        "label_smoothing": draw("smoothing", 0.0, 0.1, plain=0.5),
        "z_loss": draw("z-loss", 0.0, 0.01, plain=0.5),
        "weight_decay": draw("decay", 0.0, 0.1),
        "max_grad_norm": draw("clipping", 1.0, 0.0, 0.05),
        "global_batch_size": draw("batch", 3, 1, 2, 7),
    }


def _savings(draw, longest):
    recomputation = draw(
        "recomputation",
        {},
        {"gradient_checkpointing": True},
        {"recompute_share": 0.5},
        {"feed_forward_tile": 32},
    )
    return recomputation | {
        "fuse_loss": not draw.flag("unfused", 0.2),
        "loss_chunk": draw("loss chunk", None, 1, 13, plain=0.3),
        "rebuild_all_inputs": draw.flag("rebuilt", 0.2) or None,
        "offload": draw("offload", None, "activations", "weights", "all", plain=0.5),
        "micro_batch_tokens": draw("micro-batch", None, longest, longest + 29),
    }


def _mesh(draw, model, label):
    layers = json.loads(model.config)["num_hidden_layers"]
    mesh = {axis: draw(f"{label} {axis}", 1, 2, 3, plain=0.4) for axis in ("tp", "pp", "dp")}
    if mesh["tp"] * mesh["pp"] * mesh["dp"] > _MOST_RANKS:
        mesh = {axis: min(size, 2) for axis, size in mesh.items()}
    # The smallest mesh with both shards and replicas has four data-parallel ranks.
    is_hybrid = (
        mesh["dp"] > 1 and mesh["tp"] * mesh["pp"] <= 2 and draw.flag(f"{label} hybrid", 0.3)
    )
    overlap = not draw.flag(f"{label} without overlap", 0.15)
    is_dual = mesh["tp"] > 1 and overlap and draw.flag(f"{label} dual batch", 0.4)
    mesh |= {"dp": 4} if is_hybrid else {}
    mesh |= {"micro_batch_tokens": None} if is_dual else {}
    room = _MOST_RANKS // math.prod(mesh[axis] for axis in ("tp", "pp", "dp"))
    mesh["cp"] = min(draw(f"{label} cp", 1, 2, 3, plain=0.4), room)
    splits_experts = _has_experts(model) and not draw.flag(f"{label} whole experts", 0.2)
    mesh["ep"] = (2 if is_hybrid else mesh["dp"]) if splits_experts else 1
    may_interleave = 1 < mesh["pp"] <= (layers + 1) // 2
    return mesh | {
        "pp_chunks": draw(f"{label} chunks", 1, 2) if may_interleave else 1,
        "zero": draw(f"{label} zero", 0, 1, 2, 3) if mesh["dp"] * mesh["cp"] > 1 else 0,
        "dp_shard_size": 2 if is_hybrid else None,
        "overlap": overlap,
        "dual_batch": is_dual or None,
    }


def draw_recipe(draw, *, has_gpus):
    shared = draw.as_seed(draw.seed - draw.seed % _SEEDS_A_ROUND + draw.seed % _MODELS_A_ROUND)
    families, sized = (
        (_NEWER, _newer_model) if shared.flag("newer family", 0.3) else (ELEVEN, _model)
    )
    if shared.flag("mixture", 1 / 3):
        families, sized = MIXTURES, _mixture
    family = shared("family", *families)
    model = sized(shared, family)
    # The harness runs each of a GPU's threads in turn.
    on_gpus = has_gpus and draw.flag("gpus", 0.1)
    # With only two tokens, queries and keys have no gradient, and Adam would magnify its noise.
    rows = _rows(draw, (9, 3, 17) if on_gpus else (9, 3, 31, 33, 70))
    settings = _adapter(draw, family, model, rows) | _objective(draw)
    settings |= _savings(draw, max(len(row.input_ids) for row in rows)) | _mesh(draw, model, "mesh")
    settings |= _format(draw) if settings["targets"] else {}
    if family in BALANCED:
        settings["router_aux_loss_coef"] = draw("balancing", 0.0, 0.5)
    device = "cuda" if on_gpus else "cpu"
    return Recipe(model, rows, max_steps=STEPS, device=device, threads=1, **settings)


def _with_budget(draw, lab, recipe, folder):
    """Too small for the fastest settings, if anything that the recipe leaves open can help."""
    share = draw("budget", 0, 0.1, 0.4, plain=0.6)
    if share == 0:
        return recipe
    data = folder / "rows.jsonl"
    data.write_text("".join(json.dumps(asdict(row)) + "\n" for row in recipe.rows))
    files = {"model": lab.model_dir(recipe.model), "init_adapter": lab.adapter_of(recipe)}
    plan = api.plan(data=data, **files, **recipe.options())
    budget = plan.peak_memory_bytes - round(share * plan.largest.arena_bytes)
    try:
        api.plan(data=data, max_memory=budget, **files, **recipe.options())
    except InputError as error:
        assert "The smallest size" in str(error)
        return recipe
    return replace(recipe, max_memory=budget)


def _without_base_weights(adapter_dir, folder):
    """PEFT saves an adapted embedding itself too, and would load that over the quantized one."""
    path = shutil.copytree(adapter_dir, folder) / ADAPTER_WEIGHTS
    tensors = load_file(path).items()
    save_file({key: it for key, it in tensors if not key.endswith("base_layer.weight")}, path)
    return folder


def _pytorch_run(lab, recipe, folder):
    """On the values that `graft quantize` writes, as test_formats.py holds them to references."""
    model_dir, adapter_dir = lab.model_dir(recipe.model), lab.adapter_of(recipe)
    if recipe.quant != "none":
        options = {key: it for key, it in recipe.options().items() if key in QUANTIZATION_OPTIONS}
        api.quantize(model=model_dir, output_dir=folder / "packed", **options)
        model_dir = write_dequantized(folder / "packed", folder)
        adapter_dir = _without_base_weights(adapter_dir, folder / "adapter")
    plain = replace(recipe, quant="none")
    return oracle.train(plain, oracle.load(plain, model_dir, adapter_dir, {}))


def _check_resume(draw, lab, recipe, folder):
    """PyTorch has other random numbers, so this is also where dropout and shuffling are on."""
    share = 0.0 if "target_parameters" in recipe.adapter_fields else 0.2
    dropout = {"disable_dropout": False, "lora_dropout": share, "shuffle": True}
    device = recipe.device
    recipe = replace(recipe, max_steps=4, max_memory=None, device="cpu", **dropout)
    whole = lab.saved_run(recipe)
    job = lab.job(replace(recipe, device=device, **_mesh(draw, recipe.model, "second mesh")))
    killed = checkpoint_jobs.as_if_killed(whole, folder / "resumed", steps=(2,))
    resumed = job.run(killed, keys={"device": device}, resume="auto").succeeded()
    assert resumed.resumed_step == 2
    start = checkpoint_jobs.consolidated(whole.checkpoint(2), folder / "start")
    checkpoint_jobs.assert_matches_since(start, resumed, whole)


def _techniques(recipe, *, resumes):
    """As docs/internals/testing.md lists them."""
    is_used = {
        "LoRA": recipe.targets is not None,
        "DoRA": json.loads(recipe.adapter_fields).get("use_dora"),
        "tokens": json.loads(recipe.adapter_fields).get("trainable_token_indices"),
        "experts": _has_experts(recipe.model),
        "full": recipe.targets is None,
        "4 bits": recipe.quant in ("nf4", "fp4"),
        "6-12 bits": recipe.quant not in ("none", "nf4", "fp4"),
        "fused loss": recipe.fuse_loss,
        "loss terms": recipe.label_smoothing or recipe.z_loss or recipe.router_aux_loss_coef,
        "recompute": recipe.gradient_checkpointing
        or recipe.recompute_share
        or recipe.feed_forward_tile,
        "tiles": recipe.feed_forward_tile,
        "offload": recipe.offload,
        "budget": recipe.max_memory,
        "tp": recipe.tp > 1,
        "cp": recipe.cp > 1,
        "pp": recipe.pp > 1,
        "dp": recipe.dp > 1,
        "ep": recipe.ep > 1,
        "ZeRO": recipe.zero,
        "hybrid ZeRO": recipe.zero and recipe.dp_shard_size,
        "dual batch": recipe.dual_batch,
        "CUDA": recipe.device == "cuda",
        "resume": resumes,
    }
    return [name for name in is_used if is_used[name]]


def check_run(draw, lab, folder, *, has_gpus):
    """Returns the techniques that the run combined."""
    # A plan depends on the instruction set too.
    with instruction_set(draw):
        recipe = _with_budget(draw, lab, draw_recipe(draw, has_gpus=has_gpus), folder)
        run = lab.graft_again(recipe)
    assert_matches(*map(without_key_biases, (run, _pytorch_run(lab, recipe, folder))))
    assert run.column("peak_memory_bytes").max() <= (recipe.max_memory or float("inf"))
    if resumes := draw.flag("resume", 0.2):
        _check_resume(draw, lab, recipe, folder)
    return _techniques(recipe, resumes=resumes)
