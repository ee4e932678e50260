"""What attention that is written out becomes, and which forms of it are refused."""

import re
from collections import OrderedDict
from math import inf

import graft
import pytest
import torch
from graft.errors import InputError
from graft.frontend.distance import ByDistance, is_causal_mask
from graft.frontend.saved_program import read_program
from torch import nn
from torch.nn import functional

SIZE = 16


class Attention(nn.Module):
    """`function(module, x, scores, length)` gives the weights."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("causal", torch.ones(SIZE, SIZE).tril())
        places = torch.arange(SIZE)
        self.register_buffer("chunks", (places[:, None] // 4 == places // 4).tril())
        self.register_buffer("ramp", places * 0.25, persistent=False)
        self.register_buffer("bent", places.sqrt(), persistent=False)
        self.learned = nn.Parameter(torch.ones(SIZE, SIZE).tril())

    def forward(self, x):
        return self.function(self, x, x @ x.mT, x.shape[1]) @ x


def model(function):
    return nn.Sequential(OrderedDict(words=nn.Embedding(10, 8), attention=Attention(function)))


def export(function, length=7):
    return graft.export(model(function), torch.zeros(1, length, dtype=torch.int64))


def by_buffer(module, _, scores, n):
    weights = (scores / 4).masked_fill(module.causal[:n, :n] == 0, -inf).softmax(-1)
    return functional.dropout(weights, 0.25)


@pytest.mark.parametrize("length", [7, SIZE])
def test_a_saved_mask_is_no_parameter_and_limits_the_length(length):
    text = export(by_buffer, length)
    assert f"graft.max_positions = {SIZE} " in text
    assert re.findall(r"graft\.parameter .*@(\S+)", text) == ["words.weight"]
    assert "{starts = array<i64: 0>, values = array<f32: 1.0, 0.0>}" in text
    (attention,) = re.findall(r"graft\.attention .*", graft.run_passes(text, "--graft-raise"))
    assert "probability = 2.500000e-01 : f64, scale = 2.500000e-01" in attention


def test_torchs_own_layer_may_return_its_weights():
    class Layer(nn.MultiheadAttention):
        def forward(self, x):
            later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
            return super().forward(x, x, x, attn_mask=later)[0]

    text = graft.export(Layer(8, 2, batch_first=True), torch.zeros(1, 5, 8))
    assert "graft.attention" in graft.run_passes(text, "--graft-raise")


def causal(scores, n):
    return scores + torch.full((n, n), -inf).triu(1)


def distances(n):
    return torch.arange(n)[:, None] - torch.arange(n)


def test_a_term_for_each_position_becomes_a_bias():
    text = export(lambda m, x, s, n: causal(s + torch.arange(n).float().sqrt(), n).softmax(-1))
    assert re.search(r"graft\.attention .* bias ", graft.run_passes(text, "--graft-raise"))


class Filled(nn.Module):
    def __init__(self, cut):
        super().__init__()
        self.cut = cut

    def forward(self, x):
        joined = x.new_empty(*x.shape[:-1], 8)
        joined[..., 5:].copy_(x[..., :3].sin())
        joined[..., : self.cut].copy_(x[..., : self.cut])
        return joined


def test_a_tensor_that_is_filled_slice_by_slice_is_a_concatenation():
    x = torch.zeros(1, 7, 8)
    assert re.search(r"graft\.concat .*x5xf32>, .*x3xf32>\)", graft.export(Filled(5), x))
    with pytest.raises(InputError, match="new_empty"):
        graft.export(Filled(4), x)


REFUSALS = {
    "chunks": (
        lambda m, x, s, n: s * m.chunks[:n, :n],
        "slice.Tensor mixes tokens: it is no slice",
    ),
    "mask with a step": (lambda m, x, s, n: s * m.causal[: 2 * n : 2, :n], "slice.Tensor"),
    "learned mask": (lambda m, x, s, n: s * m.learned[:n, :n], "only on the distance"),
    "term for each key": (lambda m, x, s, n: s + x.sum(-1)[:, None], "add.Tensor mixes tokens: it"),
    "factor for each key": (lambda m, x, s, n: s * torch.arange(n), "may only be added"),
    "end of a table": (lambda m, x, s, n: s + m.bent[SIZE - n :], "depends on the length"),
    "end of a ramp": (lambda m, x, s, n: s * m.ramp[SIZE - n :], "depends on the length"),
    "prefix": (lambda m, x, s, n: s.masked_fill(torch.arange(n) > 3, -inf), "term for each key"),
    "stretched": (
        lambda m, x, s, n: s * (2 * torch.arange(n)[:, None] > torch.arange(n)),
        "each key",
    ),
    "bias": (lambda m, x, s, n: s - distances(n) * 0.5, "only a comparison may"),
    "over queries": (lambda m, x, s, n: causal(s, n).softmax(-2), "softmax.int mixes tokens"),
    "transposed": (lambda m, x, s, n: causal(s, n).softmax(-1).mT, "mT.default mixes tokens"),
    "mean": (lambda m, x, s, n: s - s.mean(-1, keepdim=True), "mean.dim mixes tokens"),
    "first keys": (lambda m, x, s, n: s * s[..., :1], "slice.Tensor mixes tokens"),
    "twice": (lambda m, x, s, n: s @ s, "matmul.default mixes tokens"),
    "triangle of scores": (lambda m, x, s, n: s.tril(), "tril.default is supported only on a mask"),
    "uninitialized": (lambda m, x, s, n: s + torch.empty(n, n), "uninitialized"),
}


@pytest.mark.parametrize(("function", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusal_names_the_module_and_the_op(function, cause):
    with pytest.raises(InputError, match=f"^attention: the op .*{re.escape(cause)}"):
        export(function)


NOT_RAISED = {
    "no mask": (lambda m, x, s, n: s.softmax(-1), "not causal"),
    "next token": (
        lambda m, x, s, n: (s + torch.full((n, n), -inf).triu(2)).softmax(-1),
        "not causal",
    ),
    "no softmax": (lambda m, x, s, n: s.relu() * m.causal[:n, :n], "not a softmax"),
}


@pytest.mark.parametrize(("function", "cause"), NOT_RAISED.values(), ids=NOT_RAISED)
def test_the_compiler_refuses_what_is_no_causal_softmax(function, cause):
    with pytest.raises(InputError, match=f"attention: .*{cause}"):
        graft.run_passes(export(function), "--graft-raise")


def test_a_branch_at_the_full_length_of_a_mask_is_refused():
    def branching(module, x, scores, n):
        weights = by_buffer(module, x, scores, n)
        return weights * 2 if n == SIZE else weights

    with pytest.raises(InputError, match=f"^attention: .*if n == SIZE.* length != {SIZE}$"):
        export(branching)


def test_a_pt2_file_with_a_mask_of_a_fixed_size_is_refused_at_its_op(tmp_path):
    ids = torch.zeros(1, 7, dtype=torch.int64)
    program = torch.export.export(model(lambda m, x, s, n: causal(s, n).softmax(-1)), (ids,))
    torch.export.save(program, tmp_path / "model.pt2")
    with pytest.raises(InputError, match=r"attention: .* aten.add.Tensor: .* dynamic_shapes"):
        read_program(tmp_path / "model.pt2")


class Positional(nn.Module):
    def forward(self, x):
        return x + torch.ones(SIZE, SIZE).tril()[: x.shape[1]]


def test_a_square_table_is_still_a_table_of_positions():
    text = graft.export(Positional(), torch.zeros(1, 5, SIZE))
    assert re.search(r"graft\.embedding %\d+, %positions", text)


def test_only_masks_are_taken_from_a_module_and_not_from_its_checkpoint():
    ones = torch.ones(SIZE, SIZE)
    assert all(map(is_causal_mask, (ones.tril(), ones.triu(1), (ones * -inf).triu(1)[None])))
    assert not any(map(is_causal_mask, (ones, torch.eye(SIZE), torch.rand(SIZE, SIZE).tril())))
    assert ByDistance.of_table(ones.tril() - ones.tril(-3)).starts == (0, 3)
