"""Runs passes on IR that is held as text."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from graft.errors import GraftError
from graft.support.files import read_text
from graft.toolchain.compiler import run_tool


def run_passes(ir: str, flags: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        source, result = Path(folder) / "input.mlir", Path(folder) / "result.mlir"
        source.write_text(ir, encoding="utf-8")
        # Locations hold the module paths, which later passes and their messages need.
        printing = ("--mlir-print-debuginfo", "--mlir-print-op-on-diagnostic=false")
        try:
            run_tool("graft-opt", source, *printing, *flags, "-o", result)
        except GraftError as error:
            raise type(error)(str(error).replace(f"{folder}/", "")) from None
        return read_text(result)
