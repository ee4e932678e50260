"""One call of an ATen op, as a translation rule sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from graft.frontend.builder import POSITIONS, ROWS, Builder, Parameter, Value
from graft.frontend.distance import ByDistance, Distances
from graft.frontend.errors import UnsupportedError
from graft.frontend.layout import KEYS, TOKENS, Layout, Shape

# Stands for any number that follows from the length of the row. Results' layouts say enough.
LENGTH = object()


@dataclass(frozen=True)
class Positions:
    """`step * position + start`, for each token's position in its row, along all other dims."""

    step: int = 1
    start: int = 0


@dataclass(frozen=True)
class Ramp:
    """Each slope times the position, plus a number that follows from the length of the row."""

    slopes: tuple[float, ...]


@dataclass(frozen=True)
class Labels:
    """Each token's label, which only a loss may read. The runtime has shifted them already."""


@dataclass(frozen=True)
class Loss:
    """Only the module's result can be this: its value is a sum, where PyTorch has the mean."""

    value: Value
    classes: int


@dataclass(frozen=True)
class Indices:
    """Where `max` or `min` found its values. No op may read them."""


@dataclass(frozen=True, eq=False)
class Choices:
    """`values[ids]`, for the `ids` that `topk` gave. At first the values count from 0."""

    ids: Value
    values: torch.Tensor


# What has no value in the graph until an op computes with it.
Symbolic = Positions | Ramp | Labels | Loss | Indices | Choices | ByDistance | Distances


@dataclass(frozen=True)
class HalfSlicedMask:
    """A square table, of which one dim has been cut to the row's length, from `start` on."""

    steps: ByDistance
    start: int
    # Writes it as a lookup, for any use but a slice of the other dim.
    look_up: Callable[[], Value]


@dataclass(frozen=True)
class Complex:
    """Two real tensors of one layout."""

    real: "Tensor"
    imaginary: "Tensor"


@dataclass(frozen=True)
class Tensor:
    """A tensor of the exported graph. Parameters and constants are written out at each use."""

    layout: Layout
    # None for an empty tensor, which only a concatenation can take.
    source: Value | Parameter | torch.Tensor | Symbolic | HalfSlicedMask | Complex | None

    @property
    def number(self) -> float | None:
        """The value of a constant with one element."""
        source = self.source
        if isinstance(source, torch.Tensor) and source.numel() == 1 and not source.is_meta:
            return source.item()
        return None


@dataclass(frozen=True)
class Call:
    builder: Builder
    # One for each result.
    layouts: list[Layout]
    dtype: torch.dtype

    @property
    def layout(self) -> Layout:
        return self.layouts[0]

    def value(self, tensor: Tensor) -> Value:
        match tensor.source:
            case None:
                raise UnsupportedError("takes an empty tensor")
            case Labels():
                raise UnsupportedError(
                    "reads the labels or later tokens, which only cross_entropy may "
                    "(an input that holds positions needs `pos` in its name)"
                )
            case Loss():
                raise UnsupportedError("computes with the loss, which must be the result")
            case Indices():
                raise UnsupportedError("reads the indices of `max` or `min`, and not their values")
            case Choices(ids, values):
                table = self.builder.constant(values.float().numpy())
                chosen = self.builder.op("gather", [table, ids], ids.shape)
                return self.builder.reshape(chosen, tensor.layout.shape)
            case Ramp():
                raise UnsupportedError("depends on the length of the row")
            case Distances():
                raise UnsupportedError(
                    "computes with the distances between tokens, which only a comparison may"
                )
            case ByDistance():
                return self._write_mask(tensor.source, tensor.layout)
            case HalfSlicedMask():
                return self.builder.reshape(tensor.source.look_up(), tensor.layout.shape)
            case Positions():
                return self._spread(self._evaluate(tensor.source), tensor.layout.shape)
            case Complex():
                raise UnsupportedError("is not supported on complex numbers")
            case Parameter():
                return self.builder.read(tensor.source)
            case torch.Tensor():
                if tensor.source.is_meta or tensor.source.is_complex():
                    raise UnsupportedError("uses a constant that holds no real values")
                return self.builder.constant(tensor.source.float().numpy(force=True))
        return tensor.source

    def unchanged(self, tensor: Tensor) -> Value | Symbolic:
        """The result of an op that leaves the elements and their order alone."""
        return tensor.source if isinstance(tensor.source, Symbolic) else self.value(tensor)

    def float_value(self, operand: Tensor | float) -> Value:
        """The operand of an op that computes, promoted as PyTorch would."""
        if not self.dtype.is_floating_point and self.dtype != torch.bool:
            raise UnsupportedError("computes with integers")
        if not isinstance(operand, Tensor):
            return self.builder.constant(operand)
        value = self.value(operand)
        if value.element == "f32":
            return value
        cast = self.builder.op("cast", [value], value.shape)
        return self.builder.reshape(cast, operand.layout.shape)

    def optional_value(self, tensor: Tensor | None) -> Value | None:
        return None if tensor is None else self.float_value(tensor)

    def owning_module(self, weight: Tensor) -> str | None:
        """The current module's path, if adapters can target it: `weight` is its own."""
        path = self.builder.location
        source = weight.source
        is_own = isinstance(source, Parameter) and f"{path}.weight" in source.keys
        return path if is_own and path not in self.builder.bare_modules else None

    def _write_mask(self, mask: ByDistance, layout: Layout) -> Value:
        values = mask.values.float()
        if values.isnan().any():
            raise UnsupportedError("takes a mask that is uninitialized or NaN")
        row = self.builder.op(
            "by_distance", [ROWS], (TOKENS, KEYS), starts=mask.starts, values=values.numpy()
        )
        return self._spread(row, layout.shape)

    def _spread(self, value: Value, shape: Shape) -> Value:
        """Over the features, of which `value` has none."""
        value = self.builder.reshape(value, tuple(min(size, 1) for size in shape))
        return self.builder.broadcast(value, shape)

    def _evaluate(self, positions: Positions) -> Value:
        builder = self.builder
        value = builder.op("cast", [POSITIONS], POSITIONS.shape)
        if positions.step != 1:
            value = builder.op("mul", [value, builder.constant(positions.step)], value.shape)
        if positions.start != 0:
            value = builder.op("add", [value, builder.constant(positions.start)], value.shape)
        return value


# A rule takes the call, then the op's arguments in the order of its schema, defaults filled in.
# The values that it returns are reshaped to the results' layouts.
Rule = Callable[..., Value | Symbolic | HalfSlicedMask | Sequence[Value | Symbolic]]
RULES: dict[Any, Rule] = {}
# The ops whose rules understand an argument that is `LENGTH`.
TAKING_LENGTH: set[Any] = set()
# Those that understand the keys' dim of scores and masks, besides all that are elementwise.
TAKING_SCORES: set[Any] = set()
_SomeRule = TypeVar("_SomeRule", bound=Rule)


def rule(
    *ops: Any, takes_length: bool = False, takes_scores: bool = False
) -> Callable[[_SomeRule], _SomeRule]:
    def register(function: _SomeRule) -> _SomeRule:
        RULES.update(dict.fromkeys(ops, function))
        if takes_length:
            TAKING_LENGTH.update(ops)
        if takes_scores:
            TAKING_SCORES.update(ops)
        return function

    return register
