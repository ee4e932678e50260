"""PyTorch's ops over features, and its spellings of attention, keep their values and gradients.

Each case is a branch of one module, with weights of its own before and after it. Their gradients
show the branch's slope and its value.
"""

from math import inf

import pytest
import torch
import torch.nn.functional as F
from matching import distance
from own_runs import pytorch_run, tools_run
from recipes import VOCABULARY, Recipe
from torch import nn

RECIPE = Recipe(model=None, targets=None, max_steps=1)
LENGTH = 100


class Branches(nn.Module):
    def __init__(self, branches, inputs):
        super().__init__()
        self.branches = nn.ModuleDict(branches)
        self.tables = nn.ModuleDict(
            {name: nn.Embedding.from_pretrained(inputs.clone(), freeze=False) for name in branches}
        )
        self.heads = nn.ModuleDict(
            {
                name: nn.Linear(branch(inputs[None, :9])[0, 0].numel(), VOCABULARY, bias=False)
                for name, branch in branches.items()
            }
        )

    def forward(self, ids):
        logits = [
            self.heads[name](branch(self.tables[name](ids)).reshape(*ids.shape, -1))
            for name, branch in self.branches.items()
        ]
        return sum(logits[1:], logits[0]) / len(logits)

    def mean_loss(self, ids, labels):
        return F.cross_entropy(self(ids)[:, :-1].transpose(1, 2), labels[:, 1:])


def assert_each_branch_matches(module):
    run, _ = tools_run(RECIPE, module, torch.zeros(1, 9, dtype=torch.int64))
    reference = pytorch_run(RECIPE, module).first_gradients
    errors = {
        name: distance(run.first_gradients[name], it).item() for name, it in reference.items()
    }
    print(f"worst error: {max(errors.values()):.1e}")
    assert {name: error for name, error in errors.items() if not error < 1e-5} == {}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


class OfFeatures(nn.Module):
    """Applies a function to `[batch, tokens, 3, 4]`."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x.unflatten(-1, (3, 4)))


def pairs(function):
    return lambda x: function(*x.chunk(2, -1))


def masked(x):
    """Some vectors are -inf throughout."""
    return x.masked_fill(x <= 0, -inf)


def finite(x):
    return torch.where(x == -inf, 7.0, x)


def assigned(x):
    """Views from before a write see it, and values that were computed from them do not."""
    y = x * 2
    row, before = y[:, :, 1], y[:, :, 1] + 1
    row[..., 1::2] = x[:, :, 0, :2]
    y[..., 0] = 0.5
    y[:, :, 1:, :3].sub_(x[:, :, :2, 1:])
    y[..., 1:9:3] += 1
    return y + (row * before)[:, :, None]


def complex_product(x):
    numbers = torch.view_as_complex(x.unflatten(-1, (2, 2)))
    turns = torch.polar(x[..., :2].sigmoid(), x[..., 2:])
    return torch.view_as_real(0.5 * numbers * turns[:, :, :1] * torch.tensor([1j, 2 - 1j]))


FUNCTIONS = {
    "softmax": lambda x: x.softmax(-1),
    "softmax_across": lambda x: F.softmax(x * 30, dim=2),
    "softmax_before_tokens": lambda x: x.transpose(1, 2).softmax(1).transpose(1, 2),
    "softmax_masked": lambda x: x.masked_fill(torch.arange(4) == 1, -inf).softmax(-1),
    "log_softmax": lambda x: F.log_softmax(x * 30, -2) / 30,
    "logsumexp": lambda x: x.logsumexp((2, 3)),
    "logsumexp_masked": lambda x: finite(masked(x).logsumexp(-1)),
    "amax": lambda x: x.amax(-1),
    "amax_masked": lambda x: finite(masked(x).amax(2, keepdim=True)),
    "amin": lambda x: x.amin((2, 3)),
    "max": lambda x: x.max(-1).values,
    "min": lambda x: x.min(2, keepdim=True)[0],
    "std": lambda x: x.std(-1) + x.std(-1, correction=0),
    "norm": lambda x: x.norm(dim=-1) + torch.linalg.norm(x, dim=-1),
    "other_norms": lambda x: sum(torch.linalg.vector_norm(x, p, 2) for p in (1, 3, inf)),
    "normalize": lambda x: F.normalize(x, dim=-1, eps=0.1),
    "glu": F.glu,
    "repeat": lambda x: x.repeat(1, 1, 2, 3),
    "strides": lambda x: x[..., ::3] * x[..., 1::2] + x[..., 2::4],
    "concat": lambda x: torch.concat([x, torch.concatenate([x * x, -x], -1)], -1),
    "assigned": assigned,
    "complex": complex_product,
    "floor": lambda x: x * x.floor() + (x / 2).ceil(),
    "abs": torch.abs,
    "sign": lambda x: x.sign() * (x + 1),
    "erf": torch.erf,
    "expm1": lambda x: (x * 1e-6).expm1() * 1e6,
    "log1p": lambda x: (x * 1e-6).log1p() * 1e6 + (x + 4).log1p(),
    "maximum": pairs(torch.maximum),
    "maximum_masked": pairs(lambda a, b: finite(torch.max(masked(a), masked(b)))),
    "minimum": lambda x: torch.minimum(x, torch.tensor(1.0)),
    "clamp_min_max": lambda x: x.clamp_min(-1).clamp_max(2),
    "orders": pairs(lambda a, b: (a < b) * a + (a <= b) * b + (a > b) * 3.0 + (a >= b) * 5.0),
    "equality": pairs(lambda a, b: torch.where(a == b, a, b * 2) + (a != 0).float()),
    "nan": lambda x: torch.where((y := x / x) != y, 2.0, 1.0) * x + (y >= 1),
    "logic": lambda x: x * ((x > 0) & ~(x > 2) | (x == -1) ^ (x < 0)),
    "truth": pairs(lambda a, b: a * torch.logical_and(a, b) + b * b.logical_not() + a * b.bool()),
    "filled": lambda x: torch.where(x > 0, torch.full_like(x, 2), x) + torch.ones_like(x),
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "elu": lambda x: F.elu(x * 40, 0.7) / 40,
    "selu": F.selu,
    "celu": lambda x: F.celu(x, 0.5),
    "softplus": lambda x: F.softplus(x * 40) / 40 + F.softplus(x, beta=2, threshold=4),
    "softplus_tail": lambda x: F.softplus(x - 30).log() + 30,
    "logsigmoid": F.logsigmoid,
    "mish": F.mish,
    "hardtanh": F.hardtanh,
    "relu6": F.relu6,
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
}


def test_ops_over_features_at_their_kinks_and_ties():
    kinks = torch.tensor([-3, -1, 0, 0, 1, 2, 3, 6.0])[torch.randint(8, (VOCABULARY, 12))]
    inputs = torch.where(torch.rand(kinks.shape) < 0.7, kinks, torch.rand(kinks.shape) * 6 - 3)
    inputs[::7] = 0
    branches = {name: OfFeatures(function) for name, function in FUNCTIONS.items()}
    assert_each_branch_matches(Branches(branches, inputs))


def renumbered(x):
    """As a router with experts that do nothing, which it sends to the others without weight."""
    values, ids = x.topk(3)
    is_idle = ids >= 2
    others = torch.where(is_idle, (ids - 2) * 3 // 2, ids)
    return x.gather(-1, others) * values.masked_fill(is_idle, 0.5) + ids.float()


def scattered(x):
    values, ids = x.topk(2)
    mask = torch.zeros_like(x).scatter_(-1, ids, 1).bool()
    return x.masked_fill(~mask, 0.5) + (x * x).scatter(-1, ids, values.exp())


CHOICES = {
    "largest": lambda x: x.topk(2).values,
    "smallest": lambda x: x.flatten(2).topk(5, largest=False).values,
    "by_another": lambda x: x.gather(3, x.cos().topk(1).indices),
    "of_a_vector": lambda x: x[..., :2] * torch.tensor([3.0, -1, 2, 5])[x.topk(2).indices],
    "scattered": scattered,
    "renumbered": renumbered,
}


def test_choices_among_features():
    """Without ties, which PyTorch breaks in no fixed order."""
    branches = {name: OfFeatures(function) for name, function in CHOICES.items()}
    assert_each_branch_matches(Branches(branches, torch.randn(VOCABULARY, 12)))


class OfHeads(nn.Module):
    """Gives a function queries, keys and values of `[batch, 4, tokens, 2]`, and their length."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        ones = torch.ones(LENGTH, LENGTH)
        self.register_buffer("later", ones.triu(1))
        self.register_buffer("band", (ones.tril() - ones.tril(-5))[None] > 0, persistent=False)

    def forward(self, x):
        heads = x.unflatten(-1, (3, 4, 2)).permute(2, 0, 3, 1, 4)
        return self.function(self, *heads, x.shape[1]).transpose(1, 2)


def keeping(mask):
    def attend(m, q, k, v, n):
        return torch.where(mask(m, n), q @ k.mT * 0.6, -1e9).softmax(-1) @ v

    return attend


def additive(n):
    return torch.full((n, n), -inf).triu(1)


def distances(n):
    return torch.arange(n)[:, None] - torch.arange(n)


def in_place(m, q, k, v, n):
    scores = q @ k.transpose(2, 3)
    scores.masked_fill_(m.later.bool()[:n, :n], -inf)
    return torch.softmax(scores / k.shape[-1] ** 0.5, dim=-1) @ v


def batched(_, q, k, v, n):
    query, key, value = (it.flatten(0, 1) for it in (q, k, v))
    scores = torch.baddbmm(additive(n), query, key.transpose(1, 2), alpha=0.3)
    return torch.bmm(scores.softmax(2), value).view(q.shape)


def einsums(_, q, k, v, n):
    scores = torch.einsum("bshd,bhtd->bths", k.transpose(1, 2), q) + additive(n)[:, None]
    return torch.einsum("bths,bhsd->btdh", scores.softmax(-1), v).permute(0, 3, 1, 2)


def grouped(_, q, k, v, n):
    scores = q.unflatten(1, (2, 2)) @ k[:, :2, None].mT + additive(n)
    return (scores.softmax(-1) @ v[:, :2, None]).flatten(1, 2)


def interleaved_groups(_, q, k, v, n):
    scores = torch.einsum("...gktd,...ksd->...gkts", q.unflatten(1, (2, 2)), k[:, :2])
    return ((scores + additive(n)).softmax(-1) @ v[:, None, :2]).flatten(1, 2)


def one_head(_, q, k, v, n):
    return ((q[:, 0] @ k[:, 0].mT + additive(n)).softmax(-1) @ v[:, 0])[:, None]


def capped(_, q, k, v, n):
    return (torch.tanh(q @ k.mT / 1.5) * 1.5 + additive(n)).softmax(-1) @ v


def by_arithmetic(m, q, k, v, n):
    later = m.later[:n, :n]
    return (q @ k.mT * (1 - later) - 1e4 * later).softmax(-1) @ v


def own_softmax(_, q, k, v, n):
    scores = q @ k.mT + additive(n)
    powers = (scores - scores.max(-1, keepdim=True).values).exp()
    return powers / powers.sum(-1, keepdim=True) @ v


def fused(mask):
    return lambda m, q, k, v, n: F.scaled_dot_product_attention(q, k, v, mask(m, n))


ATTENTIONS = {
    "tril": keeping(lambda _, n: torch.ones(n, n, dtype=torch.bool).tril()),
    "transposed": keeping(lambda _, n: (torch.ones(n, n).triu().tril(3) == 1).T),
    "buffer": keeping(lambda m, n: m.band[..., :n][:, :n]),
    "shifted_buffer": keeping(lambda m, n: (m.later[:n, :n] == 0) & (m.later[:n, 6 : n + 6] > 0)),
    "positions": keeping(lambda _, n: torch.arange(n) < (torch.arange(n) + 1).view(n, 1)),
    "window": keeping(lambda _, n: (distances(n) >= 0) & (distances(n) < 7)),
    "in_place": in_place,
    "batched": batched,
    "einsums": einsums,
    "grouped": grouped,
    "interleaved_groups": interleaved_groups,
    "one_head": one_head,
    "capped": capped,
    "by_arithmetic": by_arithmetic,
    "own_softmax": own_softmax,
    "fused_boolean": fused(lambda m, n: m.band[:, :n, :n]),
    "fused_additive": fused(lambda _, n: additive(n)),
}


def test_spellings_of_attention():
    branches = {name: OfHeads(function) for name, function in ATTENTIONS.items()}
    assert_each_branch_matches(Branches(branches, torch.randn(VOCABULARY, 24)))
