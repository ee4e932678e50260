"""The parameters that get an adapter of their own, once the targets have met a model."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from graft.options.module_patterns import plain_number


@dataclass(frozen=True)
class ParameterTargets:
    # In the model's order.
    names: tuple[str, ...] = ()
    # The last part of those that stand for two targeted linears. PEFT doubles their rank and alpha.
    fused: str | None = None
    # The names of linears that PEFT takes for parameters in this model.
    former_linears: tuple[str, ...] = ()

    @cached_property
    def by_wrapper(self) -> dict[str, str]:
        """By the path of PEFT's wrapper. A module's later wrappers go around its earlier ones."""
        depths: dict[str, int] = defaultdict(int)
        wrappers = {}
        for name in reversed(self.names):
            owner = name.rpartition(".")[0]
            wrappers[owner + ".base_layer" * depths[owner]] = name
            depths[owner] += 1
        return wrappers

    def with_fused(self, pattern: str, usual: float) -> str:
        """A pattern of ranks or alphas, with the entry that PEFT puts in it."""
        if self.fused is None:
            return pattern
        key = fused_pattern_key(self.fused)
        entries = dict(entry.rsplit("=", 1) for entry in pattern.split(";") if entry)
        return ";".join(
            f"{regex}={it}" for regex, it in (entries | {key: plain_number(2 * usual)}).items()
        )


def end_of(parameter: str) -> str:
    """Its own name and its module's, as in `experts.down_proj`."""
    return ".".join(parameter.split(".")[-2:])


def fused_pattern_key(leaf: str) -> str:
    return rf".*\.{re.escape(leaf)}"
