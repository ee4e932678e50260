"""The translation of each ATen op. Importing this package registers all rules."""

from graft.frontend.rules import (
    attention,
    comparisons,
    elementwise,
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
    "comparisons",
    "elementwise",
    "functions",
    "layers",
    "masks",
    "recurrence",
    "reductions",
    "rows",
    "shapes",
    "writes",
]
