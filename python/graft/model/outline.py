"""The names in an exported graph, read from its text without running the compiler."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from graft.errors import InputError
from graft.support.files import read_text

_STRING = r'"([^"]*)"'
_MODULE = rf"\bmodule = {_STRING}"


@dataclass(frozen=True)
class Outline:
    # The paths of the linears and embeddings, in the graph's order.
    modules: tuple[str, ...]
    # For each parameter, the names that files may hold it under.
    parameter_keys: tuple[tuple[str, ...], ...]
    # The modules that look the tokens up, and the last linear. A graph may lack either.
    embeddings: tuple[str, ...]
    head: str | None
    # The parameters that hold a matrix for each expert.
    experts: tuple[str, ...]
    # The ends of parameters' names, by the linears that PEFT takes them to have replaced.
    former_linears: dict[str, str]

    @staticmethod
    def read(graph: Path) -> "Outline":
        text = read_text(graph)
        embeddings = _strings(rf"graft\.embedding \S+ %tokens .*{_MODULE}", text)
        linears = _strings(rf"graft\.(?:linear|matmul) .*{_MODULE}", text)
        keys = re.findall(rf"graft\.parameter .*\bkeys = \[((?:{_STRING}(?:, )?)+)\]", text)
        return Outline(
            modules=tuple(dict.fromkeys(_strings(_MODULE, text))),
            parameter_keys=tuple(_strings(_STRING, listed) for listed, _ in keys),
            embeddings=tuple(dict.fromkeys(embeddings)),
            head=linears[-1] if linears else None,
            experts=tuple(dict.fromkeys(_strings(rf"\bparameter = {_STRING}", text))),
            former_linears=_former_linears(text),
        )

    @property
    def parameters(self) -> list[str]:
        return [keys[0] for keys in self.parameter_keys]

    @property
    def bare_parameters(self) -> list[str]:
        """Those that belong to no linear and no embedding."""
        modules = set(self.modules)
        return [name for name in self.parameters if name.rpartition(".")[0] not in modules]

    @property
    def embedding(self) -> str | None:
        """The main one. Some models have another, for their layers."""
        return self.embeddings[0] if self.embeddings else None

    def weight_keys(self, module: str | None) -> tuple[str, ...]:
        return next((keys for keys in self.parameter_keys if f"{module}.weight" in keys), ())

    @property
    def is_tied(self) -> bool:
        return f"{self.head}.weight" in self.weight_keys(self.embedding)


def _former_linears(text: str) -> dict[str, str]:
    note = re.search(r"^// graft\.former_linears: (.*)", text, re.MULTILINE)
    try:
        return {old: str(new) for old, new in json.loads(note[1]).items()} if note else {}
    except (ValueError, AttributeError, RecursionError):
        raise InputError("the graph's comment graft.former_linears is malformed") from None


def _strings(pattern: str, text: str) -> tuple[str, ...]:
    return tuple(map(_unescaped, re.findall(pattern, text)))


def _unescaped(literal: str) -> str:
    """The exporter writes a byte as a backslash and two digits."""
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda it: bytes.fromhex(it[1].decode()), literal.encode())
    return raw.decode(errors="replace")
