"""What the regexes in options mean. They are Python's, and match as PEFT matches them.

The compiler is handed the paths that each one matches, so that it need not agree on the dialect.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

from graft.errors import InputError
from graft.model.outline import Outline
from graft.options import Options
from graft.options.module_patterns import is_name_list

# What adapters add to a module's path, for a ZeRO pattern to name.
_ADAPTER_PARAMETERS = (
    *("lora_A.weight", "lora_B.weight", "lora_embedding_A", "lora_embedding_B"),
    *("lora_magnitude_vector", "base_layer.bias", "modules_to_save.weight", "modules_to_save.bias"),
    "token_adapter.trainable_tokens_delta",
)

_Matcher = Callable[[str, str], bool]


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
    return any(f".{path}".endswith(f".{name.strip()}") for name in targets.split(","))


def is_saved(modules_to_save: str, path: str) -> bool:
    """Whether a module or a parameter is trained in full, alone or with one that holds it."""
    return any(selects(modules_to_save, parent) for parent in _with_parents([path]))


def with_regexes_matched(options: Options, graph: Path) -> Options:
    """`options` as the compiler takes them."""
    patterns = (options.rank_pattern, options.alpha_pattern, options.quant_pattern)
    if is_name_list(options.lora_target_modules) and not any((*patterns, options.zero_pattern)):
        return options
    outline = Outline.read(graph)
    modules = outline.modules
    names = [key for keys in outline.parameter_keys for key in keys]
    names += [f"{module}.{leaf}" for module in modules for leaf in _ADAPTER_PARAMETERS]
    return replace(
        options,
        lora_target_modules=_listing(options.lora_target_modules, matches_whole, modules),
        rank_pattern=_entries(options.rank_pattern, matches_end, modules),
        alpha_pattern=_entries(options.alpha_pattern, matches_end, modules),
        quant_pattern=_entries(options.quant_pattern, matches_end, _with_parents(modules)),
        zero_pattern=options.zero_pattern
        and _entries(options.zero_pattern, matches_whole, _with_parents(names)),
    )


def _entries(pattern: str, matches: _Matcher, paths: Iterable[str]) -> str:
    entries = (entry.rpartition("=") for entry in pattern.split(";") if entry)
    return ";".join(f"{_listing(it.strip(), matches, paths)}={value}" for it, _, value in entries)


def _listing(regex: str, matches: _Matcher, paths: Iterable[str]) -> str:
    # Where whole paths are matched, plain text is a list of names, and no regex.
    if matches is matches_whole and is_name_list(regex):
        return regex
    parts = (regex, *(path for path in paths if matches(regex, path)))
    return "+paths:" + "|".join(quote(part, safe="", errors="replace") for part in parts)


def _with_parents(paths: Iterable[str]) -> list[str]:
    found = {path.rsplit(".", depth)[0] for path in paths for depth in range(path.count(".") + 1)}
    return sorted(found)


@cache
def _compiled(pattern: str, regex: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        cause = "for any text, write .* and not *" if regex.startswith("*") else error
        raise InputError(f"the target '{regex}' is not a valid regex: {cause}") from None
