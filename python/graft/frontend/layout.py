"""How the dims of a PyTorch tensor map onto those of a Graft tensor.

The token dim moves to the front, a batch dim of 1 before it is dropped, and the rest keep their
order. So `[1, heads, T, size]` and `[1, T, heads, size]` are both `[?, heads, size]`, and the
transposes around attention cost nothing. Scores and masks have a second dim that is as long as the
row. It counts the keys, and moves to the back.

A norm of each head may be written on `[T * heads, size]`. That dim is *folded*, and counts as two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from graft.frontend.errors import MixesTokensError, UnsupportedError
from graft.frontend.lengths import expression_of

# The size of the token dim.
TOKENS = -1
# The size of the keys' dim.
KEYS = -2

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    # In PyTorch's order.
    sizes: Shape
    # Whether the first two are one dim in PyTorch.
    is_folded: bool = False

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        """The layout of a traced tensor, whose one symbol is the length of the row."""
        if tensor.dim() > 0 and (fold := _fold_of(tensor.shape[0])):
            rest = tuple(map(_size, tensor.shape[1:]))
            if TOKENS in rest:
                raise MixesTokensError
            return Layout((TOKENS, fold, *rest), is_folded=True)
        sizes = list(map(_size, tensor.shape))
        long_dims = [dim for dim, size in enumerate(sizes) if size == TOKENS]
        if len(long_dims) > 2:
            raise MixesTokensError
        if len(long_dims) == 2:
            sizes[long_dims[1]] = KEYS
        return Layout(tuple(sizes))

    @property
    def token_dim(self) -> int | None:
        return self.sizes.index(TOKENS) if TOKENS in self.sizes else None

    @property
    def key_dim(self) -> int | None:
        return self.sizes.index(KEYS) if KEYS in self.sizes else None

    @property
    def dims(self) -> list[int]:
        """The PyTorch dim behind each Graft dim."""
        dims = list(range(len(self.sizes)))
        if self.token_dim is None:
            return dims
        dims.remove(self.token_dim)
        dims.sort(key=lambda dim: dim == self.key_dim)
        has_batch_dim = self.sizes[0] == 1
        return [self.token_dim, *(dims[1:] if has_batch_dim else dims)]

    @property
    def shape(self) -> Shape:
        return tuple(self.sizes[dim] for dim in self.dims)

    @property
    def is_one_per_token(self) -> bool:
        return self.token_dim is not None and set(self.sizes) <= {1, TOKENS}

    def feature_dim(self, dim: int) -> int | None:
        """The Graft dim for a PyTorch dim that an op works along. None is the batch dim."""
        dim %= len(self.sizes)
        if dim == self.token_dim:
            raise MixesTokensError
        return self.dims.index(dim) if dim in self.dims else None

    def shape_within(self, result: "Layout") -> Shape:
        """The Graft shape that lines this operand's dims up with those of `result`."""
        if self.lies_along_keys_of(result):
            raise UnsupportedError(
                "mixes tokens: it has a term for each key, which may only be added to scores, "
                "and must follow from the positions"
            )
        return self.sizes_within(result)

    def sizes_within(self, result: "Layout") -> Shape:
        """This operand's size along each Graft dim of `result`."""
        padded = (1,) * (len(result.sizes) - len(self.sizes)) + self.sizes
        return tuple(padded[dim] for dim in result.dims)

    def lies_along_keys_of(self, result: "Layout") -> bool:
        """Whether broadcasting to `result` turns this operand's tokens into keys."""
        added = len(result.sizes) - len(self.sizes)
        return self.token_dim is not None and self.token_dim + added == result.key_dim

    def keeps_tokens_apart_as(self, other: "Layout") -> bool:
        """Whether viewing one as the other leaves every element with its token."""
        return self._strides_of_long_dims() == other._strides_of_long_dims()

    def _strides_of_long_dims(self) -> list[int]:
        long_dims = (dim for dim in (self.token_dim, self.key_dim) if dim is not None)
        return [math.prod(size for size in self.sizes[dim:] if size > 0) for dim in long_dims]


def keeps_order(shape: Shape, permutation: Sequence[int]) -> bool:
    """Whether permuting the dims leaves every element in its place."""
    moving = [dim for dim in permutation if shape[dim] != 1]
    return moving == sorted(moving)


def _fold_of(size: int | torch.SymInt) -> int | None:
    """The factor, if the size is a multiple of the length."""
    if isinstance(size, int):
        return None
    factor, rest = size.node.expr.as_coeff_Mul()
    return int(factor) if rest.is_Symbol and factor.is_Integer and factor > 1 else None


def _size(size: int | torch.SymInt) -> int:
    if isinstance(size, int):
        return size
    expression = expression_of(size)
    if expression.is_Integer:
        return int(expression)
    # A module that shifts its own labels works on all tokens but the last.
    if not (expression.is_Symbol or (expression + 1).is_Symbol):
        raise MixesTokensError
    return TOKENS
