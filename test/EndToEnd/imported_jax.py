"""The JAX models of imported_models.py. Only `tools/dev export-models` has JAX."""

import jax
import jax.numpy as jnp
from imported_models import HEAD_SIZE, KEY_HEADS, WINDOW


def _layer_norm(norm, x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * norm["scale"] + norm["bias"]


def _one_pass_layer_norm(norm, x):
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum(0, jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean))
    return (x - mean) * (jax.lax.rsqrt(variance + 1e-5) * norm["scale"]) + norm["bias"]


def _rms_norm(norm, x):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * norm["scale"]


def _dense(layer, x):
    return x @ layer["kernel"] + layer["bias"] if "bias" in layer else x @ layer["kernel"]


def _heads(x):
    return x.reshape(len(x), -1, HEAD_SIZE)


def _rotated(heads):
    angles = jnp.arange(len(heads))[:, None] * 100 ** (-jnp.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    cos, sin = jnp.cos(angles)[:, None], jnp.sin(angles)[:, None]
    front, back = jnp.split(heads, 2, -1)
    return jnp.concatenate([front * cos - back * sin, back * cos + front * sin], -1)


def _first_block(block, x):
    q, k, v = map(_heads, jnp.split(_dense(block["qkv"], _layer_norm(block["norm1"], x)), 3, -1))
    scores = jnp.einsum("thd,shd->hts", q, k) / jnp.sqrt(HEAD_SIZE)
    scores = jnp.where(jnp.tril(jnp.ones((len(x), len(x)), bool)), scores, -jnp.inf)
    mixed = jnp.einsum("hts,shd->thd", jax.nn.softmax(scores), v)
    x += _dense(block["out"], mixed.reshape(x.shape))
    inner = jax.nn.gelu(_dense(block["up"], _one_pass_layer_norm(block["norm2"], x)))
    return x + _dense(block["down"], inner)


def _second_block(block, x):
    """Its scores have the keys first, and a soft cap."""
    q, k, v = (_heads(_dense(block[name], _rms_norm(block["norm1"], x))) for name in "qkv")
    grouped = _rotated(q).reshape(len(x), KEY_HEADS, -1, HEAD_SIZE)
    scores = 3 * jnp.tanh(jnp.einsum("skd,tkgd->kgst", _rotated(k), grouped) * 0.25 / 3)
    distance = jnp.arange(len(x)) - jnp.arange(len(x))[:, None]
    scores += jnp.where((distance >= 0) & (distance < WINDOW), 0, -1e30)
    mixed = jnp.einsum("kgst,skd->tkgd", jax.nn.softmax(scores, axis=-2), v)
    x += _dense(block["out"], mixed.reshape(x.shape))
    normalized = _rms_norm(block["norm2"], x)
    inner = jax.nn.silu(_dense(block["gate"], normalized)) * _dense(block["up"], normalized)
    return x + _dense(block["down"], inner)


def decoder(params, ids):
    x = params["words"]["weight"][ids] + params["places"]["weight"][: len(ids)]
    x = _second_block(params["second"], _first_block(params["first"], x))
    return _dense(params["head"], x)


def mlp(params, ids):
    x = jnp.take(params["table"], ids, axis=0)
    y = jax.nn.relu(x @ params["up"] + params["bias"]) @ params["down"]
    return (x + jnp.concatenate([y[:, 1::2], jax.nn.elu(y[:, ::2])], -1)) @ params["table"].T
