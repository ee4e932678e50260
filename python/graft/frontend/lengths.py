"""Numbers that follow from the length of the row."""

from typing import Any

import torch
from torch.fx import Node
from torch.utils._sympy.functions import Max


def are_alike(first: Node, second: Node) -> bool:
    """Whether their tensors have one shape and type."""
    one, other = first.meta["val"], second.meta["val"]
    # As text, since comparing the lengths themselves would add a guard.
    return one.dtype == other.dtype and str(one.shape) == str(other.shape)


def expression_of(size: torch.SymInt) -> Any:
    """Without each `max` that the least and the greatest length already decide."""
    node: Any = size.node

    def decide(*options: Any) -> Any:
        for option in options:
            if all(node.shape_env.bound_sympy(option - other).lower >= 0 for other in options):
                return option
        return Max(*options)

    expression = node.expr
    return expression if expression.is_Atom else expression.replace(Max, decide)
