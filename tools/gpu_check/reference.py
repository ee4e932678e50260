"""Llama with LoRA in plain PyTorch, since a GPU machine may lack Transformers and PEFT.

In bf16 it rounds where they do under autocast, so its error is what a user of theirs accepts.
"""

from collections.abc import Sequence

import torch
import workload
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, scaled_dot_product_attention, silu
from torch.utils.checkpoint import checkpoint

from gpu_check.shapes import Shape
from gpu_check.tensor_files import Tensors


def pytorch_device() -> str:
    """On the host harness, PyTorch has no GPU."""
    return "cuda" if torch.cuda.is_available() else "cpu"


class ReferenceModel:
    """`weights` stay as they are stored, and a layer's are converted each time that it runs."""

    def __init__(self, shape: Shape, weights: Tensors, adapter: Tensors, dtype: torch.dtype):
        self._shape, self._weights, self._dtype = shape, weights, dtype
        self._adapter = {
            key: tensor.to(torch.float32, copy=True).requires_grad_()
            for key, tensor in adapter.items()
        }
        self._device = weights["lm_head.weight"].device
        exponents = torch.arange(0, shape.head_size, 2, device=self._device) / shape.head_size
        positions = torch.arange(shape.sequence_tokens, device=self._device)
        angles = torch.outer(positions, 1 / shape.rope_theta**exponents).repeat(1, 2)
        self._cos, self._sin = angles.cos().to(dtype), angles.sin().to(dtype)

    def differentiate(self, sequences: Sequence[list[int]]) -> tuple[Tensor, Tensors]:
        """The loss of each token, and the adapters' gradients of the mean of those."""
        labelled = sum(len(ids) - 1 for ids in sequences)
        losses = []
        for ids in sequences:
            token_losses = self._losses(torch.tensor(ids, device=self._device))
            (token_losses.sum() / labelled).backward()
            losses.append(token_losses.detach().cpu())
        gradients = {}
        for key, tensor in self._adapter.items():
            assert tensor.grad is not None, key
            gradients[key] = tensor.grad.cpu()
        return torch.cat(losses), gradients

    def _losses(self, ids: Tensor) -> Tensor:
        hidden = self._weights["model.embed_tokens.weight"][ids].to(self._dtype)
        for index in range(self._shape.layers):
            # Or the fp32 weights and activations of all layers would have to fit at once.
            hidden = checkpoint(self._layer, hidden, f"model.layers.{index}", use_reentrant=False)
        logits = linear(self._norm(hidden[:-1], "model.norm"), self._weight("lm_head"))
        return cross_entropy(logits.float(), ids[1:], reduction="none")

    def _layer(self, hidden: Tensor, path: str) -> Tensor:
        normed = self._norm(hidden, f"{path}.input_layernorm")
        hidden = hidden + self._attention(normed, f"{path}.self_attn")
        normed = self._norm(hidden, f"{path}.post_attention_layernorm")
        gate, up = (self._linear(normed, f"{path}.mlp.{name}_proj") for name in ("gate", "up"))
        return hidden + self._linear(silu(gate) * up, f"{path}.mlp.down_proj")

    def _attention(self, hidden: Tensor, path: str) -> Tensor:
        def heads_of(name: str) -> Tensor:
            heads = self._linear(hidden, f"{path}.{name}_proj")
            heads = heads.view(len(heads), -1, self._shape.head_size).transpose(0, 1)
            return heads.repeat_interleave(self._shape.heads // len(heads), dim=0)[None]

        query, key, value = self._rotate(heads_of("q")), self._rotate(heads_of("k")), heads_of("v")
        output = scaled_dot_product_attention(query, key, value, is_causal=True)
        return self._linear(output[0].transpose(0, 1).flatten(1), f"{path}.o_proj")

    def _rotate(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, dim=-1)
        return heads * self._cos + torch.cat([-second, first], dim=-1) * self._sin

    def _norm(self, hidden: Tensor, path: str) -> Tensor:
        wide = hidden.float()
        scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + self._shape.norm_epsilon)
        return self._weight(path) * (wide * scale).to(self._dtype)

    def _linear(self, hidden: Tensor, path: str) -> Tensor:
        a, b = (
            self._adapter[f"base_model.model.{path}.lora_{half}.weight"].to(self._dtype)
            for half in "AB"
        )
        update = linear(linear(hidden, a), b) * (workload.LORA_ALPHA / workload.LORA_RANK)
        return linear(hidden, self._weight(path)) + update

    def _weight(self, path: str) -> Tensor:
        return self._weights[f"{path}.weight"].to(self._dtype)
