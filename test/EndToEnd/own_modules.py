"""Small decoders as people write them by hand. Each takes other liberties."""

import math

import torch
from recipes import VOCABULARY
from torch import nn
from torch.nn import functional

WIDTH, HEADS, SIZE, POSITIONS = 48, 4, 12, 96


class LearnedPositions(nn.Module):
    """Takes targets that are shifted already, and gives logits and loss."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.mlp = nn.Sequential(nn.Linear(WIDTH, 80), nn.GELU(), nn.Linear(80, WIDTH))

        def forward(self, x):
            batch, tokens, _ = x.shape
            qkv = self.qkv(self.first_norm(x)).view(batch, tokens, 3, HEADS, SIZE)
            query, key, value = qkv.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + self.out(mixed.transpose(1, 2).reshape(batch, tokens, WIDTH))
            x += self.mlp(self.second_norm(x.clone()))
            return x

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.blocks = nn.ModuleList(self.Block() for _ in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids, targets):
        assert ids.size(1) <= POSITIONS
        x = self.words(ids) + self.places(torch.arange(ids.size(1), device=ids.device))
        for block in self.blocks:
            x = block(x)
        logits = self.head(x)
        return logits, functional.cross_entropy(logits.view(-1, VOCABULARY), targets.view(-1))

    def mean_loss(self, ids, labels):
        return self(ids[:, :-1], labels[:, 1:].contiguous())[1]


class Rotary(nn.Module):
    """Shifts its own labels. It has grouped queries, and a head that is no module."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first_norm, self.second_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH, eps=1e-3)
            self.query, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
            self.key_value = nn.Linear(WIDTH, WIDTH, bias=False)
            self.gate_up, self.down = nn.Linear(WIDTH, 160), nn.Linear(80, WIDTH)

        def forward(self, x, angles):
            def heads(features):
                return features.unflatten(-1, (-1, SIZE)).transpose(1, 2)

            def rotated(features):
                (a, b), cos, sin = heads(features).chunk(2, -1), angles.cos(), angles.sin()
                return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

            normed = self.first_norm(x)
            key, value = self.key_value(normed).chunk(2, -1)
            key, value = (each.repeat_interleave(2, 1) for each in (rotated(key), heads(value)))
            mixed = functional.scaled_dot_product_attention(
                rotated(self.query(normed)), key, value, is_causal=True, scale=0.4
            )
            x = x + self.out(mixed.transpose(1, 2).flatten(2))
            gate, up = self.gate_up(self.second_norm(x)).chunk(2, -1)
            return x + self.down(functional.silu(gate) * up)

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(self.Block() for _ in range(2))

    def forward(self, ids, labels):
        frequencies = 100.0 ** -(torch.arange(0, SIZE, 2) / SIZE)
        angles = torch.outer(torch.arange(ids.shape[1]).float(), frequencies)
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, angles)
        logits = x @ self.words.weight.T
        return functional.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:])

    mean_loss = forward


class TorchLayers(nn.Module):
    """Gives logits. It uses PyTorch's own layer, and slices a table of positions."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.zeros(1, POSITIONS, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 80, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, ids):
        x = self.words(ids) + self.places[:, : ids.shape[1]]
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x)

    def mean_loss(self, ids, labels):
        return functional.cross_entropy(self(ids)[:, :-1].transpose(1, 2), labels[:, 1:])


class MaskedByBuffer(LearnedPositions):
    """Writes its attention out as nanoGPT does, masked by a slice of a saved float buffer."""

    class Block(LearnedPositions.Block):
        def __init__(self):
            super().__init__()
            self.drop = nn.Dropout(0.0)
            self.register_buffer("bias", torch.ones(POSITIONS, POSITIONS).tril()[None, None])

        def forward(self, x):
            batch, tokens, _ = x.shape
            query, key, value = (
                part.view(batch, tokens, HEADS, SIZE).transpose(1, 2)
                for part in self.qkv(self.first_norm(x)).split(WIDTH, dim=2)
            )
            scores = (query @ key.transpose(-2, -1)) * (1.0 / math.sqrt(key.size(-1)))
            scores = scores.masked_fill(self.bias[:, :, :tokens, :tokens] == 0, float("-inf"))
            mixed = self.drop(functional.softmax(scores, dim=-1)) @ value
            x = x + self.out(mixed.transpose(1, 2).contiguous().view(batch, tokens, WIDTH))
            return x + self.mlp(self.second_norm(x))


def randomized(kind):
    torch.manual_seed(0)
    module = kind()
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
            else:
                parameter.normal_(std=parameter.shape[-1] ** -0.5)
    return module


def example_inputs(kind, batch=2, tokens=17):
    count = 1 if kind is TorchLayers else 2
    return tuple(torch.zeros(batch, tokens, dtype=torch.int64) for _ in range(count))
