"""The manual's examples are real, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from graft.support.processes import find_tool
from manual_pages import EXAMPLE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [ROOT / "docs" / "passes.md", ROOT / "docs" / "mesh-passes.md"]
PASS_PAGES = [*EXAMPLES, ROOT / "docs" / "lowering.md"]
# A block of IR, with the command that makes it from the block before, if there is one.
BLOCK = re.compile(
    r"(?:`graft-opt (?P<flags>[^`]*)` gives:\s*)?^```mlir\n(?P<ir>.*?)^```", re.DOTALL | re.M
)


def with_fresh_outputs(page):
    previous = None

    def refresh(block):
        nonlocal previous
        if block["flags"] is None:
            previous = block["ir"]
            return block[0]
        command = [find_tool("graft-opt"), *shlex.split(block["flags"])]
        result = subprocess.run(command, input=previous, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        previous = result.stdout.rstrip() + "\n"
        return block.string[block.start() : block.start("ir")] + previous + "```"

    return BLOCK.sub(refresh, page)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda page: page.name)
def test_the_ir_in_the_manual_is_what_the_passes_give(path):
    """GRAFT_UPDATE_DOCS=1 rewrites the page instead."""
    fresh = with_fresh_outputs(path.read_text())
    if os.environ.get("GRAFT_UPDATE_DOCS"):
        path.write_text(fresh)
    assert path.read_text() == fresh


def test_the_manual_shows_every_pass():
    definitions = "".join(path.read_text() for path in ROOT.glob("include/graft/*/Passes.td"))
    flags = re.findall(r'Pass<"([a-z-]+)"', definitions)
    page = "".join(path.read_text() for path in PASS_PAGES)
    assert flags
    assert [flag for flag in flags if f"--{flag}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = EXAMPLE.sub("", page.read_text())
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def headings_of(page):
    """As GitHub makes anchors of them."""
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())
    targets = [(page.parent / (name or page.name), heading) for name, heading in links]
    assert [target for target in targets if target[1] not in headings_of(target[0])] == []
