"""The columns that the user named."""

import shlex
from dataclasses import asdict, dataclass, fields

from graft.options import Options


@dataclass(frozen=True)
class Columns:
    """Each is the option of its name, with `-column` after it."""

    prompt: str | None = None
    completion: str | None = None
    text: str | None = None
    messages: str | None = None
    user: str | None = None
    assistant: str | None = None
    system: str | None = None

    @staticmethod
    def of(options: Options) -> "Columns":
        return Columns(*(getattr(options, f"{field.name}_column") for field in fields(Columns)))

    @property
    def are_turns(self) -> bool:
        return bool(self.user or self.assistant)

    @property
    def wanted(self) -> list[str]:
        """Those that every row must have. They choose its form."""
        if self.are_turns:
            return [self.user or "user", self.assistant or "assistant"]
        if self.prompt or self.completion:
            return [self.prompt or "prompt", self.completion or "completion"]
        return [name for name in (self.text, self.messages) if name]

    def as_options(self) -> str:
        """As they are typed into a shell."""
        return " ".join(
            f"--{role}-column{'=' if name.startswith('-') else ' '}{shlex.quote(name)}"
            for role, name in asdict(self).items()
            if name
        )
