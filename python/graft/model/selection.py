"""Whether a name or a regex of an option selects a path. Regexes are Python's, as in PEFT."""

import re
from collections.abc import Iterable
from functools import cache

from graft.errors import InputError
from graft.options.module_patterns import is_name_list

ALL_LINEAR = "all-linear"


def names_in(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def matches_whole(regex: str, path: str) -> bool:
    """As a string in PEFT's `target_modules` does."""
    return _compiled(regex, regex).fullmatch(path) is not None


def matches_end(regex: str, path: str) -> bool:
    """As a key of PEFT's `rank_pattern` does, which may also be the very path."""
    return regex == path or _compiled(rf"(.*\.)?({regex})$", regex).match(path) is not None


def selects(targets: str, path: str) -> bool:
    """Whether a list of names or a regex selects a module, leaving `all-linear` aside."""
    if not is_name_list(targets):
        return matches_whole(targets, path)
    return any(f".{path}".endswith(f".{name}") for name in names_in(targets))


def is_saved(modules_to_save: str, path: str) -> bool:
    """Whether a module or a parameter is trained in full, alone or with one that holds it."""
    return any(selects(modules_to_save, parent) for parent in with_parents([path]))


def with_parents(paths: Iterable[str]) -> list[str]:
    found = {path.rsplit(".", depth)[0] for path in paths for depth in range(path.count(".") + 1)}
    return sorted(found)


@cache
def _compiled(pattern: str, regex: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        cause = "for any text, write .* and not *" if regex.startswith("*") else error
        raise InputError(f"the target '{regex}' is not a valid regex: {cause}") from None
