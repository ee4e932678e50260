"""Configures and builds the C++."""

import os
import shutil
from pathlib import Path

from devtool.shell import ROOT, output_of, parallel_jobs, run

PRESET = "release"
BUILD = ROOT / "build" / PRESET
_SWITCHES_OF_ENVIRONMENT = ("GRAFT_WERROR", "GRAFT_UNITY_BY_LIBRARY")


def has_cuda_toolkit() -> bool:
    """The CUDA back end and its host harness are built only where there is one."""
    return shutil.which(os.environ.get("CUDACXX") or "nvcc") is not None


def build(*targets: str) -> None:
    """Builds `targets`, or else everything."""
    options = [f"-D{name}={os.environ.get(name) or 'OFF'}" for name in _SWITCHES_OF_ENVIRONMENT]
    options.append("-DGRAFT_USE_CCACHE=ON")
    # CMake itself reads the variable only in a new folder.
    if architectures := os.environ.get("CUDAARCHS"):
        options.append(f"-DCMAKE_CUDA_ARCHITECTURES={architectures}")
    else:
        options.append("-UCMAKE_CUDA_ARCHITECTURES")
    configure(PRESET, BUILD, *options)
    run("cmake", "--build", BUILD, f"-j{parallel_jobs()}", "--target", *(targets or ["all"]))


def configure(preset: str, folder: Path, *options: str) -> None:
    output_of("cmake", "--preset", preset, "-B", folder, *options)
