"""TableGen's records, as `llvm-tblgen --dump-json` gives them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devtool.shell import ROOT, output_of

_LLVM = Path("/usr/lib/llvm-22")


@dataclass(frozen=True)
class Record:
    name: str
    _all: dict[str, Any]

    def is_a(self, kind: str) -> bool:
        return kind in self._all[self.name]["!superclasses"]

    def __getitem__(self, field: str) -> Any:
        """A record stands for each reference to one, and a dag is its (name, record) pairs."""
        return self._resolve(self._all[self.name][field])

    def _resolve(self, value: Any) -> Any:
        match value:
            case {"kind": "def", "def": name}:
                return Record(name, self._all)
            case {"kind": "dag", "args": arguments}:
                return [(name, self._resolve(argument)) for argument, name in arguments]
            case list():
                return [self._resolve(item) for item in value]
        return value


class Records:
    def __init__(self, source: str) -> None:
        """`source` is a path in `include/graft`."""
        folders = (f"-I{ROOT / 'include'}", f"-I{_LLVM / 'include'}")
        path = ROOT / "include" / "graft" / source
        self._all = json.loads(output_of(_LLVM / "bin/llvm-tblgen", "--dump-json", *folders, path))

    def __getitem__(self, name: str) -> Record:
        return Record(name, self._all)

    def of_kind(self, kind: str) -> Iterator[Record]:
        """The named ones, in the order of their names."""
        for name in sorted(self._all["!instanceof"][kind]):
            if not self._all[name]["!anonymous"]:
                yield self[name]


def camel_back(snake_case: str) -> str:
    first, *rest = snake_case.split("_")
    return first + "".join(word.capitalize() for word in rest)
