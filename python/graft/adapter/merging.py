"""Decides which tensors a converted model has, and which of a program's parameters make each."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from itertools import chain

from graft.adapter.config import scale_of
from graft.adapter.tensors import TOKEN_ROWS, WRAPPER
from graft.errors import InputError
from graft.options import Options
from graft.toolchain.compiler import Parameter, Program


@dataclass(frozen=True)
class Update:
    """The matrix gains `scale * left @ right`; with DoRA, its norms then become `magnitude`."""

    left: str
    right: str
    scale: float
    magnitude: str | None
    norm_dim: int


@dataclass(frozen=True)
class Tensor:
    """An entry of `graft-convert`'s job."""

    name: str
    parameter: str
    update: Update | None
    # The parameter of trained tokens that replaces some of its rows.
    token_rows: str | None


@dataclass(frozen=True)
class Plan:
    tensors: list[Tensor]
    # Whether the adapter has made modules differ that shared a weight.
    unties: bool


def plan_tensors(program: Program, options: Options, stored_keys: Container[str]) -> Plan:
    updates = _updates(program, options)
    # The parameters that come from one of the model's tensors, by all of its names.
    families: dict[tuple[str, ...], list[Parameter]] = defaultdict(list)
    for parameter in program.parameters.values():
        if parameter.model_keys:
            families[parameter.model_keys].append(parameter)

    tensors: list[Tensor] = []
    # For each weight that stays one: its keys, and what makes it.
    shared: list[tuple[tuple[str, ...], str, Update | None, str | None]] = []
    token_rows = _token_rows(program)
    weights = {f"{module}.weight" for module in program.linear_modules} | updates.keys()
    for keys, parameters in families.items():
        own = next((it.name for it in parameters if not it.is_in_adapter), None)
        copies = {WRAPPER.sub("", it.name): it.name for it in parameters if it.is_in_adapter}
        names = [key for key in keys if key == own or key in copies or key in weights]
        sources = {
            name: (origin, updates.get(name), token_rows.get(name))
            for name in names
            if (origin := copies.get(name, own))
        }
        if len(set(sources.values())) > 1:
            tensors += [
                Tensor(_as_stored(name, keys, stored_keys), *source)
                for name, source in sources.items()
            ]
        else:
            source = next(iter(sources.values()), (parameters[0].name, None, None))
            shared.append((keys, *source))

    unties = bool(tensors)
    for keys, origin, update, rows in shared:
        names = [key for key in keys if key in stored_keys] or [keys[0]]
        if unties:
            names = list(dict.fromkeys(_with_prefix(name, keys) for name in names))
        # `graft quantize` stores the codes of a tied weight once.
        if options.adapter is None and program.parameters[origin].format:
            del names[1:]
        tensors += [Tensor(name, origin, update, rows) for name in names]
    used = {tensor.update for tensor in tensors}
    for name in (name for name, update in updates.items() if update not in used):
        raise InputError(f"cannot merge the adapter: the model has no parameter {name}")
    return Plan(tensors, unties)


def _as_stored(name: str, keys: tuple[str, ...], stored_keys: Container[str]) -> str:
    """The key for one module's part of a tied weight: that which begins most as the files' do."""
    stored = [_with_prefix(key, keys) for key in keys if key in stored_keys]
    own = [key for key in keys if key.split(".")[-2:] == name.split(".")[-2:]]
    beside = (key for key in own for other in stored if _first_part(key) == _first_part(other))
    return next(chain((key for key in own if key in stored), beside), name)


def _first_part(key: str) -> str:
    return key.partition(".")[0]


def _with_prefix(name: str, keys: tuple[str, ...]) -> str:
    """Beside a head, the keys need the prefix that a checkpoint of the base model lacks."""
    prefixed = (key for key in keys if _first_part(key) == _first_part(keys[0]))
    return next((key for key in prefixed if key.endswith(f".{name}")), name)


def _token_rows(program: Program) -> dict[str, str]:
    """By the name of the weight. A tied head has the embedding's, unless it has its own."""
    rows: dict[str, str] = {}
    for name, parameter in program.parameters.items():
        if parameter.rows_of is None or not name.endswith(TOKEN_ROWS):
            continue
        module = name.removesuffix(TOKEN_ROWS)
        if module not in program.linear_modules:
            rows = dict.fromkeys(program.parameters[parameter.rows_of].model_keys, name) | rows
        rows[f"{module}.weight"] = name
    return rows


def factors_of(module: str, scale: float, options: Options, *, is_embedding: bool) -> Update:
    left, right = (
        ("lora_embedding_A", "lora_embedding_B")
        if is_embedding
        else ("lora_B.weight", "lora_A.weight")
    )
    magnitude = f"{module}.lora_magnitude_vector" if options.use_dora else None
    return Update(
        f"{module}.{left}", f"{module}.{right}", scale, magnitude, 0 if is_embedding else 1
    )


def _updates(program: Program, options: Options) -> dict[str, Update]:
    """By the name of the weight."""
    parameters = options.parameter_targets.by_wrapper
    return {
        parameters.get(module, f"{module}.weight"): factors_of(
            module,
            scale_of(options, module),
            options,
            is_embedding=f"{module}.lora_A.weight" not in program.parameters,
        )
        for module in program.adapted_modules
    }
