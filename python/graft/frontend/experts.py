"""Makes a Transformers model's experts a few ops of the exported graph, whatever the routing.

The routed rows are traced as if there were one for each token. The translation gives them their own
extent, and what lies between the matmuls is the model's own code.
"""

import json
from typing import Any

import torch
from transformers.conversion_mapping import _MODEL_TO_CONVERSION_PATTERN
from transformers.integrations.moe import ExpertsInterface
from transformers.pytorch_utils import Conv1D

from graft.frontend.attention import IMPLEMENTATION

# The ops are only ever traced, so they need no kernels.
torch.library.define("graft::sort_choices", "(Tensor choices, int experts) -> (Tensor, Tensor)")
torch.library.define("graft::dispatch", "(Tensor input, Tensor places) -> Tensor")
torch.library.define(
    "graft::grouped_matmul",
    "(Tensor rows, Tensor weight, Tensor offsets, Tensor? bias, bool is_transposed) -> Tensor",
)
torch.library.define("graft::combine", "(Tensor rows, Tensor places, Tensor weights) -> Tensor")
# It has no rule, so a model that reads it is refused.
torch.library.define("graft::expert_of_each_row", "(Tensor places) -> Tensor")
SORT_CHOICES_OP = torch.ops.graft.sort_choices.default
DISPATCH_OP = torch.ops.graft.dispatch.default
GROUPED_MATMUL_OP = torch.ops.graft.grouped_matmul.default
COMBINE_OP = torch.ops.graft.combine.default
_EXPERT_OF_EACH_ROW_OP = torch.ops.graft.expert_of_each_row.default

# For two layouts of checkpoints, PEFT takes the names of the linears that a router and its experts
# once were as targets, and adapts these parameters for them.
_FORMER_LINEARS = {
    "mixtral": {"w1": "gate_up_proj", "w3": "gate_up_proj", "w2": "down_proj"},
    "qwen2_moe": {"gate_proj": "gate_up_proj", "up_proj": "gate_up_proj", "down_proj": "down_proj"},
}


def route_through_ops(model: Any) -> bool:
    """Makes the model's experts call the ops. Returns whether it has any that can."""
    found: list[Any] = [it for it in model.modules() if {"has_gate", "config"} <= vars(it).keys()]
    for experts in found:
        experts.config._experts_implementation = IMPLEMENTATION
    # Or the model would also give its balancing loss, which is taken over a whole batch.
    for config in (model.config, model.config.get_text_config()):
        if getattr(config, "output_router_logits", False):
            config.output_router_logits = False
    return bool(found)


def bare_modules(model: torch.nn.Module) -> frozenset[str]:
    """Those, such as most routers, whose weight PEFT can adapt only as a parameter."""
    layers = (torch.nn.Linear, torch.nn.Embedding, Conv1D)
    return frozenset(path for path, it in model.named_modules() if not isinstance(it, layers))


def former_linears_note(model_type: str) -> str:
    """A line of the graph, which `graft.model.outline` reads."""
    names = _FORMER_LINEARS.get(_MODEL_TO_CONVERSION_PATTERN.get(model_type, model_type))
    return (
        f"// graft.former_linears: {json.dumps(names | {'gate': 'gate.weight'})}\n" if names else ""
    )


def _run_experts(
    experts: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> Any:
    places, offsets = SORT_CHOICES_OP(top_k_index, experts.down_proj.shape[0])

    def project(rows: torch.Tensor, name: str) -> Any:
        bias = getattr(experts, f"{name}_bias") if experts.has_bias else None
        return GROUPED_MATMUL_OP(rows, getattr(experts, name), offsets, bias, experts.is_transposed)

    rows = DISPATCH_OP(hidden_states, places)
    if experts.has_gate:
        rows = experts._apply_gate(project(rows, "gate_up_proj"))
    else:
        rows = experts.act_fn(project(rows, "up_proj"))
    rows = project(rows, "down_proj")
    if getattr(experts, "has_post_expert_norm", False):
        rows = experts._apply_post_expert_norm(rows, _EXPERT_OF_EACH_ROW_OP(places))
    return COMBINE_OP(rows, places, top_k_weights)


def _projected(
    rows: torch.Tensor, weight: torch.Tensor, _offsets: object, _bias: object, is_transposed: bool
) -> torch.Tensor:
    return rows.new_empty(rows.shape[0], weight.shape[2 if is_transposed else 1])


torch.library.register_fake(
    SORT_CHOICES_OP, lambda ids, experts: (ids.new_empty(ids.shape), ids.new_empty(experts + 1))
)
torch.library.register_fake(DISPATCH_OP, lambda tensor, _: tensor.new_empty(tensor.shape))
torch.library.register_fake(GROUPED_MATMUL_OP, _projected)
torch.library.register_fake(COMBINE_OP, lambda rows, *_: rows.new_empty(rows.shape))
torch.library.register_fake(_EXPERT_OF_EACH_ROW_OP, lambda it: it.new_empty(it.shape[0]))
ExpertsInterface.register(IMPLEMENTATION, _run_experts)
