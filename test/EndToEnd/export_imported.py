"""Writes Inputs/imported. Run it through `tools/dev export-models`, which has the front ends."""

import subprocess
import sys
from functools import partial

import imported_jax
import imported_models as models
import imported_torch
import jax
import numpy as np
import torch
from torch.func import functional_call
from torch_mlir import fx

_HEADER = "// Written by `tools/dev export-models`, through {}.\n"
# Both of the ways from StableHLO to linalg.
_THROUGH_IREE = (
    "iree.compiler.tools.scripts.iree_opt",
    "--iree-stablehlo-input-transformation-pipeline",
)
_THROUGH_STABLEHLO = ("torch_mlir.tools.opt", "--stablehlo-legalize-to-linalg", "--canonicalize")


class _WithWeightsAsArguments(torch.nn.Module):
    def __init__(self, module, names):
        super().__init__()
        self.run = lambda ids, weights: functional_call(
            module, dict(zip(names, weights, strict=True)), ids
        )

    def forward(self, ids, weights):
        return self.run(ids, weights)


def _export_torch(model, module, *arguments, **options):
    exported = fx.export_and_import(module, *arguments, output_type="linalg-on-tensors", **options)
    model.path.write_text(_HEADER.format("torch-mlir") + exported.operation.get_asm())


def export_torch_models():
    ids = torch.zeros(1, models.POSITIONS, dtype=torch.int64)
    weights = models.TORCH_DECODER.weights()
    length = torch.export.Dim("length", max=models.POSITIONS - 1)
    _export_torch(
        models.TORCH_DECODER,
        _WithWeightsAsArguments(imported_torch.Decoder(), list(weights)),
        ids[:, :20].clone(),
        list(weights.values()),
        dynamic_shapes=({1: length}, [None] * len(weights)),
    )
    mlp = imported_torch.Mlp()
    mlp.load_state_dict(mlp.own_names(models.TORCH_MLP.weights()))
    _export_torch(models.TORCH_MLP, mlp, ids)


def _tree_of(weights):
    tree = {}
    for name, value in weights.items():
        *branches, leaf = name.split(".")
        place = tree
        for branch in branches:
            place = place.setdefault(branch, {})
        place[leaf] = value
    return tree["params"]


def _logits_by_jax(function, weights, ids):
    """JAX computes the logits and their gradients. PyTorch only runs the optimizer."""

    def on_arrays(*arrays):
        return function(_tree_of(dict(zip(weights, arrays, strict=True))), ids.numpy())

    class Bridge(torch.autograd.Function):
        @staticmethod
        def forward(context, *tensors):
            logits, context.pull_back = jax.vjp(on_arrays, *(it.detach().numpy() for it in tensors))
            return torch.tensor(np.asarray(logits))

        @staticmethod
        def backward(context, gradient):
            return tuple(torch.tensor(np.asarray(it)) for it in context.pull_back(gradient.numpy()))

    return Bridge.apply(*weights.values())


def export_jax_model(model, function, route):
    tree = _tree_of({name: value.numpy() for name, value in model.weights().items()})
    lowered = jax.jit(function).lower(tree, np.zeros(models.POSITIONS, np.int32))
    tool, *passes = route
    command = [sys.executable, "-m", tool, "--inline", *passes, "--mlir-print-debuginfo"]
    text = subprocess.check_output(command, input=lowered.as_text(debug_info=True), text=True)
    model.path.write_text(_HEADER.format(f"JAX and {passes[0]}") + text)
    for kind, recipe in models.RECIPES.items():
        logits_of = partial(_logits_by_jax, jax.jit(function))
        models.record(model, kind, models.train_in_framework(model, recipe, logits_of))


if __name__ == "__main__":
    # Locations then name the arguments, and no file.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    models.FOLDER.mkdir(exist_ok=True)
    export_torch_models()
    export_jax_model(models.JAX_DECODER, imported_jax.decoder, _THROUGH_IREE)
    export_jax_model(models.JAX_MLP, imported_jax.mlp, _THROUGH_STABLEHLO)
