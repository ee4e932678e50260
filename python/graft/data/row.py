"""A tokenized row."""

from collections.abc import Sequence
from dataclasses import dataclass

IGNORED = -100


@dataclass(frozen=True)
class Row:
    input_ids: list[int]
    # Unshifted: position t predicts labels[t + 1], so the first label is never used.
    labels: list[int]

    @property
    def supervised_tokens(self) -> int:
        predicted = self.labels[1:]
        return len(predicted) - predicted.count(IGNORED)

    @property
    def length_to_first_loss(self) -> int | None:
        ends = enumerate(self.labels, 1)
        return next((end for end, label in ends if end > 1 and label != IGNORED), None)

    def truncated(self, length: int) -> "Row":
        if len(self.input_ids) <= length:
            return self
        return Row(self.input_ids[:length], self.labels[:length])


def common_prefix_length(left: Sequence[object], right: Sequence[object]) -> int:
    length = min(len(left), len(right))
    if left[:length] == right[:length]:
        return length
    return next((index for index in range(length) if left[index] != right[index]), length)
