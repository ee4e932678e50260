"""Builds the CUDA runtime alone, for this machine's GPU."""

import os
import shutil
import sys
from pathlib import Path

import torch
from devtool.shell import ROOT, parallel_jobs

from gpu_check.commands import output_of
from gpu_check.step import CheckError, Result

BUILD = ROOT / "build" / "gpu-check"
_TREE = BUILD / "runtime"
TOOLS = _TREE / "bin"

_LEFT_OUT = ("GRAFT_BUILD_COMPILER", "GRAFT_BUILD_TESTS", "GRAFT_WITH_CPU", "GRAFT_WITH_MPI")
_TARGETS = ("graft-run", "graft-selftest", "graft-cuda")
# All that CMake reads of the checkout.
_SOURCES = (
    "CMakeLists.txt",
    "cmake",
    "examples",
    "include",
    "lib",
    "python/graft/version.py",
    "tools",
)


def build_runtime(third_party: Path) -> Result:
    if shutil.which("cmake") is None:
        raise CheckError("cmake is not on PATH")
    # A checkout that is copied to the machine anew may have new timestamps throughout. In these
    # copies only what has changed is touched, so that a second build is short.
    sources, libraries = BUILD / "sources", BUILD / "third-party"
    for name in _SOURCES:
        _update_copy(ROOT / name, sources / name)
    _update_copy(third_party, libraries)

    packages = sources / "tools" / "gpu_check" / "cmake"
    architecture = os.environ.get("CUDAARCHS") or _own_architecture()
    settings = dict.fromkeys(_LEFT_OUT, "OFF") | {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_ARCHITECTURES": architecture,
        "GRAFT_CUDA_WHEELS": ";".join(map(str, _cuda_wheels())),
        "GRAFT_INSTALL": "OFF",
        "GRAFT_THIRD_PARTY": libraries,
        "GRAFT_WITH_CUDA": "ON",
        "GRAFT_XXHASH_INCLUDE_DIR": libraries / "include",
        "GTest_DIR": packages,
        "nlohmann_json_DIR": packages,
    }
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    output_of("cmake", "-S", sources, "-B", _TREE, "-G", generator, *definitions)
    output_of("cmake", "--build", _TREE, f"-j{parallel_jobs()}", "--target", *_TARGETS)
    return Result(f"for architecture {architecture}")


def _own_architecture() -> str:
    if not torch.cuda.is_available():
        raise CheckError("PyTorch finds no GPU, and CUDAARCHS names no architecture")
    return "{}{}".format(*torch.cuda.get_device_capability())


def _cuda_wheels() -> list[Path]:
    """PyTorch brings cuBLASLt, NCCL and NVTX, with their headers."""
    return [folder for entry in sys.path if (folder := Path(entry, "nvidia").resolve()).is_dir()]


def _update_copy(source: Path, target: Path) -> None:
    if source.is_dir():
        for child in source.iterdir():
            _update_copy(child, target / child.name)
    elif not target.exists() or target.read_bytes() != source.read_bytes():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
