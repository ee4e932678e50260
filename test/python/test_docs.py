"""The manual's IR and options are current, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from graft.support.processes import find_tool
from manual_pages import DOCS, EXAMPLE, PAGES, ROOT, name_of

EXAMPLES = [DOCS / "internals/passes.md", DOCS / "internals/mesh-passes.md"]
PASS_PAGES = [*EXAMPLES, DOCS / "guide/importing.md", DOCS / "guide/lowering.md"]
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


@pytest.mark.parametrize("path", EXAMPLES, ids=name_of)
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


def test_the_page_of_options_is_current(tmp_path):
    fresh = tmp_path / "options.md"
    subprocess.run([sys.executable, ROOT / "tools/options_reference.py", fresh], check=True)
    page = DOCS / "reference/options.md"
    assert page.read_text() == fresh.read_text(), "run tools/options_reference.py"


def prose_of(page):
    return EXAMPLE.sub("", page.read_text())


def links_of(page):
    """The file that each leads to, and the anchor there or an empty one."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in links]


def anchors_of(page):
    """As GitHub makes them of headings."""
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    links = links_of(page)
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file, it) for file, it in links if it and it not in anchors_of(file)] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {file for file, _ in links_of(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} - listed == set()


def test_the_pages_that_sources_mention_exist():
    folders = ("benchmarks", "cmake", "examples", "include", "lib", "python", "test", "tools")
    suffixes = {".cmake", ".cpp", ".cu", ".h", ".in", ".py", ".td", ".txt"}
    sources = [p for name in folders for p in (ROOT / name).rglob("*") if p.suffix in suffixes]
    mentions = [
        (name_of(source), page)
        for source in sources
        for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text(errors="replace"))
    ]
    assert mentions
    assert [(source, page) for source, page in mentions if not (ROOT / page).exists()] == []
