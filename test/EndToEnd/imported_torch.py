"""The PyTorch models of imported_models.py."""

import math

import torch
from imported_models import (
    HEAD_SIZE,
    HEADS,
    INNER,
    KEY_HEADS,
    POSITIONS,
    WIDTH,
    WINDOW,
    resource_key,
)
from recipes import VOCABULARY
from torch import nn
from torch.func import functional_call
from torch.nn import functional


def _heads(x):
    return x.unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2)


class _FirstBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, False), nn.Linear(WIDTH, WIDTH, False)
        self.up, self.down = nn.Linear(WIDTH, INNER), nn.Linear(INNER, WIDTH)
        self.register_buffer("seen", torch.ones(1, 1, POSITIONS, POSITIONS, dtype=bool).tril())

    def forward(self, x):
        length = x.shape[1]
        q, k, v = map(_heads, self.qkv(self.norm1(x)).split(WIDTH, 2))
        scores = q @ k.mT / math.sqrt(HEAD_SIZE)
        scores = scores.masked_fill(~self.seen[:, :, :length, :length], -math.inf)
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class _SecondBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(WIDTH, 1e-6), nn.RMSNorm(WIDTH, 1e-6)
        self.q, self.out = nn.Linear(WIDTH, WIDTH, False), nn.Linear(WIDTH, WIDTH, False)
        self.k, self.v = (nn.Linear(WIDTH, KEY_HEADS * HEAD_SIZE, False) for _ in range(2))
        self.gate, self.up = nn.Linear(WIDTH, INNER, False), nn.Linear(WIDTH, INNER, False)
        self.down = nn.Linear(INNER, WIDTH, False)
        self.register_buffer("frequencies", 100 ** (-torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))

    def forward(self, x):
        positions = torch.arange(x.shape[1])
        angles = positions[:, None] * self.frequencies
        angles = torch.cat([angles, angles], -1)

        def rotated(heads):
            front, back = heads.chunk(2, -1)
            return heads * angles.cos() + torch.cat([-back, front], -1) * angles.sin()

        def repeated(heads):
            return heads[:, :, None].expand(-1, -1, HEADS // KEY_HEADS, -1, -1).flatten(1, 2)

        q, k, v = (_heads(layer(self.norm1(x))) for layer in (self.q, self.k, self.v))
        distance = positions[:, None] - positions
        mixed = functional.scaled_dot_product_attention(
            rotated(q), repeated(rotated(k)), repeated(v), (distance >= 0) & (distance < WINDOW)
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.silu(self.gate(self.norm2(x))) * self.up(self.norm2(x)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.first, self.second = _FirstBlock(), _SecondBlock()
        self.head = nn.Linear(WIDTH, VOCABULARY, False)

    def forward(self, ids):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        return self.head(self.second(self.first(x)))


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(VOCABULARY, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, INNER), nn.Linear(INNER, WIDTH)

    def forward(self, ids):
        x = self.table(ids)
        y = self.down(functional.relu(self.up(x)))
        return (x + y * x.softmax(-1) + functional.leaky_relu(y, 0.2)) @ self.table.weight.T

    def own_names(self, weights):
        return {name: weights[resource_key(it.shape)] for name, it in self.named_parameters()}


def decoder_logits(weights, ids):
    return functional_call(Decoder(), weights, ids[None])[0]


def mlp_logits(weights, ids):
    mlp = Mlp()
    return functional_call(mlp, mlp.own_names(weights), ids[None])[0]
