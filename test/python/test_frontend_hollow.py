"""Export's memory does not depend on the size of the weights."""

import pytest
import torch
from graft.frontend.hollow import build_hollow
from graft.frontend.huggingface import export_model
from transformers import GptOssConfig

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


def test_huge_experts_are_exported(tmp_path):
    GptOssConfig(num_hidden_layers=1, intermediate_size=HUGE).save_pretrained(tmp_path)
    assert f"down_proj : tensor<128x2880x{HUGE}xf32>" in export_model(tmp_path)
