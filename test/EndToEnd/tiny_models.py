"""Writes random models and adapters in which no term of the arithmetic is negligible."""

import json

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMultimodalLM
from transformers.pytorch_utils import Conv1D


def auto_class(config):
    return AutoModelForMultimodalLM if "text_config" in config.sub_configs else AutoModelForCausalLM


def load_model(folder, **settings):
    """Experts run the model's own code, and not the interface through which Graft sees them."""
    settings = {"experts_implementation": "eager"} | settings
    return auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(folder, **settings)


def _inputs_of(module, weight):
    if weight.dim() == 3 and hasattr(module, "is_transposed"):
        return weight.shape[1 if module.is_transposed else 2]
    return weight.shape[0 if isinstance(module, Conv1D) else 1]


@torch.no_grad()
def write_model(model, folder):
    """Logits and attention scores are of order one; norms and biases have left their defaults."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(**json.loads(model.config))
    network = auto_class(config).from_config(config)
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name == "A_log":
                # Some heads remember for several chunks, and others for a token.
                parameter.copy_(torch.linspace(-6, 1, parameter.numel()).view_as(parameter))
            elif isinstance(module, torch.nn.Conv1d):
                parameter.normal_(std=0.5)
            elif parameter.dim() == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
            else:
                parameter.normal_(std=_inputs_of(module, parameter) ** -0.5)
        # Such as the bias that corrects a router's choices.
        for name, buffer in module.named_buffers(recurse=False):
            if name.endswith("_bias") and name in module.state_dict() and not buffer.any():
                buffer.normal_(std=0.1)
    network.to(getattr(torch, model.stored_dtype))
    network.save_pretrained(folder, max_shard_size="100KB" if model.is_sharded else "1GB")


@torch.no_grad()
def write_adapter(model_dir, targets, folder, **fields):
    """Neither factor is zero, so both have a gradient at once. Nothing is as it would start."""
    torch.manual_seed(1)
    base = load_model(model_dir, dtype=torch.float32)
    config = LoraConfig(
        lora_alpha=9,
        target_modules=targets if isinstance(targets, str) else list(targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in base.modules()),
        task_type="CAUSAL_LM",
        **{"r": 6} | fields,
    )
    network = get_peft_model(base, config)
    for name, parameter in network.named_parameters():
        if "lora_B" in name or "lora_embedding_A" in name:
            parameter.normal_(std=0.1)
        elif "lora_embedding_B" in name:
            parameter.mul_(0.2)
        elif parameter.requires_grad and "lora_A" not in name:
            parameter.mul_(1 + 0.2 * torch.randn_like(parameter))
    network.save_pretrained(folder, save_embedding_layers="auto" if fields else False)
