"""Fixtures for the package's tests and the end-to-end tests alike."""

import gc
import json
import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from forked_workers import ForkedWorkers
from graft.cli import main
from graft.support import processes, worker
from graft.support.processes import find_tool

# Threads that spin for long make tiny steps many times slower on a busy machine. This must be set
# before PyTorch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
# The tests mean the CPU by `--device auto`, also on a machine with a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# Each rank would spend longer on looking for network cards and GPUs than on a tiny run.
os.environ.setdefault("HWLOC_COMPONENTS", "-opencl,-gl,-pci,-linuxio,-x86")
os.environ.setdefault("HWLOC_PLUGINS_PATH", os.devnull)

IS_PARALLEL = "PYTEST_XDIST_WORKER" in os.environ


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json_lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def is_refusal(self, *causes):
        """Whether this is exit 2 with one message that mentions all of `causes`."""
        assert self.status == 2, self.err
        assert self.err.count("graft: error: ") == 1
        assert "Traceback" not in self.err
        message = self.err.partition("graft: error: ")[2]
        for cause in causes:
            assert str(cause) in message
        return True


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run every mesh combination")
    parser.addoption("--randomized-runs", default="0:12", metavar="FIRST:END", help="their seeds")
    parser.addoption(
        "--randomized-graphs", default="0:100", metavar="FIRST:END", help="their seeds"
    )
    parser.addoption("--randomized-orders", default="0:25", metavar="FIRST:END", help="their seeds")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' millions of objects stay, so the garbage collector need never visit them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    # Or Triton reports its objects as leaks.
    gc.unfreeze()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        config.hook.pytest_deselected(
            items=[i for i in items if i.get_closest_marker("exhaustive")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    """Parallel sessions share their exports."""
    cache, root = tmp_path_factory.mktemp("cache"), tmp_path_factory.getbasetemp()
    exports = (root.parent if IS_PARALLEL else root) / "exports"
    exports.mkdir(exist_ok=True)
    (cache / "exports").symlink_to(exports)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAFT_CACHE_DIR", str(cache))
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_mpi_folder():
    """mpirun fails if another removes their common folder just as it starts."""
    # Not under pytest's folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMPI_MCA_orte_tmpdir_base", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def _forked_workers():
    with closing(ForkedWorkers()) as workers, pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "child_process", workers.child_process)
        yield


@pytest.fixture(scope="session", autouse=True)
def _quick_children():
    """To have a child die with its parent, Python must copy the parent's page tables.

    With PyTorch imported that takes longer than most tools run. The tests of what a killed command
    leaves behind start it as a process of its own.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "_die_with_parent", lambda ending: None)
        yield


@pytest.fixture
def fresh_workers(monkeypatch):
    """For tests of how workers start and end."""
    monkeypatch.setattr(worker, "child_process", processes.child_process)


@pytest.fixture(scope="session")
def cuda_toolkit():
    """Skips the test only without the toolkit: with it, a missing plugin is a failure."""
    if shutil.which(os.environ.get("CUDACXX") or "nvcc") is None:
        pytest.skip("the CUDA toolkit is not installed")


@pytest.fixture
def emulated_gpus(monkeypatch, cuda_toolkit):
    plugin = Path(find_tool("graft-run")).resolve().with_name("libgraft-cuda-emulated.so")
    monkeypatch.setenv("GRAFT_CUDA_PLUGIN", str(plugin))


@pytest.fixture
def graft(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(*records, name="rows.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write
