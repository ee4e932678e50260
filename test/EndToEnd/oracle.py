"""Follows a recipe with Transformers, PEFT and bitsandbytes."""

import re
from functools import partial

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from bitsandbytes.nn import Linear4bit
from graft.data import IGNORED
from matching import Trace
from nf4_buffers import unpack
from peft import PeftModel
from portable_nf4 import use_generic_kernel
from tiny_models import load_model
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import BitsAndBytesConfig, Trainer, get_scheduler

# Here, so that the tools which record references get it as the tests do.
use_generic_kernel()

# A wrapper's modules and tensors that text never reaches.
TOWERS = r"model\.(vis|audio|multi_modal|connector|embed_vision|embed_audio|image_newline)\w*"
# Most routers are no linears, which bitsandbytes leaves alone anyway.
_ROUTERS = r".*\.router\."


def load(recipe, model_dir, adapter_dir, packed_weights):
    """The network. Encoders of nested scales differ, so those come from `packed_weights`."""
    dtype = getattr(torch, recipe.dtype)
    quantization = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=recipe.double_quant,
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=["lm_head", TOWERS, _ROUTERS],
    )
    network = load_model(
        model_dir,
        dtype=torch.float32,
        attn_implementation="eager",
        device_map="cpu",
        quantization_config=quantization if recipe.quant == "nf4" else None,
    )
    experts = _expert_weights(network) if recipe.quant == "nf4" else {}
    for name, weight in experts.items():
        _round_to_nf4(weight, packed_weights[name], is_nested=recipe.double_quant)
    _adopt_nested_scales(network, {k: it for k, it in packed_weights.items() if k not in experts})
    # Cast after loading, so that the codes come from the file's own values.
    for parameter in network.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(dtype)
    if adapter_dir is not None:
        network = PeftModel.from_pretrained(network, adapter_dir, is_trainable=True)
    for name, parameter in network.named_parameters():
        parameter.requires_grad &= not re.match(TOWERS, _graft_name(name))
    return without_dropout(network)


def without_dropout(network):
    # In evaluation mode, bitsandbytes may repack its weights for bf16 inference.
    for module in network.modules():
        module.training = isinstance(module, Linear4bit)
    return network


def _expert_weights(network):
    """Views of them as [experts, out, in]. Transformers does not quantize these."""
    return {
        f"{path}.{name}": weight.data.mT if module.is_transposed else weight.data
        for path, module in network.named_modules()
        if hasattr(module, "has_gate")
        for name, weight in module.named_parameters(recurse=False)
        if weight.dim() == 3
    }


def _round_to_nf4(weight, packed, *, is_nested):
    codes, state = quantize_4bit(weight.flatten(0, 1).contiguous(), quant_type="nf4")
    our_codes, our_state = unpack(packed, state.shape, is_nested=is_nested)
    assert torch.equal(our_codes, codes)
    weight.copy_(dequantize_4bit(codes, our_state if is_nested else state).view(weight.shape))


def _adopt_nested_scales(network, packed_weights):
    quantized = {
        f"{path}.weight": module
        for path, module in network.named_modules()
        if isinstance(module, Linear4bit)
    }
    assert quantized.keys() == packed_weights.keys()
    for name, module in quantized.items():
        own = module.weight.quant_state
        codes, state = unpack(packed_weights[name], own.shape, is_nested=own.nested)
        assert torch.equal(codes, module.weight.data), name
        if own.nested:
            module.weight.quant_state = module.quant_state = state


def padded(sequences, value):
    return pad_sequence([torch.tensor(s) for s in sequences], True, value)


def _forward(network, rows):
    """Transformers' own mean loss, and the supervised tokens' logits and labels."""
    labels = padded([row.labels for row in rows], IGNORED)
    output = network(
        input_ids=padded([row.input_ids for row in rows], 0),
        attention_mask=padded([[1] * len(row.input_ids) for row in rows], 0),
        labels=labels,
        use_cache=False,
    )
    is_supervised = labels[:, 1:] != IGNORED
    return output.loss, output.logits[:, :-1][is_supervised].float(), labels[:, 1:][is_supervised]


def mean_loss(network, rows):
    return _forward(network, rows)[0]


def loss_and_accuracy(network, rows, label_smoothing=0.0, z_loss=0.0):
    loss, logits, labels = _forward(network, rows)
    if label_smoothing or z_loss:
        loss = cross_entropy(logits, labels, label_smoothing=label_smoothing)
        loss = loss + z_loss * logits.logsumexp(-1).square().mean()
    return loss, (logits.argmax(-1) == labels).double().mean().item()


def _row_by_row(measure, network, rows, *terms):
    counts = [row.supervised_tokens for row in rows]
    figures = [measure(network, [row], *terms) for row in rows]
    return (
        sum(count * it for count, it in zip(counts, column, strict=True)) / sum(counts)
        for column in zip(*figures, strict=True)
    )


def balancing_loss(network, row):
    ids = torch.tensor([row.input_ids])
    return network(input_ids=ids, output_router_logits=True, use_cache=False).aux_loss


def _mean_balancing_loss(network, rows):
    """Of a sequence at a time, weighted by the supervised tokens."""
    total = sum(row.supervised_tokens * balancing_loss(network, row) for row in rows)
    return total / sum(row.supervised_tokens for row in rows)


def _graft_name(name):
    name = name.removeprefix("base_model.model.").replace(".default", "")
    # Graft names a trained bias after its module, whichever wrapper that is in.
    name = name.replace(".token_adapter.base_layer", "")
    return name.replace("lora_magnitude_vector.weight", "lora_magnitude_vector")


def train(recipe, network, measure=loss_and_accuracy):
    assert recipe.disable_dropout and not recipe.shuffle, "PyTorch draws other random numbers"
    parameters = {
        _graft_name(name): parameter
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and ".original_module." not in name
    }
    initial = {name: parameter.detach().clone() for name, parameter in parameters.items()}
    decaying = set(map(_graft_name, Trainer.get_decay_parameter_names(None, network)))
    groups = [
        {"params": [parameter], "weight_decay": recipe.weight_decay * (name in decaying)}
        for name, parameter in parameters.items()
    ]
    optimizer = torch.optim.AdamW(groups, lr=recipe.learning_rate)
    kind = recipe.lr_scheduler_type.replace("constant", "constant_with_warmup")
    schedule = get_scheduler(kind, optimizer, recipe.warmup_steps, recipe.max_steps)

    if not recipe.is_padded:
        measure = partial(_row_by_row, measure)
    steps, first_gradients = [], {}
    for rows in recipe.batches():
        with torch.autocast("cpu", torch.bfloat16, enabled=recipe.dtype == "bfloat16"):
            loss, accuracy = measure(network, rows, recipe.label_smoothing, recipe.z_loss)
            terms = {}
            if recipe.router_aux_loss_coef:
                aux_loss = _mean_balancing_loss(network, rows)
                loss = loss + recipe.router_aux_loss_coef * aux_loss
                terms["aux_loss"] = aux_loss.item()
        loss.backward()
        if not steps:
            first_gradients = {name: value.grad.clone() for name, value in parameters.items()}
        norm = torch.nn.utils.clip_grad_norm_(
            parameters.values(), recipe.max_grad_norm or torch.inf
        )
        steps.append(
            {
                "loss": loss.item(),
                "mean_token_accuracy": accuracy,
                **terms,
                "grad_norm": norm.item(),
                "learning_rate": schedule.get_last_lr()[0],
                "supervised_tokens": sum(row.supervised_tokens for row in rows),
            }
        )
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    changes = {name: value.detach() - initial[name] for name, value in parameters.items()}
    return Trace(steps, first_gradients, changes)
