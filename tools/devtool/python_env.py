"""The checkout's virtual environment."""

import hashlib
import importlib.util
import sys
import tempfile
from pathlib import Path

from devtool import packages
from devtool.shell import CACHE, ROOT, locked, output_of, run, say

VENV = ROOT / ".venv"
BIN = VENV / "bin"
PYTHON = BIN / "python"

_UV_VERSION = "0.13.15"
CONSTRAINTS = Path("tools/constraints.txt")


def require() -> None:
    """Installs Graft, editable, with its development dependencies, unless nothing has changed."""
    with locked(ROOT / "build" / "venv.lock"):
        _install_if_changed()


def _install_if_changed() -> None:
    stamp = VENV / "installed-by-tools-dev"
    # A checkout that has moved still has its old path in the environment's scripts.
    inputs = [
        bytes(ROOT),
        *((ROOT / name).read_bytes() for name in ("pyproject.toml", CONSTRAINTS)),
    ]
    digest = hashlib.sha256(b"\0".join(inputs)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == digest:
        return

    uv = require_uv()
    say(f"installing into .venv: Graft and the packages of {CONSTRAINTS} (PyTorch takes some GB)")
    if not PYTHON.exists():
        run(uv, "venv", "--quiet", "--clear", "--python", sys.executable, VENV)
    install = ("pip", "install", "--python", PYTHON, "--constraints", CONSTRAINTS)
    # uv leaves bytecode to the first import. Where Python may not write it, PyTorch would be
    # compiled again by every process.
    bytecode = ["--compile-bytecode"] if sys.dont_write_bytecode else []
    run(uv, *install, *bytecode, "--editable", ".[dev]")
    stamp.write_text(digest)


def require_beside(name: str, *requirements: str) -> Path:
    """A folder for `PYTHONPATH`, with packages that too few commands need to be in `.venv`."""
    require()
    folder = ROOT / "build" / name
    say(f"installing into {folder}: {', '.join(requirements)}")
    install = ("pip", "install", "--quiet", "--python", PYTHON, "--constraints", CONSTRAINTS)
    run(require_uv(), *install, "--target", folder, *requirements)
    return folder


def require_uv() -> Path:
    """uv keeps what it downloads, so later checkouts install in seconds."""
    folder = CACHE / f"uv-{_UV_VERSION}"
    uv = folder / "bin" / "uv"
    if uv.exists():
        return uv
    if importlib.util.find_spec("pip") is None:
        packages.require(["python3-pip"])
    say(f"installing with pip: uv {_UV_VERSION}, into {folder}")
    uv.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place whole, so that an interrupted download is not mistaken for the program.
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        output_of(sys.executable, "-m", "pip", "install", "--target", staging, f"uv=={_UV_VERSION}")
        Path(staging, "bin", "uv").replace(uv)
    return uv
