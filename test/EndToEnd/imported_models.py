"""Small language models that other front ends export, and how their own framework trains them.

`tools/dev export-models` writes their IR to Inputs/imported, with the runs that need JAX.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import oracle
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from graft.data import IGNORED
from matching import Trace
from recipes import VOCABULARY, Recipe
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy

FOLDER = Path(__file__).parent / "Inputs" / "imported"
# Above the longest of the recipes' rows.
POSITIONS = 96
WIDTH, INNER, HEADS, KEY_HEADS, HEAD_SIZE, WINDOW = 32, 80, 4, 2, 8, 20
RANK, ALPHA = 4, 8

RECIPES = {
    "full": Recipe(model=None, targets=None),
    "qlora": Recipe(model=None, quant="nf4", double_quant=False),
}


@dataclass(frozen=True)
class ImportedModel:
    name: str
    # By the names that the import should give, in the layout of the framework.
    shapes: dict[str, tuple[int, ...]]
    # The weights that get adapters, by their module paths.
    linears: dict[str, str]
    # Whether those are `[in, out]`.
    is_transposed: bool = False

    @property
    def path(self):
        return FOLDER / f"{self.name}.mlir"

    def weights(self):
        def draw(name, shape):
            if len(shape) > 1:
                return _normal(name, shape, 0.2)
            return _normal(name, shape, 0.2) + ("norm" in name and "bias" not in name)

        return {name: draw(name, shape) for name, shape in self.shapes.items()}

    def adapter(self):
        """Neither factor is zero, so both have a gradient at once."""
        shapes = {}
        for path, weight in self.linears.items():
            outputs, inputs = self.shapes[weight][:: -1 if self.is_transposed else 1]
            shapes[f"{path}.lora_A.weight"] = (RANK, inputs)
            shapes[f"{path}.lora_B.weight"] = (outputs, RANK)
        return {name: _normal(name, shape, 0.1) for name, shape in shapes.items()}


def _normal(name, shape, deviation):
    """NumPy promises that this generator never changes, and the recorded runs rely on that."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.tensor(values * deviation, dtype=torch.float32)


def _decoder(name, prefix, weight, scale, *, is_transposed):
    """Its first block is like GPT-2's, and its second like Llama's with a window."""
    keys = KEY_HEADS * HEAD_SIZE
    matrices = {
        **{"first.qkv": (3 * WIDTH, WIDTH), "first.out": (WIDTH, WIDTH)},
        **{"first.up": (INNER, WIDTH), "first.down": (WIDTH, INNER)},
        **{"second.q": (WIDTH, WIDTH), "second.k": (keys, WIDTH), "second.v": (keys, WIDTH)},
        **{"second.out": (WIDTH, WIDTH), "second.gate": (INNER, WIDTH)},
        **{"second.up": (INNER, WIDTH), "second.down": (WIDTH, INNER)},
        "head": (VOCABULARY, WIDTH),
    }
    shapes = {
        f"{path}.{weight}": it[:: -1 if is_transposed else 1] for path, it in matrices.items()
    }
    shapes |= {"words.weight": (VOCABULARY, WIDTH), "places.weight": (POSITIONS, WIDTH)}
    shapes |= {"first.up.bias": (INNER,), "first.down.bias": (WIDTH,)}
    for norm in ("first.norm1", "first.norm2", "second.norm1", "second.norm2"):
        shapes[f"{norm}.{scale}"] = (WIDTH,)
    shapes |= {"first.norm1.bias": (WIDTH,), "first.norm2.bias": (WIDTH,)}
    return ImportedModel(
        name,
        {prefix + key: shape for key, shape in shapes.items()},
        {prefix + path: f"{prefix}{path}.{weight}" for path in matrices if path != "head"},
        is_transposed,
    )


def resource_key(shape):
    """torch-mlir's, for the first tensor of a shape."""
    return f"torch_tensor_{'_'.join(map(str, shape))}_torch.float32"


_MATRICES = [(INNER, WIDTH), (WIDTH, INNER)]
# A dynamic length, and weights as arguments that the option `names` names.
TORCH_DECODER = _decoder("torch-decoder", "", "weight", "weight", is_transposed=False)
# A fixed length, weights as resources, and a head that is tied to the table.
TORCH_MLP = ImportedModel(
    "torch-mlp",
    {resource_key(shape): shape for shape in [(VOCABULARY, WIDTH), *_MATRICES, (INNER,), (WIDTH,)]},
    {resource_key(shape): resource_key(shape) for shape in _MATRICES},
)
# Fixed lengths, and arguments that their locations name.
JAX_DECODER = _decoder("jax-decoder", "params.", "kernel", "scale", is_transposed=True)
JAX_MLP = ImportedModel(
    "jax-mlp",
    {"params.table": (VOCABULARY, WIDTH), "params.bias": (INNER,)}
    | {"params.up": (WIDTH, INNER), "params.down": (INNER, WIDTH)},
    {"params.up": "params.up", "params.down": "params.down"},
    is_transposed=True,
)
MODELS = (TORCH_DECODER, TORCH_MLP, JAX_DECODER, JAX_MLP)


class _Trainee(torch.nn.Module):
    """With adapters, it hands the framework bitsandbytes' weights plus their updates."""

    def __init__(self, model, recipe, logits_of):
        super().__init__()
        self.model, self.logits_of, self.base = model, logits_of, model.weights()
        self.has_adapter = recipe.targets is not None
        start = model.adapter() if self.has_adapter else self.base
        self.trained = {name: torch.nn.Parameter(value) for name, value in start.items()}
        for name in model.linears.values() if recipe.quant == "nf4" else ():
            packed = quantize_4bit(self._turned(self.base[name]).contiguous(), quant_type="nf4")
            self.base[name] = self._turned(dequantize_4bit(*packed))

    def _turned(self, matrix):
        return matrix.T if self.model.is_transposed else matrix

    def named_parameters(self, *_, **__):
        return iter(self.trained.items())

    def forward(self, ids):
        if not self.has_adapter:
            return self.logits_of(self.trained, ids)
        weights = dict(self.base)
        for path, name in self.model.linears.items():
            down, up = (self.trained[f"{path}.lora_{factor}.weight"] for factor in "AB")
            weights[name] = weights[name] + ALPHA / RANK * self._turned(up @ down)
        return self.logits_of(weights, ids)


def train_in_framework(model, recipe, logits_of):
    """`logits_of(weights, ids)` takes one sequence, unpadded."""

    def mean_loss(trainee, rows, *_regularizers):
        logits = torch.cat([trainee(torch.tensor(row.input_ids))[:-1] for row in rows])
        labels = torch.tensor([label for row in rows for label in row.labels[1:]])
        return cross_entropy(logits, labels, ignore_index=IGNORED), None

    return oracle.train(recipe, _Trainee(model, recipe, logits_of), mean_loss)


def _recording(model, kind):
    return FOLDER / f"{model.name}-{kind}.safetensors"


def record(model, kind, trace):
    tensors = {f"gradient/{name}": value for name, value in trace.first_gradients.items()}
    tensors |= {f"change/{name}": value for name, value in trace.weight_changes.items()}
    save_file(tensors, _recording(model, kind), {"steps": json.dumps(trace.steps)})


def recorded(model, kind):
    with safe_open(_recording(model, kind), "pt") as file:
        trace = Trace(json.loads(file.metadata()["steps"]), {}, {})
    for key, value in load_file(_recording(model, kind)).items():
        group, name = key.split("/")
        (trace.first_gradients if group == "gradient" else trace.weight_changes)[name] = value
    return trace
