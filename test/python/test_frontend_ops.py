"""The translation of single ops, on modules of a few lines."""

import re

import numpy as np
import pytest
import torch
from graft.errors import InputError
from graft.frontend import syntax
from graft.frontend.layout import TOKENS, Layout
from graft.frontend.network import export_network
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.ones(8, 8))
        self.register_buffer("saved", torch.ones(8))
        self.register_buffer("computed", torch.arange(8.0), persistent=False)

    def forward(self, x, positions):
        return self.function(self, x, positions)


class Model(nn.Module):
    def __init__(self, function, name):
        super().__init__()
        self.name = name
        self.embedding = nn.Embedding(10, 8)
        self.add_module(name, Block(function))

    def forward(self, input_ids, position_ids):
        return getattr(self, self.name)(self.embedding(input_ids), position_ids)


def export(function, name="block"):
    """`function(block, x, positions)` is given `x` of [1, tokens, 8]."""
    row = torch.zeros(1, 32, dtype=torch.int64)
    return export_network(Model(function, name), (row, row))


def block_ops(function):
    """The block's ops without their operands, as `slice {dim = 1, start = 4} -> ?x4`."""
    pattern = (
        r'= graft\.(\w+(?: [a-z_]+)?)[^{\n]*?( \{.*\})? : .*?tensor<([^<]*?)x?[fi]32> loc\("block"'
    )
    found = re.findall(pattern, export(function))
    return [f"{op}{values.replace(' : i64', '')} -> {shape}" for op, values, shape in found]


def heads(x):
    return x.view(1, -1, 2, 4).transpose(1, 2)


def merged(x):
    return x.transpose(1, 2).flatten(2)


def in_no_grad(function):
    def wrapped(*arguments):
        with torch.no_grad():
            return function(*arguments)

    return wrapped


def mutate_a_view(_, x, __):
    x = x * 2
    x.view(1, -1, 2, 4).mul_(3)
    return x


def assign_to_tokens(_, x, __):
    x = x * 2
    x[:, 0] = 1
    return x


TRANSLATIONS = {
    "views that change nothing": (
        lambda _, x, __: x.view(-1, 8).contiguous().float()[None],
        [],
    ),
    "slice of heads": (
        lambda _, x, __: merged(heads(x)[..., -3:]),
        ["reshape -> ?x2x4", "slice {dim = 2, start = 1} -> ?x2x3", "reshape -> ?x6"],
    ),
    "slice before the token dim": (
        lambda _, x, __: merged(heads(x)[:, 1:]),
        ["reshape -> ?x2x4", "slice {dim = 1, start = 1} -> ?x1x4", "reshape -> ?x4"],
    ),
    "uneven split": (
        lambda _, x, __: torch.cat(x.split([3, 5], dim=-1)[::-1], dim=2),
        [
            "slice {dim = 1, start = 0} -> ?x3",
            "slice {dim = 1, start = 3} -> ?x5",
            "concat {dim = 1} -> ?x8",
        ],
    ),
    "empty slice": (lambda _, x, __: torch.cat([x, x[..., 8:]], dim=-1), []),
    "transpose within a token": (
        lambda _, x, __: heads(x).permute(0, 2, 3, 1).flatten(2),
        [
            "reshape -> ?x2x4",
            "transpose {permutation = array<i64: 0, 2, 1>} -> ?x4x2",
            "reshape -> ?x8",
        ],
    ),
    "mean over heads": (
        lambda _, x, __: heads(x).mean(1),
        ["reshape -> ?x2x4", "mean -> ?x1x4", "reshape -> ?x4"],
    ),
    "a weight for each head": (
        lambda block, x, _: merged(heads(x) * block.saved.view(2, 1, 4)),
        [
            "reshape -> ?x2x4",
            "read -> 8",
            "reshape -> 2x1x4",
            "reshape -> 2x4",
            "mul -> ?x2x4",
            "reshape -> ?x8",
        ],
    ),
    "angles as an outer product": (
        in_no_grad(
            lambda b, _, p: (b.computed[None, :, None] @ p[:, None].float()).transpose(1, 2)
        ),
        [
            "constant dense -> 1x8x1",
            "reshape -> 8",
            "cast -> ?",
            "reshape -> ?x1",
            "mul -> ?x8",
        ],
    ),
    "every other element": (
        lambda _, x, __: x[..., 1::2],
        ["reshape -> ?x4x2", "slice {dim = 2, start = 1} -> ?x4x1", "reshape -> ?x4"],
    ),
    "a write that nothing else sees": (
        lambda _, x, __: x.tanh().relu_(),
        ["unary tanh -> ?x8", "unary relu -> ?x8"],
    ),
    "a module's own weight": (
        lambda block, x, _: functional.linear(x, block.weight),
        ["read -> 8x8", 'linear {module = "block"} -> ?x8'],
    ),
    "a computed weight is no adapter's target": (
        lambda block, x, _: functional.linear(x, block.weight.tanh()),
        ["read -> 8x8", "unary tanh -> 8x8", "linear -> ?x8"],
    ),
    "dropout sites": (
        lambda _, x, __: functional.dropout(
            functional.dropout(functional.dropout(x, 0), 0.5), 0.25
        ),
        [
            "dropout {probability = 0.5, site = 0} -> ?x8",
            "dropout {probability = 0.25, site = 1} -> ?x8",
        ],
    ),
}


@pytest.mark.parametrize(("function", "ops"), TRANSLATIONS.values(), ids=TRANSLATIONS)
def test_translation(function, ops):
    assert block_ops(function) == ops


REFUSALS = {
    "mean": (lambda _, x, __: x - x.mean(1, keepdim=True), "aten.mean.dim mixes tokens"),
    "first token": (lambda _, x, __: x - x[:, :1], "slice.Tensor mixes tokens"),
    "concat": (lambda _, x, __: torch.cat([x, x], 1), "aten.cat.default mixes tokens"),
    "view": (lambda _, x, __: x.view(4, -1), "aten.view.default mixes tokens"),
    "folded features": (lambda _, x, __: x.mT.reshape(-1, 1), "aten.reshape.default mixes tokens"),
    "along a fold": (lambda _, x, __: x.view(-1, 4).softmax(0), "aten.softmax.int mixes tokens"),
    "mean of a fold": (lambda _, x, __: x.view(-1).mean(-1, True), "aten.mean.dim mixes tokens"),
    "softmax": (lambda _, x, __: x.softmax(1), "aten.softmax.int mixes tokens"),
    "softmax over rows": (lambda _, x, __: x.softmax(0), "works along the batch"),
    "indices": (lambda _, x, __: x * x.max(-1, keepdim=True).indices, "reads the indices"),
    "best tokens": (lambda _, x, __: x * x.topk(1, 1).values, "topk.default mixes tokens"),
    "choices past the end": (
        lambda _, x, __: x.gather(-1, x.topk(8).indices + 1),
        "may lie outside its 8 options",
    ),
    "choices that repeat": (
        lambda _, x, __: x.scatter(-1, x.topk(3).indices // 2, 1.0),
        "indices that may repeat",
    ),
    "order": (lambda _, x, __: x / x.norm(0.5, -1, keepdim=True), "has the order 0.5"),
    "sum of booleans": (lambda _, x, __: x * ((x > 0) + (x > 1)), "adds booleans"),
    "count": (lambda _, x, __: x * (x > 0).sum(-1, keepdim=True), "computes with integers"),
    "covariance": (lambda _, x, __: x @ (x.transpose(1, 2) @ x), "matmul.default mixes tokens"),
    "cumsum": (lambda _, x, __: x.cumsum(1), "aten.cumsum.default mixes tokens"),
    "length": (lambda _, x, __: x / x.shape[1], "depends on the length of the row"),
    "stride over tokens": (lambda _, x, __: x[:, ::2], "mixes tokens"),
    "stride over a table": (
        lambda _, x, __: x + torch.ones(4096, 8)[: 2 * x.shape[1] : 2],
        "slice.Tensor",
    ),
    "shift": (lambda _, x, __: x[:, 1:] - x[:, :-1], "slice.Tensor mixes tokens"),
    "last token": (lambda _, x, __: x - x[:, -1], "select.int mixes tokens"),
    "detach": (lambda _, x, __: x * x.detach(), "stops a gradient"),
    "noise": (lambda _, x, __: x + torch.randn(8), "aten.randn.default is not supported"),
    "alpha": (lambda _, x, __: torch.add(x, x, alpha=2), "alpha"),
    "rounding": (lambda _, x, __: x.bfloat16().float(), "gives torch.bfloat16"),
    "truncation": (lambda _, x, __: x.long().float(), "converts to integers"),
    "integers": (lambda _, x, p: x * (p * p)[..., None], "computes with integers"),
    "mutation": (mutate_a_view, "aten.mul_.Tensor writes in place"),
    "write to a weight": (lambda b, x, _: x * b.saved[:4].mul_(2).sum(-1), "writes in place"),
    "write to a token": (assign_to_tokens, "mixes tokens"),
    "complex": (
        lambda _, x, __: torch.view_as_complex(x.view(1, -1, 4, 2)).abs(),
        "aten.abs.default is not supported on complex numbers",
    ),
    "no_grad": (in_no_grad(lambda _, x, __: x * 2), "stops a gradient"),
    "certain dropout": (lambda _, x, __: functional.dropout(x, 1), "outside [0, 1)"),
}


@pytest.mark.parametrize(("function", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusal_names_the_module_and_the_op(function, cause):
    with pytest.raises(InputError, match=f"^block: the op .*{re.escape(cause)}"):
        export(function)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.tanh()

    @staticmethod
    def backward(_, gradient):
        return gradient


def own_tanh(slope_of):
    class OwnTanh(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.tanh()

        @staticmethod
        def backward(context, gradient):
            return slope_of(gradient, context.saved_tensors[0].tanh())

    return OwnTanh


@pytest.mark.parametrize(
    "own",
    [
        StraightThrough,
        own_tanh(lambda gradient, y: gradient * (1 - y * y) * 1.001),
        own_tanh(lambda gradient, y: gradient.clamp(-1e20, 1e20) * (1 - y * y)),
    ],
    ids=["straight through", "scaled", "clipped far out"],
)
def test_a_backward_of_its_own_is_refused(own):
    apply = own.apply
    with pytest.raises(InputError, match=f"^block: {own.__name__} has a backward of its own"):
        export(lambda _, x, __: apply(x))


class OwnSine(torch.autograd.Function):
    """Not from `own_tanh`, whose classes share their code, and so are refused together."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].cos()


def test_a_backward_that_is_the_derivative_is_followed():
    apply = OwnSine.apply
    assert "graft.unary sin" in export(lambda _, x, __: apply(x))


def loop_over_tokens(_, x, __):
    return torch.stack([x[:, place] for place in range(x.shape[1])], 1)


@pytest.mark.parametrize(
    ("function", "guard"),
    [
        (lambda _, x, __: x * 2 if x.shape[1] > 16 else x, r"x.shape\[1\] > 16 .* length > 16"),
        (loop_over_tokens, r"for place in range.* length == 32"),
    ],
)
def test_a_guard_on_the_length_is_refused_with_its_module_and_line(function, guard):
    place = r"^block: its graph changes with the length of the row: test_frontend_ops.py:\d+ "
    with pytest.raises(InputError, match=f"{place}.*{guard}$"):
        export(function)


def test_a_view_may_not_move_elements_across_the_token_dim():
    features = Layout((1, TOKENS, 8))
    assert features.keeps_tokens_apart_as(Layout((TOKENS, 2, 4)))
    assert not features.keeps_tokens_apart_as(Layout((1, 2, TOKENS, 4)))


def test_a_saved_buffer_is_a_frozen_parameter_and_an_unused_weight_is_left_out():
    text = export(lambda block, x, _: x * block.saved)
    declared = re.findall(r"graft\.parameter (.*?) :", text)
    assert declared == ["trainable @embedding.weight", "@block.saved"]


def test_names_stay_text():
    text = export(lambda block, x, _: x * block.saved, name='é "a"\\')
    assert r'graft.read @"\C3\A9 \22a\22\5C.saved"' in text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1e-5, "dense<1.0e-05>"),
        (1 / 3, "dense<0.33333334>"),
        (-np.inf, "dense<0xFF800000>"),
        ([1, -2], 'dense<"0x0000803F000000C0">'),
    ],
)
def test_constants_keep_their_bits(value, text):
    assert syntax.dense(np.asarray(value, dtype=np.float32)) == text
