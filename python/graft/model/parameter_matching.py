"""Which parameters the targets select, as in PEFT.

Routers and experts were linears once. For some models, targets that name those select the
parameters that have replaced them.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from graft.errors import InputError
from graft.model.outline import Outline
from graft.model.selection import ALL_LINEAR, is_saved, names_in, selects
from graft.options import Options
from graft.options.module_patterns import is_name_list
from graft.options.parameter_targets import ParameterTargets, end_of


def with_parameter_targets(options: Options, graph: Path) -> Options:
    return replace(options, parameter_targets=find_parameter_targets(options, Outline.read(graph)))


def find_parameter_targets(options: Options, outline: Outline) -> ParameterTargets:
    chosen: set[str] = set()
    for target in names_in(options.lora_target_parameters):
        matched = [name for name in outline.parameters if selects(target, name)]
        if not matched and not options.allow_unmatched_targets:
            raise _unmatched(target, outline)
        chosen.update(matched)
    fused = None
    for name, linears in _former_linears(outline):
        owner, _, leaf = name.rpartition(".")
        if selects(options.lora_exclude_modules, owner) or is_saved(options.modules_to_save, name):
            continue
        missing = [
            it
            for it in linears
            if not _is_target(options.lora_target_modules, it)
            or selects(options.lora_exclude_modules, it)
        ]
        if missing and missing != linears:
            pair = " and ".join(it.rpartition(".")[2] for it in linears)
            raise InputError(f"the experts' {pair} are one parameter, {leaf}; target both or none")
        if not missing:
            chosen.add(name)
            fused = leaf if len(linears) > 1 else fused
    if chosen and not options.lora_target_parameters and (options.lora_dropout or options.use_dora):
        raise _without_variant("--use-dora" if options.use_dora else "--lora-dropout", chosen)
    ordered = tuple(name for name in outline.parameters if name in chosen)
    return ParameterTargets(ordered, fused, tuple(outline.former_linears))


def without_parameters(options: Options, outline: Outline) -> Options:
    """Without the targets and exclusions that are there for parameters, and match no module."""
    former = [it for _, linears in _former_linears(outline) for it in linears]
    if not former and not options.parameter_targets.names:
        return options
    may_be_idle = options.allow_unmatched_targets and bool(options.parameter_targets.names)
    owners = [name.rpartition(".")[0] for name in outline.bare_parameters]

    def for_modules(targets: str, others: list[str]) -> str:
        entries = names_in(targets) if is_name_list(targets) else [targets]
        return ",".join(
            it
            for it in entries
            if it == ALL_LINEAR
            or any(selects(it, module) for module in outline.modules)
            or not (may_be_idle or any(selects(it, path) for path in others))
        )

    return replace(
        options,
        lora_target_modules=for_modules(options.lora_target_modules, former),
        lora_exclude_modules=for_modules(
            options.lora_exclude_modules, owners + former if former else []
        ),
    )


def _former_linears(outline: Outline) -> Iterator[tuple[str, list[str]]]:
    """Each parameter that has replaced linears, and the paths that targets may call those by."""
    for name in outline.bare_parameters:
        linears = [
            name.removesuffix(new) + old
            for old, new in outline.former_linears.items()
            if name.endswith(f".{new}")
        ]
        if linears:
            yield name, linears


def _is_target(targets: str, linear: str) -> bool:
    return (is_name_list(targets) and ALL_LINEAR in names_in(targets)) or selects(targets, linear)


def _without_variant(flag: str, parameters: set[str]) -> InputError:
    owners = ",".join(sorted({name.split(".")[-2] for name in parameters}))
    return InputError(
        f"the targets include experts or routers, on which PEFT has no {flag}; "
        f"leave that out, or adapt only the linears with --lora-exclude-modules {owners}"
    )


def _unmatched(target: str, outline: Outline) -> InputError:
    experts = sorted(set(map(end_of, outline.experts)))
    hint = f"the experts' are {', '.join(experts)}" if experts else "the model has no experts"
    return InputError(f"no parameter matches '{target}' of --lora-target-parameters; {hint}")
