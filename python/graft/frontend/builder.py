"""Writes the ops of the dialect as text."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from graft.frontend import syntax
from graft.frontend.errors import UnsupportedError
from graft.frontend.layout import KEYS, TOKENS, Shape, keeps_order

# The dialect gives the keys' dim a static size, which limits nothing.
_SIZE_NAMES = {TOKENS: "?", KEYS: "1024"}


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str = "f32"
    # Whether a gradient flows from it to a parameter.
    is_learned: bool = False
    transpose_of: "Parameter | None" = None
    # Whether it follows from the positions and constants alone.
    is_positional: bool = False
    # In the routed extent, the rows that each token has. It is 0 in any other.
    choices: int = 0

    @property
    def type(self) -> str:
        extent = f", #graft.extent<routed x {self.choices}>" if self.choices else ""
        return _tensor_type(self.shape, self.element + extent)


@dataclass(frozen=True)
class Result:
    """The type of a value that is yet to be written."""

    shape: Shape
    element: str = "f32"
    choices: int = 0


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: Shape
    # The names that a checkpoint may hold it under.
    keys: tuple[str, ...]
    is_trainable: bool
    # Whether checkpoints hold each of its matrices transposed.
    is_transposed: bool = False
    # The keys of checkpoints that hold each expert apart.
    pieces: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Rows:
    name = "%rows"
    type = "!graft.rows"
    is_learned = False
    is_positional = False


TOKEN_IDS, POSITIONS, LABELS = (
    Value(name, (TOKENS,), "i32", is_positional=name == "%positions")
    for name in ("%tokens", "%positions", "%labels")
)
ROWS = _Rows()

# A pair is an optional operand after its keyword.
Operand = Value | _Rows | tuple[str, Value | None]


class Builder:
    """Collects one `@forward` function and the parameters that it reads."""

    def __init__(
        self, max_positions: int | None = None, bare_modules: frozenset[str] = frozenset()
    ) -> None:
        # The paths that are no adapter's target, even if they multiply by their own weight.
        self.bare_modules = bare_modules
        # The module path of the next ops.
        self.location = ""
        self._parameters: dict[str, Parameter] = {}
        self._body: list[str] = []
        self._sites = itertools.count()
        self._max_positions = max_positions

    def op(
        self, mnemonic: str, operands: Sequence[Operand], shape: Shape, **values: syntax.Attribute
    ) -> Value:
        """One with a result in fp32, and in the extent of its operands."""
        result = Result(shape, choices=_choices_among(operands))
        return self.op_with_results(mnemonic, operands, [result], **values)[0]

    def op_with_results(
        self,
        mnemonic: str,
        operands: Sequence[Operand],
        types: Sequence[Result],
        **values: syntax.Attribute,
    ) -> list[Value]:
        required = [operand for operand in operands if not isinstance(operand, tuple)]
        pairs = [operand for operand in operands if isinstance(operand, tuple)]
        optional = {keyword: value for keyword, value in pairs if value is not None}
        inputs = [*required, *optional.values()]
        is_learned = any(value.is_learned for value in inputs)
        name = self._next_name()
        names = [name] if len(types) == 1 else [f"{name}#{i}" for i in range(len(types))]
        is_positional = all(value.is_positional for value in inputs)
        results = [
            Value(
                each,
                it.shape,
                it.element,
                is_learned and it.element != "i32",
                is_positional=is_positional,
                choices=it.choices,
            )
            for each, it in zip(names, types, strict=True)
        ]

        uses = ", ".join(value.name for value in required)
        uses += "".join(f" {keyword} {value.name}" for keyword, value in optional.items())
        result_types = _types(results)
        if len(results) > 1:
            name, result_types = f"{name}:{len(results)}", f"({result_types})"
        signature = f"({_types(inputs)}) -> {result_types}"
        self._append(name, f"{mnemonic} {uses}{syntax.attributes(values)} : {signature}")
        return results

    def reshape(self, value: Value, shape: Shape) -> Value:
        # Only a lookup takes token ids, and it takes them flat.
        if value.shape == shape or value == TOKEN_IDS:
            return value
        result = replace(value, name=self._next_name(), shape=shape, transpose_of=None)
        self._append(result.name, f"reshape {value.name} : ({value.type}) -> {result.type}")
        return result

    def broadcast(self, value: Value, shape: Shape) -> Value:
        return value if value.shape == shape else self.op("broadcast", [value], shape)

    def round_to_bfloat16(self, value: Value) -> Value:
        narrow = replace(value, name=self._next_name(), element="bf16")
        self._append(narrow.name, f"cast {value.name} : ({value.type}) -> {narrow.type}")
        return self.op("cast", [narrow], value.shape)

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        shape = tuple(value.shape[dim] for dim in permutation)
        if keeps_order(value.shape, permutation):
            return self.reshape(value, shape)
        return self.op("transpose", [value], shape, permutation=tuple(permutation))

    def constant(self, values: ArrayLike) -> Value:
        array = np.asarray(values, dtype=np.float32)
        result = Value(self._next_name(), array.shape, is_positional=True)
        self._append(result.name, f"constant {syntax.dense(array)} : {result.type}")
        return result

    def read(self, parameter: Parameter) -> Value:
        if self._parameters.setdefault(parameter.name, parameter) != parameter:
            raise UnsupportedError(f"reads {parameter.name}, which is also used as its transpose")
        result = Value(self._next_name(), parameter.shape, is_learned=parameter.is_trainable)
        self._append(result.name, f"read {syntax.symbol(parameter.name)} : {result.type}")
        return result

    def next_site(self) -> int:
        """A number that tells one random op's mask from the others'."""
        return next(self._sites)

    def limit_positions(self, limit: int) -> None:
        self._max_positions = min(limit, self._max_positions or limit)

    def finish(self, inputs: Sequence[Value], result: Value, vocabulary: int | None) -> str:
        arguments: list[Value | _Rows] = [*inputs, POSITIONS, LABELS, ROWS]
        limits = {"graft.max_positions": self._max_positions, "graft.vocabulary": vocabulary}
        signature = ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
        lines = [
            f"module attributes{syntax.attributes(limits) or ' {}'} {{",
            *(f"  {_declaration(parameter)}" for parameter in self._parameters.values()),
            f"  func.func @forward({signature}) -> {result.type} {{",
            *(f"    {line}" for line in self._body),
            f"    return {result.name} : {result.type}",
            "  }",
            "}",
        ]
        return "\n".join(lines) + "\n"

    def _next_name(self) -> str:
        return f"%{len(self._body)}"

    def _append(self, results: str, text: str) -> None:
        self._body.append(f"{results} = graft.{text} loc({syntax.string(self.location)})")


def _choices_among(operands: Sequence[Operand]) -> int:
    inputs = (it[1] if isinstance(it, tuple) else it for it in operands)
    extents = {
        it.choices if isinstance(it, Value) else 0
        for it in inputs
        if it is ROWS or (isinstance(it, Value) and TOKENS in it.shape)
    }
    if len(extents) > 1:
        raise UnsupportedError("is not supported inside an expert, whose rows are not the tokens")
    return max(extents, default=0)


def _tensor_type(shape: Shape, element: str) -> str:
    return f"tensor<{''.join(f'{_SIZE_NAMES.get(size, size)}x' for size in shape)}{element}>"


def _types(values: Sequence[Value | _Rows]) -> str:
    return ", ".join(value.type for value in values)


def _declaration(parameter: Parameter) -> str:
    keyword = "trainable " if parameter.is_trainable else ""
    keys = syntax.attributes(
        {
            "keys": list(parameter.keys),
            "transposed": parameter.is_transposed,
            "pieces": list(parameter.pieces) or None,
        }
    )
    owner = parameter.name.rpartition(".")[0] or parameter.name
    return (
        f"graft.parameter {keyword}{syntax.symbol(parameter.name)} : "
        f"{_tensor_type(parameter.shape, 'f32')}{keys} loc({syntax.string(owner)})"
    )
