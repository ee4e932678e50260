"""Turns what the MLIR tools print into plain messages."""

import re
from dataclasses import dataclass

from graft.support.console import count, say, warn

_REMARKS_SHOWN = 5
_DIAGNOSTIC = re.compile(
    r"(?:(?P<place>.*?): )??(?P<severity>error|warning|remark|note): (?P<message>.*)"
)
# A location with no file, such as `loc("model.norm")` or `loc(fused["a", "b"])`.
_NAMED_LOCATION = re.compile(r'loc\([^"]*"(?P<name>[^"]*)".*?\)(?:: |$)')
_FILE_LOCATION = re.compile(r".+:\d+:\d+")


@dataclass
class Diagnostic:
    severity: str
    text: str


def parse_diagnostics(output: str) -> list[Diagnostic]:
    """Notes join the diagnostic before them. Quoted source lines are left out."""
    diagnostics: list[Diagnostic] = []
    lines = output.splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        match = _DIAGNOSTIC.fullmatch(line)
        if match and match["severity"] != "note":
            diagnostics.append(Diagnostic(match["severity"], _with_place(match)))
        elif not diagnostics or not line.strip() or "^" in (line.strip(), following.strip()):
            continue
        elif match is None:
            diagnostics[-1].text += f"\n  {line.strip()}"
        elif not match["message"].startswith("see current operation"):
            diagnostics[-1].text += f"\n  {_with_place(match)}"
    return diagnostics


def texts_of(diagnostics: list[Diagnostic], severity: str) -> list[str]:
    return list(dict.fromkeys(it.text for it in diagnostics if it.severity == severity))


def report(diagnostics: list[Diagnostic]) -> None:
    for text in texts_of(diagnostics, "warning"):
        warn(text)
    remarks = texts_of(diagnostics, "remark")
    for text in remarks[:_REMARKS_SHOWN]:
        say(f"graft: remark: {text}")
    if len(remarks) > _REMARKS_SHOWN:
        say(f"graft: and {count(len(remarks) - _REMARKS_SHOWN, 'more remark')}")


def _with_place(match: re.Match[str]) -> str:
    place, message = match["place"] or "", match["message"]
    if named := _NAMED_LOCATION.match(message):
        place, message = named["name"], message[named.end() :]
    elif named := _NAMED_LOCATION.match(place):
        place = named["name"]
    elif not _FILE_LOCATION.fullmatch(place):
        place = ""
    return f"{place}: {message}" if place else message
