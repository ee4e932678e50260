"""The architecture page's table of what each library may use is true."""

import functools
import re
import subprocess
from pathlib import Path

import pytest
from graft.support.processes import find_tool
from manual_pages import DOCS, ROOT

_ROW = r"^\| `(?:lib|include/graft)/(\w+)/` \| .* \| (.*) \|$"
_TABLE = (DOCS / "internals/architecture.md").read_text().split("## Where a behaviour")[0]
ROOMS = {room: set(uses.split(", ")) for room, uses in re.findall(_ROW, _TABLE, re.M)}
_BUILD = Path(find_tool("graft-opt")).resolve().parents[1]
LIBRARIES = sorted(set(ROOMS) - {"Support", "Plugin"})


def rooms_included_by(text):
    own = re.findall(r'#include ["<]graft/(\w+)/', text)
    return {*own, *["MLIR"] * bool(re.search(r'#include ["<](mlir|llvm)/', text))}


@functools.cache
def symbols(room, kind):
    archive = _BUILD / "lib" / room / f"libGraft{room}.a"
    listing = subprocess.check_output(["nm", "-gj", f"--{kind}-only", archive], text=True)
    return set(listing.split())


def test_every_folder_is_in_the_table():
    folders = [*(ROOT / "lib").iterdir(), *(ROOT / "include/graft").iterdir()]
    assert {it.name for it in folders if it.is_dir()} == set(ROOMS)


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_includes_only_what_it_may_use(room):
    folders = (ROOT / "lib" / room, ROOT / "include/graft" / room)
    sources = [it for folder in folders for it in folder.rglob("*.[ch]*") if it.is_file()]
    assert sources
    for source in sources:
        text = source.read_text()
        assert rooms_included_by(text) <= {room, *ROOMS[room]}, source
        assert '#include "../' not in text, source


@pytest.mark.parametrize("room", LIBRARIES)
def test_a_library_links_only_what_it_may_use(room):
    needed = symbols(room, "undefined") - symbols(room, "defined")
    linked = {other for other in LIBRARIES if needed & symbols(other, "defined")}
    if any(name.startswith("_ZN4mlir") for name in needed):
        linked.add("MLIR")
    assert linked <= ROOMS[room]

    calls = re.findall(
        r"target_link_libraries\(([^)]*)\)", (ROOT / "lib" / room / "CMakeLists.txt").read_text()
    )
    declared = {name for call in calls for name in re.findall(r"\bGraft(\w+)", call)}
    assert declared & set(ROOMS) <= {room, *ROOMS[room]}
