"""The compiler and the runtime share no code, so their lists of ops are compared here."""

import re
from pathlib import Path

import pytest
from graft.support.processes import find_tool, run_to_end

# Generated from ODS. A lit test fails if it is stale.
REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "dialect.md"
# These become buffers of a program, and a reshard becomes its collectives.
NOT_INSTRUCTIONS = {"constant", "parameter", "read", "reshape", "reshard", "state", "yield"}
# These become an attention.
NOT_INSTRUCTIONS |= {"by_distance", "by_key", "mix", "scores"}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_instruction_has_a_kernel_and_every_kernel_an_op(device, request):
    if device == "cuda":
        request.getfixturevalue("cuda_toolkit")
    ops = set(re.findall(r"^### `graft\.(\w+)`", REFERENCE.read_text(), re.MULTILINE))
    assert ops > NOT_INSTRUCTIONS
    kernels = run_to_end([find_tool("graft-run"), "--kernels", device]).stdout.split()
    assert set(kernels) == ops - NOT_INSTRUCTIONS
