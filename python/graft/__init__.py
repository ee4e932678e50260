"""Graft compiles a whole fine-tuning step and runs it in a C++ runtime.

The functions are those of `graft.api`. They are imported on first use, to keep `--help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from graft.errors import GraftError, InputError
from graft.version import __version__ as __version__

if TYPE_CHECKING:
    from graft.api import (
        Evaluation,
        Merged,
        Plan,
        Quantized,
        Rows,
        Step,
        Training,
        compile_job,
        compile_program,
        evaluate,
        export,
        merge,
        plan,
        quantize,
        run_passes,
        tokenize,
        train,
    )

__all__ = [
    "Evaluation",
    "GraftError",
    "InputError",
    "Merged",
    "Plan",
    "Quantized",
    "Rows",
    "Step",
    "Training",
    "compile_job",
    "compile_program",
    "evaluate",
    "export",
    "merge",
    "plan",
    "quantize",
    "run_passes",
    "tokenize",
    "train",
]

# Hidden from type checkers, for which it would make every misspelt name valid.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'graft' has no attribute {name!r}")
        return getattr(import_module("graft.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
