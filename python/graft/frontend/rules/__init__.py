"""The translation of each ATen op. Importing this package registers all rules."""

from graft.frontend.rules import (
    attention,
    choices,
    comparisons,
    elementwise,
    experts,
    functions,
    layers,
    masks,
    recurrence,
    reductions,
    rows,
    shapes,
    writes,
)

__all__ = [
    "attention",
    "choices",
    "comparisons",
    "elementwise",
    "experts",
    "functions",
    "layers",
    "masks",
    "recurrence",
    "reductions",
    "rows",
    "shapes",
    "writes",
]
