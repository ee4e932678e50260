"""System packages, under their Debian names."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from devtool.shell import ROOT, DevError, attempt, locked, run, say

RUNTIME = (
    "ccache",
    "cmake",
    "g++",
    "libdnnl-dev",
    "libgmock-dev",
    "libgtest-dev",
    "libopenmpi-dev",
    "libxxhash-dev",
    "ninja-build",
    "nlohmann-json3-dev",
    "openmpi-bin",
)
COMPILER = ("libmlir-22-dev", "libzstd-dev", "llvm-22-dev", "llvm-22-tools", "mlir-22-tools")
LINT = ("clang-22", "clang-format-22", "clang-tidy-22", "libomp-22-dev")
# llvm-22 has the symbolizer.
SANITIZERS = ("clang-22", "libclang-rt-22-dev", "libomp-22-dev", "llvm-22")


def require(packages: Sequence[str]) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        say(f"without apt, install your system's equivalents of: {' '.join(packages)}")
        return
    with locked(ROOT / "build" / "packages.lock"):
        if missing := _missing(packages):
            _install(missing)


def _missing(packages: Sequence[str]) -> list[str]:
    # It fails for a package that it has never heard of, but still lists the others.
    query = attempt("dpkg-query", "--show", "--showformat=${Package} ${Status}\n", *packages)
    lines = query.stdout.splitlines()
    installed = {line.split()[0] for line in lines if line.endswith(" ok installed")}
    return [package for package in packages if package not in installed]


def _install(packages: Sequence[str]) -> None:
    names = " ".join(packages)
    is_root = os.geteuid() == 0
    if not is_root and not shutil.which("sudo"):
        raise DevError(f"there is no sudo here; as root, run: apt-get install {names}")

    say(f"installing with apt-get: {names}")
    apt_get = [] if is_root else ["sudo"]
    apt_get += ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    apt_get += ["-o", "DPkg::Lock::Timeout=300"]
    _update(apt_get)
    install = ["install", "--yes", "--no-install-recommends", *packages]
    with tempfile.TemporaryDirectory() as folder:
        plan = attempt(*apt_get, *install, "--simulate")
        if plan.returncode != 0 and _add_security_suite(Path(folder)):
            apt_get += ["-o", f"Dir::Etc::SourceParts={folder}"]
            _update(apt_get)
            plan = attempt(*apt_get, *install, "--simulate")
        # Debian's libomp packages of different versions exclude each other.
        lines = plan.stdout.splitlines()
        if removed := [line.split()[1] for line in lines if line.startswith("Remv ")]:
            say(f"apt-get will remove what conflicts with them: {' '.join(removed)}")
        try:
            run(*apt_get, *install)
        except DevError:
            raise DevError(f"cannot install {names}; check that apt's sources offer them") from None


def _update(apt_get: Sequence[str]) -> None:
    # An old index names files that are gone. One broken source need not stop the installation.
    if (update := attempt(*apt_get, "update")).returncode != 0:
        say(f"going on, though `apt-get update` failed:\n{update.stderr.rstrip()}")


def _add_security_suite(folder: Path) -> bool:
    """Fills `folder` with apt's sources and Debian's security suite, if they lack only that.

    Debian 12 has LLVM 22 there, and a system from debootstrap does not list it.
    """
    listing = attempt("apt-get", "indextargets", "--format", "$(LABEL) $(CODENAME) $(REPO_URI)")
    sources = [line.split() for line in listing.stdout.splitlines()]
    debian = [source for source in sources if source[:1] == ["Debian"] and len(source) == 3]
    if not debian or any(source[:1] == ["Debian-Security"] for source in sources):
        return False
    _, codename, mirror = debian[0]
    entry = f"deb {mirror.rstrip('/')}-security {codename.split('-')[0]}-security main"
    say(f"for this installation only, apt also uses: {entry}")
    for path in Path("/etc/apt/sources.list.d").glob("*"):
        (folder / path.name).symlink_to(path)
    (folder / "graft-security.list").write_text(f"{entry}\n")
    return True
