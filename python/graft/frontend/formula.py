"""Formulas that write plain ops as they are evaluated."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from graft.frontend import syntax
from graft.frontend.builder import Builder, Value
from graft.frontend.call import Call, Tensor


@dataclass(frozen=True)
class Term:
    """A value that broadcasts as in NumPy."""

    builder: Builder
    value: Value

    @staticmethod
    def of(call: Call, operand: Tensor | float) -> "Term":
        """An operand of an elementwise op, lined up with the call's result."""
        value = call.float_value(operand)
        if isinstance(operand, Tensor):
            shape = operand.layout.shape_within(call.layout)
            value = call.builder.reshape(value, tuple(itertools.dropwhile(_is_one, shape)))
        return Term(call.builder, value)

    @staticmethod
    def whole(call: Call, tensor: Tensor) -> "Term":
        """An operand with all the dims of its own layout."""
        return Term(call.builder, call.float_value(tensor))

    def number(self, number: float) -> "Term":
        return Term(self.builder, self.builder.constant(number))

    def apply(self, mnemonic: str, *others: "Term | float", **values: syntax.Attribute) -> "Term":
        """An elementwise op, of which this is the first operand."""
        operands = [
            (it if isinstance(it, Term) else self.number(it)).value for it in (self, *others)
        ]
        dims = itertools.zip_longest(*(reversed(it.shape) for it in operands), fillvalue=1)
        shape = [next(itertools.filterfalse(_is_one, sizes), 1) for sizes in dims]
        return Term(self.builder, self.builder.op(mnemonic, operands, tuple(shape[::-1]), **values))

    def __add__(self, other: "Term | float") -> "Term":
        return self.apply("add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "Term":
        return self.number(other) - self

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self.apply("mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self.apply("div", other)

    def __pow__(self, exponent: float) -> "Term":
        return self.apply("pow", exponent=float(exponent))

    def __neg__(self) -> "Term":
        return self.function("neg")

    def __abs__(self) -> "Term":
        """Its slope at 0 is 0, as in PyTorch."""
        return self.function("relu") + (-self).function("relu")

    def function(self, name: str) -> "Term":
        return self.apply(f"unary {name}")

    def clamp(self, lower: float, upper: float) -> "Term":
        return self.apply("clamp", lower=float(lower), upper=float(upper))

    def select(self, on_positive: "Term | float", otherwise: "Term | float") -> "Term":
        """The branch that is not chosen gets a gradient of 0, so its slope must be finite."""
        return self.apply("select", on_positive, otherwise)

    def select_unless_nan(self, on_number: "Term | float", on_nan: "Term | float") -> "Term":
        return self.clamp(1, 1).select(on_number, on_nan)

    def reduce(self, mnemonic: str, dims: Collection[int | None]) -> "Term":
        shape = tuple(1 if dim in dims else size for dim, size in enumerate(self.value.shape))
        return Term(self.builder, self.builder.op(mnemonic, [self.value], shape))

    def transpose(self, permutation: Sequence[int]) -> "Term":
        return Term(self.builder, self.builder.transpose(self.value, permutation))


def _is_one(size: int) -> bool:
    return size == 1
