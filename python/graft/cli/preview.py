"""`graft data`: the rows as the model will see them."""

import io
import json
import sys
from itertools import groupby, islice

from graft import api
from graft.data import IGNORED, Row
from graft.options import Options
from graft.support.console import say

_ROWS_SHOWN = 3


def show_data(options: Options) -> None:
    rows = api.tokenize(options)
    # Rows may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    if options.json:
        for row in rows:
            print(json.dumps({"input_ids": row.input_ids, "labels": row.labels}))
    else:
        for number, row in enumerate(islice(rows, _ROWS_SHOWN), 1):
            print(f"Row {number}: {len(row.input_ids)} tokens, {row.supervised_tokens} supervised")
            print(_describe(row, rows), end="\n\n")
    rows.statistics.report(say if options.json else print)


def _describe(row: Row, rows: api.Rows) -> str:
    """One line for each stretch of tokens that is all supervised or all ignored."""
    pairs = zip(row.input_ids, [IGNORED, *row.labels[1:]], strict=True)
    lines = []
    for (is_ignored, is_same), stretch in groupby(pairs, lambda p: (p[1] == IGNORED, p[1] == p[0])):
        ids, labels = map(list, zip(*stretch, strict=True))
        shown = repr(rows.decode(ids) or ids)
        if not is_ignored and not is_same:
            shown = f"{rows.decode(labels) or labels!r} in place of {shown}"
        lines.append(f"  {'no loss' if is_ignored else 'loss   '}  {shown}")
    return "\n".join(lines)
