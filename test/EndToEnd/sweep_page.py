"""The two tables of docs/reference/models.md, in which each model type has a row."""

import re
from collections import defaultdict
from pathlib import Path

from sweep_trial import MATCHES, UNTRIED

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "models.md"

_MATCHING = "Matches"
_UNTRIED = "Not tried, since Transformers cannot run a tiny one on text alone"
# The first pattern that a refusal has gives its row. Any other cause stands as it is.
_CAUSES = {
    "experts are supported only": "Experts outside Transformers' interface for them",
    r"`for \w+ in range": "A loop over tokens or chunks",
    "decay for each channel": "A recurrence with a decay for each channel, as in Mamba 1",
    "not causal": "Attention that is marked as not causal",
    ": attention |indexer|for each key": "Attention with a mask, a bias or an indexer of its own",
    "changes with the length|sequence length": "A graph that changes with the sequence length",
    "mixes tokens": "An op that would mix the tokens of packed sequences",
    "backward of its own|stops a gradient": "A gradient that is not the forward's derivative",
    "rearranges this weight": "Weights that Transformers rearranges as it loads them",
    "out of PyTorch's sight": "A forward pass that changes its weights",
    "aten.embedding": "A lookup by something other than tokens or positions",
    "aten.pad": "A convolution that is written out",
    "float64": "Arithmetic in float64",
}
_TABLE = re.compile(r"(^\| (status|cause) \| `model_type` \|\n\|---\|---\|\n)((?:\|.*\n)*)", re.M)


def row_of(outcome):
    if outcome.status == MATCHES:
        return _MATCHING
    if outcome.status == UNTRIED:
        return _UNTRIED
    cause = outcome.detail.partition(": ")[2].replace("|", r"\|")
    rows = (row for pattern, row in _CAUSES.items() if re.search(pattern, outcome.detail))
    return next(rows, cause[:1].upper() + cause[1:])


def write(outcomes, page=PAGE):
    rows = defaultdict(list)
    for name, outcome in sorted(outcomes.items()):
        rows[row_of(outcome)].append(f"`{name}`")
    matching = rows.keys() & {_MATCHING}
    others = sorted(rows.keys() - matching, key=lambda row: (row == _UNTRIED, -len(rows[row]), row))

    def table(found):
        names = matching if found[2] == "status" else others
        return found[1] + "".join(f"| {row} | {', '.join(rows[row])} |\n" for row in names)

    page.write_text(_TABLE.sub(table, page.read_text()))


def read(page=PAGE):
    """The row of each type."""
    lines = (line for table in _TABLE.finditer(page.read_text()) for line in table[3].splitlines())
    cells = (line.strip("| ").rpartition(" | ") for line in lines)
    return {name: row for row, _, names in cells for name in re.findall(r"`([\w-]+)`", names)}
