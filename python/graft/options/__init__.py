"""The options of every command: declared in `groups`, read and checked by `resolve`."""

from graft.options.resolve import resolve_options
from graft.options.table import Options, Settings

__all__ = ["Options", "Settings", "resolve_options"]
