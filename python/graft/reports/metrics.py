"""What is measured in each step."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Step:
    """A line of `metrics.jsonl`."""

    # From 1.
    step: int
    # Before the update. None if it is not finite, or if no token is supervised.
    loss: float | None
    # Before clipping. None if it is not finite.
    grad_norm: float | None
    learning_rate: float
    tokens: int
    supervised_tokens: int
    step_seconds: float
    peak_memory_bytes: int
    eval_loss: float | None = None
    # The share of the supervised tokens whose label the model ranks first.
    mean_token_accuracy: float | None = None
    eval_mean_token_accuracy: float | None = None
    # Whether the update was left out, because the gradient is not finite.
    skipped: bool = False
    # The balancing loss, without its coefficient. None if that is 0.
    aux_loss: float | None = None
    # The busiest expert's rows over its layer's mean, and the share of experts that got none.
    max_expert_load: float | None = None
    unused_expert_share: float | None = None

    @staticmethod
    def of(line: Mapping[str, Any]) -> "Step":
        return Step(
            **{field.name: line[field.name] for field in fields(Step) if field.name in line}
        )

    @property
    def tokens_a_second(self) -> float | None:
        return self.tokens / self.step_seconds if self.step_seconds > 0 else None


def read_steps(path: Path) -> Iterator[Step]:
    """The whole lines of a file that a run may still be writing."""
    with path.open(encoding="utf-8") as file:
        yield from (Step.of(json.loads(line)) for line in file if line.endswith("}\n"))
