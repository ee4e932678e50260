"""The parts of a checkpoint that text never reaches, as the last line of its graph notes them."""

import json
import re
from dataclasses import dataclass

from graft.errors import InputError

_NOTE = re.compile(r"^// graft\.towers: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Towers:
    # Of the modules, such as a vision tower and its projector, or sparse attention's indexers.
    paths: tuple[str, ...] = ()
    # They find the keys of those modules' tensors, and those that Transformers passes over.
    key_patterns: tuple[re.Pattern[str], ...] = ()
    ignored_patterns: tuple[re.Pattern[str], ...] = ()
    # The refused tokens, such as those that stand for a tower's output, with their config fields.
    placeholders: tuple[tuple[int, str], ...] = ()
    is_wrapper: bool = False

    @staticmethod
    def of_graph(text: str) -> "Towers":
        match = _NOTE.search(text)
        if match is None:
            return NO_TOWERS
        try:
            note = json.loads(match[1])
            return Towers(
                tuple(map(str, note["paths"])),
                tuple(map(re.compile, note["keys"])),
                tuple(map(re.compile, note["ignored"])),
                tuple((int(token), str(field)) for token, field in note["placeholders"].items()),
                bool(note["is_wrapper"]),
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, re.error):
            raise InputError("the graph's comment graft.towers is malformed") from None

    def hold(self, name: str) -> bool:
        """Whether a module or a tensor of this name is in one of them."""
        return any(f"{name}.".startswith(f"{path}.") for path in self.paths)

    def are_stored_as(self, key: str) -> bool:
        return self.is_ignored(key) or any(pattern.search(key) for pattern in self.key_patterns)

    def is_ignored(self, key: str) -> bool:
        return any(pattern.search(key) for pattern in self.ignored_patterns)


NO_TOWERS = Towers()
