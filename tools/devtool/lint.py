"""Format, lint, type and import checks."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from devtool import cmake, generate, packages, python_env, tidy
from devtool.shell import ROOT, DevError, locked, output_of, say, succeeds

_LAUNCHER = ROOT / "tools" / "dev"
_RUNTIME_FOLDERS = {
    "Fuzz",
    "Runtime",
    "benchmarks",
    "drive-runtime",
    "graft-checkpoint",
    "graft-convert",
    "graft-run",
    "graft-selftest",
    "wheel",
}
_FEWEST_UNITS = ("GRAFT_UNITY", "GRAFT_UNITY_BY_LIBRARY", "GRAFT_UNITY_OF_INNER_LOOPS")
_CUDA_FOLDERS = {"CUDA", "Emulation"}


def lint(paths: Sequence[Path]) -> bool:
    """Checks the files in `paths`, or else the whole checkout. One failure hides no other."""
    files = _source_files(paths)
    cpp = [path for path in files if path.suffix in (".cpp", ".cu", ".h")]
    python = [path for path in files if path.suffix == ".py" or path == _LAUNCHER]
    if not cpp and not python:
        raise DevError("none of these files is C++ or Python")

    results = (_check_python(python) if python else {}) | (_check_cpp(cpp) if cpp else {})
    failed = [tool for tool, passed in results.items() if not passed]
    say(f"lint failed: {', '.join(failed)}" if failed else f"lint passed: {', '.join(results)}")
    return not failed


def _source_files(paths: Sequence[Path]) -> list[Path]:
    """What git tracks or would add."""
    for path in paths:
        if not path.exists():
            raise DevError(f"{path} does not exist")
    places = [path.resolve() for path in paths]
    names = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *places)
    return sorted({ROOT / name for name in names.split("\0") if (ROOT / name).is_file()})


def _check_python(files: Sequence[Path]) -> dict[str, bool]:
    python_env.require()
    ruff, mypy = python_env.BIN / "ruff", python_env.BIN / "mypy"
    results = {
        "ruff check": succeeds(ruff, "check", "--quiet", *files),
        "ruff format": succeeds(ruff, "format", "--check", "--quiet", *files),
    }
    # Types cross files, so mypy takes all the source. Tests are not annotated.
    if any(not path.is_relative_to(ROOT / "test") for path in files):
        settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mypy"]
        results["mypy"] = succeeds(mypy, "--no-error-summary", *settings["files"], _LAUNCHER)
    # The contracts are in pyproject.toml.
    if any(path.is_relative_to(ROOT / "python") for path in files):
        results["imports"] = succeeds(python_env.BIN / "lint-imports", "--no-cache", "--no-logo")
    return results


def _check_cpp(files: Sequence[Path]) -> dict[str, bool]:
    needs_mlir = not all(_is_runtime(path) for path in files)
    packages.require(packages.RUNTIME + packages.LINT + (packages.COMPILER if needs_mlir else ()))
    compilable = [path for path in files if cmake.has_cuda_toolkit() or not _needs_cuda(path)]
    if len(compilable) < len(files):
        say("without nvcc on PATH, clang-tidy leaves out the CUDA back end")
    generated = {"generated sources": generate.are_current()} if needs_mlir else {}
    return generated | {
        "clang-format": succeeds("clang-format-22", "--dry-run", "--Werror", *files),
        "clang-tidy": tidy.check(compilable, _prepare_build(needs_mlir=needs_mlir)),
    }


def _is_runtime(path: Path) -> bool:
    return not _RUNTIME_FOLDERS.isdisjoint(path.relative_to(ROOT).parts)


def _needs_cuda(path: Path) -> bool:
    return not _CUDA_FOLDERS.isdisjoint(path.relative_to(ROOT).parts)


def _prepare_build(*, needs_mlir: bool) -> Path:
    """Compile commands and generated headers, in a folder that no running build is using."""
    preset = cmake.PRESET if needs_mlir else "runtime"
    folder = ROOT / "build" / f"lint-{preset}"
    with locked(folder / "lock"):
        cmake.configure(preset, folder, *(f"-D{option}=ON" for option in _FEWEST_UNITS))
        if needs_mlir:
            output_of("cmake", "--build", folder, "--target", "graft-all-generated")
    return folder
