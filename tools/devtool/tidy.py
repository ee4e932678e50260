"""Runs clang-tidy in parallel, and remembers the translation units that were clean.

It takes the build's units, most of which join several files (cmake/Unity.cmake). Some checks look
only at a unit's main file, so the files' texts are put one after the other, and not included.
"""

import bisect
import functools
import hashlib
import itertools
import json
import re
import shlex
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from devtool.shell import CACHE, ROOT, attempt, output_of, parallel_jobs, say

_TIDY = "clang-tidy-22"
_CLANG = "clang++-22"
_SCAN = "clang-scan-deps-22"
# The build's compiler may be GCC.
_EXTRA_FLAG = "-Wno-unknown-warning-option"
_CONFIG = ROOT / ".clang-tidy"
_CLEAN_UNITS = CACHE / "clang-tidy"
_CMAKE_HEADER = "cmake_pch.hxx"
# Precompiling takes about as long as it saves in checking two units.
_UNITS_TO_REPAY_PRECOMPILING = 3
_UNITY_FOLDER = "Unity"
# A directive about a macro makes readability-duplicate-include forget the includes so far.
_BETWEEN_FILES = "#undef GRAFT_BETWEEN_FILES\n"


@dataclass(frozen=True)
class _Unit:
    # The file that the build compiles, and the checkout's files that it stands for.
    source: Path
    parts: tuple[Path, ...]
    # Without the compiler, the source and the output.
    flags: tuple[str, ...]
    folder: Path
    # The `#include` lines that the build precompiles for it.
    preamble: str


def check(files: Sequence[Path], build: Path) -> bool:
    """Checks the units of `build` that compile or include any of `files`."""
    wanted = set(files)
    entries = json.loads((build / "compile_commands.json").read_text())
    # Clang does not take nvcc's flags. The host harness compiles the same files as C++.
    units = [
        _parse(entry)
        for entry in entries
        if " -x cu " not in entry["command"] and _CMAKE_HEADER not in entry["file"]
    ]
    if wanted <= {part for unit in units for part in unit.parts}:
        units = [
            replace(unit, parts=parts)
            for unit in units
            if (parts := tuple(part for part in unit.parts if part in wanted))
        ]
    # The longest first, so that no core is left alone at the end.
    units.sort(key=lambda unit: -sum(part.stat().st_size for part in unit.parts))

    with ThreadPoolExecutor(parallel_jobs()) as pool, tempfile.TemporaryDirectory() as scratch:
        inputs = _find_inputs(units, Path(scratch))
        marks = {
            unit: _CLEAN_UNITS / _fingerprint(unit, paths, build)
            for unit, paths in inputs.items()
            if not wanted.isdisjoint(paths)
        }
        changed = [unit for unit, mark in marks.items() if not mark.exists()]
        say(f"clang-tidy: checking {len(changed)} of {len(marks)} units; the rest are known clean")
        headers = _precompile(changed, Path(scratch))
        results = list(pool.map(lambda u: _check_unit(u, marks[u], headers.get(u)), changed))

    unreached = wanted.difference(*inputs.values())
    for path in sorted(unreached):
        print(f"{path}: error: no target compiles or includes this file")
    return all(results) and not unreached


def _parse(entry: dict[str, str]) -> _Unit:
    _compiler, *arguments = shlex.split(entry["command"])
    for option in ("-o", "-c"):
        position = arguments.index(option)
        del arguments[position : position + 2]
    preamble = ""
    if header := next((word for word in arguments if word.endswith(_CMAKE_HEADER)), None):
        # Without its pragma, which would hide the findings in our own headers.
        preamble = "".join(re.findall(r"#include .*\n", Path(header).read_text()))
        position = arguments.index(header)
        del arguments[position - 1 : position + 1]
        arguments.remove("-fpch-preprocess")
    source, flags = Path(entry["file"]), (*arguments, _EXTRA_FLAG)
    return _Unit(source, _parts_of(source), flags, Path(entry["directory"]), preamble)


def _parts_of(source: Path) -> tuple[Path, ...]:
    if source.parent.parent.name != _UNITY_FOLDER:
        return (source,)
    return tuple(ROOT / name for name in re.findall(r'#include "(.*)"', source.read_text()))


def _precompile(units: Sequence[_Unit], scratch: Path) -> dict[_Unit, Path]:
    """Clang's form of the build's precompiled headers, which halves the time of a unit."""
    groups: dict[tuple[str, frozenset[str]], list[_Unit]] = defaultdict(list)
    for unit in units:
        groups[unit.preamble, frozenset(unit.flags) - {f"-I{ROOT}"}].append(unit)

    headers: dict[_Unit, Path] = {}
    for index, group in enumerate(groups.values()):
        first = group[0]
        if not first.preamble or len(group) < _UNITS_TO_REPAY_PRECOMPILING:
            continue
        source, header = scratch / f"{index}.hpp", scratch / f"{index}.pch"
        source.write_text(first.preamble)
        compiler = (_CLANG, *first.flags, "-fpch-instantiate-templates", "-xc++-header")
        # If it does not compile, the units' own checks say why.
        if attempt(*compiler, source, "-o", header, cwd=first.folder).returncode == 0:
            headers |= dict.fromkeys(group, header)
    return headers


def _find_inputs(units: Sequence[_Unit], scratch: Path) -> dict[_Unit, list[Path]]:
    """Every file that the preprocessor reads. Its output would lack comments and macro uses."""
    # The scanner finds the built-in headers from the path of the compiler.
    compiler = shutil.which(_CLANG)
    commands = [
        {
            "directory": str(unit.folder),
            "file": str(unit.source),
            "arguments": [compiler, *unit.flags, "-c", str(unit.source), "-o", str(index)],
        }
        for index, unit in enumerate(units)
    ]
    database = scratch / "commands.json"
    database.write_text(json.dumps(commands))
    rules = output_of(_SCAN, f"--compilation-database={database}", "-j", str(parallel_jobs()))
    inputs = {}
    for rule in rules.replace("\\\n", " ").splitlines():
        target, *names = re.findall(r"(?:\\.|[^\s\\])+", rule)
        unit = units[int(target.removesuffix(":"))]
        inputs[unit] = [_resolve(unit.folder, name.replace("\\ ", " ")) for name in names]
    return {unit: inputs[unit] for unit in units}


def _fingerprint(unit: _Unit, inputs: Sequence[Path], build: Path) -> str:
    """The same in every checkout that would get the same findings."""
    files = [*inputs, _CONFIG]
    digests = (f"{path} {_digest(path)}" for path in files)
    text = "\n".join([_version(), *unit.flags, *map(str, unit.parts), *digests])
    portable = text.replace(str(build), "BUILD").replace(str(ROOT), "ROOT")
    return hashlib.sha256(portable.encode()).hexdigest()


def _check_unit(unit: _Unit, mark: Path, header: Path | None) -> bool:
    flags = [*unit.flags, "-include-pch", str(header)] if header else [*unit.flags]
    if len(unit.parts) == 1:
        findings = _findings(unit.parts[0], flags, unit.folder)
    else:
        findings = _findings_together(unit.parts, flags, unit.folder)
    if findings is not None:
        print(findings, end="", flush=True)
        return False
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return True


def _findings(source: Path, flags: Sequence[str], folder: Path) -> str | None:
    options = ("--quiet", f"--config-file={_CONFIG}")
    result = attempt(_TIDY, *options, source, "--", *flags, cwd=folder)
    return None if result.returncode == 0 else result.stdout or result.stderr


def _findings_together(parts: Sequence[Path], flags: Sequence[str], folder: Path) -> str | None:
    """As from a file that holds all `parts`, but with their own names and line numbers."""
    texts = [f"{_movable_text(part).rstrip()}\n{_BETWEEN_FILES}" for part in parts]
    starts = list(itertools.accumulate((text.count("\n") for text in texts), initial=0))

    def own_place(match: re.Match[str]) -> str:
        line = int(match["line"])
        index = bisect.bisect_left(starts, line) - 1
        return f"{parts[index]}:{line - starts[index]}"

    with tempfile.TemporaryDirectory() as scratch:
        joined = Path(scratch, parts[0].name)
        joined.write_text("".join(texts))
        findings = _findings(joined, flags, folder)
    if findings is None:
        return None
    placed = re.sub(rf"{re.escape(str(joined))}:(?P<line>\d+)", own_place, findings)
    # The numbers beside quoted lines are those of the joined file.
    return re.sub(r"^ *\d* \|", "    |", placed, flags=re.MULTILINE)


def _movable_text(source: Path) -> str:
    """With whole paths for the headers that it finds by its own place."""

    def include(match: re.Match[str]) -> str:
        header = source.parent / match[1]
        return f'#include "{header}"' if header.is_file() else match[0]

    return re.sub(r'^#include "(.*?)"', include, source.read_text(), flags=re.MULTILINE)


@functools.cache
def _resolve(folder: Path, name: str) -> Path:
    return (folder / name).resolve()


@functools.cache
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def _version() -> str:
    # Later lines name the host's processor.
    return next(line for line in output_of(_TIDY, "--version").splitlines() if "version" in line)
