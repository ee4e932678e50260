"""From data files to token rows, a record at a time.

`readers` reads the formats, `records` recognizes each record, `encoding` and `chat` tokenize and
mask it, `pipeline` checks and truncates the rows, and `cache` keeps them in a `rows_file`.
"""

from graft.data.row import IGNORED, Row
from graft.data.rows_file import write_rows
from graft.data.source import DataSource
from graft.data.statistics import Statistics

__all__ = ["IGNORED", "DataSource", "Row", "Statistics", "write_rows"]
