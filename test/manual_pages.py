"""Finds the manual's pages, and the examples on one."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

EXAMPLE = re.compile(
    r"^(?P<skipped><!-- not run: .+ -->\n)?"
    r'```(?P<language>\w*)(?: title="(?P<file>.+)")?\n(?P<text>(?s:.*?))^```',
    re.M,
)


def name_of(page):
    return str(page.relative_to(ROOT))


def commands(block):
    return [command for command, _ in commands_and_outputs(block)]


def commands_and_outputs(block):
    """Only a `console` block shows output, as the lines below a command."""
    text = block["text"].replace("\\\n", " ")
    if block["language"] == "console":
        parts = [part.splitlines() for part in re.split(r"^\$ ", text, flags=re.M)[1:]]
        return [(command, output) for command, *output in parts]
    lines = text.splitlines() if block["language"] == "sh" else []
    return [(line, []) for line in lines if line.strip()]
