"""What the regexes in options mean. They are Python's, and match as PEFT matches them.

The compiler is handed the paths that each one matches, so that it need not agree on the dialect.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from graft.model.outline import Outline
from graft.model.parameter_matching import find_parameter_targets, without_parameters
from graft.model.selection import matches_end, matches_whole, with_parents
from graft.options import Options
from graft.options.module_patterns import is_name_list
from graft.options.parameter_targets import end_of

# What adapters add to a module's path, for a ZeRO pattern to name.
_ADAPTER_PARAMETERS = (
    *("lora_A.weight", "lora_B.weight", "lora_embedding_A", "lora_embedding_B"),
    *("lora_magnitude_vector", "base_layer.bias", "modules_to_save.weight", "modules_to_save.bias"),
    "token_adapter.trainable_tokens_delta",
)

_Matcher = Callable[[str, str], bool]


def with_regexes_matched(options: Options, graph: Path) -> Options:
    """`options` as the compiler takes them."""
    outline = Outline.read(graph)
    targets = find_parameter_targets(options, outline)
    options = without_parameters(replace(options, parameter_targets=targets), outline)
    modules = outline.modules
    adaptable = (*modules, *targets.names)
    names = [key for keys in outline.parameter_keys for key in keys]
    names += [
        f"{module}.{leaf}"
        for module in (*modules, *targets.by_wrapper)
        for leaf in _ADAPTER_PARAMETERS
    ]
    formats = options.quant_pattern
    if options.has_plain_experts:
        ends = sorted({re.escape(end_of(name)) for name in outline.experts})
        formats = "".join(f"{end}=none;" for end in ends) + formats
    return replace(
        options,
        lora_target_modules=_listing(options.lora_target_modules, matches_whole, modules),
        lora_target_parameters=",".join(targets.names),
        rank_pattern=_entries(options.ranks, matches_end, adaptable),
        alpha_pattern=_entries(options.alphas, matches_end, adaptable),
        quant_pattern=_entries(formats, matches_end, with_parents((*modules, *outline.experts))),
        zero_pattern=options.zero_pattern
        and _entries(options.zero_pattern, matches_whole, with_parents(names)),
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
