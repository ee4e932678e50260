"""Export's memory does not depend on the size of the weights."""

import pytest
import torch
from graft.errors import InputError
from graft.frontend.hollow import build_hollow
from graft.frontend.huggingface import export_model
from transformers import DeepseekV3Config

# Of each side of a matrix that no address space holds.
HUGE = 2**24


@pytest.mark.parametrize("factory", [torch.empty, torch.zeros, torch.ones, torch.randn])
def test_weights_are_never_allocated_and_constants_keep_their_values(factory):
    def build():
        module = torch.nn.Linear(2048, 2048)
        module.huge = torch.nn.Parameter(factory(HUGE, HUGE) * 0.5)
        # As large as a weight.
        module.register_buffer("mask", torch.ones(2048, 2048).tril()[None])
        return module

    module = build_hollow(build)
    assert all(parameter.is_meta for parameter in module.parameters())
    assert module.mask.sum() == 2048 * 2049 / 2


def test_huge_experts_reach_their_refusal(tmp_path):
    sizes = {"num_hidden_layers": 1, "first_k_dense_replace": 0, "moe_intermediate_size": HUGE}
    DeepseekV3Config(**sizes).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="mixtures of experts are not supported"):
        export_model(tmp_path)
