"""Installs Graft as docs/guide/installing.md says, outside the checkout, and trains a model."""

import json
import math
import os
import re
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from devtool import packages, python_env
from devtool.shell import ROOT, Argument, DevError, attempt, output_of, parallel_jobs, say

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ROWS = [{"prompt": f"{n} + {n} =", "completion": f" {2 * n}"} for n in range(4)]
# Every Linux has these.
_SYSTEM_LIBRARY = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so")
_LOSS_TOLERANCE = 1e-4
# What the tools hold, besides the libraries that lie beside them.
_BUILT_IN = ("llvm", "mlir", "googletest", "nlohmann-json", "xxhash")
_EXTRAS = ("datasets", "tensorboard")
# DeepSeek's Llama distills name this class for a tokenizer of bytes, as the model here has. Older
# Transformers then built one that drops whitespace.
_TOKENIZE_AS_A_DISTILL = """
import json, shutil, sys
from pathlib import Path
import graft
from graft.model import find_model

shutil.copytree(find_model(sys.argv[1], weights=False), "distill")
config = Path("distill/tokenizer_config.json")
content = json.loads(config.read_text()) | {"tokenizer_class": "LlamaTokenizerFast"}
config.write_text(json.dumps(content))
rows = graft.tokenize(model="distill", data="text.jsonl")
print(rows.decode(next(iter(rows)).input_ids))
"""
_WRITE_TABLES = """
import datasets
rows = datasets.Dataset.from_json("rows.jsonl")
rows.to_parquet("rows.parquet")
rows.save_to_disk("saved")
"""


def check_installations() -> None:
    packages.require(packages.RUNTIME + packages.COMPILER)
    uv = python_env.require_uv()
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = str(parallel_jobs())
    # The checkout's own compiler, so that ccache has most of the objects.
    os.environ.setdefault("CXX", "c++")
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)

    with tempfile.TemporaryDirectory(prefix="graft-") as name:
        kinds = ("wheel", "lowest", "git")
        first, lowest, second = (_new_environment(uv, Path(name, kind)) for kind in kinds)
        _check_a_missing_package_is_named(first)

        say("building the wheel")
        output_of(first / "bin/pip", "wheel", "--no-deps", "-w", first / "dist", ROOT)
        (wheel,) = first.glob("dist/*.whl")
        print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.0f} MB")
        _check_licenses(wheel)
        _install(uv, first, wheel)
        _check_tools_are_self_contained(first)
        _check_training(first)

        say("installing the wheel with the lowest versions that pyproject.toml allows")
        pins = _lowest_versions()
        output_of(uv, "pip", "install", "--python", lowest / "bin/python", wheel, *pins)
        print(f"lowest: {' '.join(pins)}")
        _check_training(lowest)
        _check_libraries(lowest)

        say("installing the last commit from its git URL")
        output_of(second / "bin/pip", "install", "--no-deps", f"git+{ROOT.as_uri()}@{_commit()}")
        _install(uv, second, "--requirements", ROOT / "pyproject.toml")
        _check_tools_are_self_contained(second)
        _check_training(second)


def _commit() -> str:
    return output_of("git", "rev-parse", "HEAD").strip()


def _new_environment(uv: Path, folder: Path) -> Path:
    output_of(uv, "venv", "--seed", "--python", sys.executable, folder)
    return folder


def _install(uv: Path, environment: Path, *requirement: Argument) -> None:
    """With the declared dependencies only, which uv has kept from the checkout's environment."""
    python = ("--python", environment / "bin/python")
    output_of(uv, "pip", "install", *python, "--constraints", python_env.CONSTRAINTS, *requirement)


def _lowest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (it for name in _EXTRAS for it in project["optional-dependencies"][name])
    requirements = [*project["dependencies"], *extras]
    if unbounded := [it for it in requirements if ">=" not in it]:
        raise DevError(f"pyproject.toml gives no lower bound for {', '.join(unbounded)}")
    return [it.partition(",")[0].replace(">=", "==") for it in requirements]


def _check_licenses(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        files = [Path(it.filename) for it in archive.infolist() if it.file_size > 0]
    libraries = {file.name for file in files if file.parent.parts[-2:] == ("lib", "graft")}
    bundled = {"cuda-runtime" if it.startswith("libgraft-cuda") else it for it in libraries}
    licensed = {file.parent.name for file in files if file.parent.parent.name == "licenses"}
    if missing := (bundled | set(_BUILT_IN)) - licensed:
        raise DevError(f"the wheel lacks the licence texts of {', '.join(sorted(missing))}")
    print(f"the wheel has the licence texts of {', '.join(sorted(licensed))}")


def _check_libraries(environment: Path) -> None:
    """Uses each dependency that plain training does not, and downloads with no terminal."""
    graft, text = environment / "bin/graft", "The tide  is\nhigh."
    output_of(environment / "bin/python", "-c", _WRITE_TABLES, cwd=environment)
    run = f"model: {_MODEL}\nmax_steps: 1\nreport_to: tensorboard\noutput_dir: tables\n"
    (environment / "run.yaml").write_text(run)
    tables = ("--data", "rows.parquet", "--eval-data", "saved")
    output_of(graft, "train", "run.yaml", *tables, cwd=environment)

    (environment / "text.jsonl").write_text(json.dumps({"text": text}) + "\n")
    python = ("env", f"HF_HUB_CACHE={environment / 'hub'}", environment / "bin/python")
    decoded = output_of(*python, "-c", _TOKENIZE_AS_A_DISTILL, _MODEL, cwd=environment)
    if text not in decoded:
        raise DevError(f"the tokenizer turned {text!r} into {decoded!r}")
    print(f"{environment.name}: tables, TensorBoard and a download work, and whitespace is kept")


def _check_a_missing_package_is_named(environment: Path) -> None:
    settings = (f"build-dir={environment}/build", "cmake.define.CMAKE_DISABLE_FIND_PACKAGE_MLIR=ON")
    options = ("--no-deps", "-w", f"{environment}/unused", *(f"-C{s}" for s in settings))
    result = attempt(environment / "bin/pip", "wheel", *options, ROOT)
    printed = result.stdout + result.stderr
    if result.returncode == 0 or "apt-get install libmlir-22-dev" not in printed:
        raise DevError(f"a build without MLIR did not name its package:\n{printed}")
    print("a build without MLIR names its packages")


def _check_tools_are_self_contained(environment: Path) -> None:
    # Those that a mesh hands over to need Open MPI, and all that it needs.
    tools = [path for path in environment.glob("bin/graft-*") if not path.name.endswith("-mpi")]
    for tool in tools:
        for library, place in re.findall(r"(\S+) => (.+)", output_of("ldd", tool)):
            if not (_SYSTEM_LIBRARY.match(library) or place.startswith(str(environment))):
                raise DevError(f"{tool} needs {library} from outside the wheel: {place}")
    names = ", ".join(sorted(tool.name for tool in tools))
    print(f"{environment.name}: only the C and C++ libraries come from the system, for {names}")


def _check_training(environment: Path) -> None:
    data = environment / "rows.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in _ROWS))
    os.environ["GRAFT_CACHE_DIR"] = str(environment / "cache")
    options = ("--model", _MODEL, "--data", data, "--max-steps", "2", "--dtype", "float32")

    def train(ranks: int) -> list[float]:
        output = environment / f"run-{ranks}"
        command = ("train", *options, "--dp", str(ranks), "--output-dir", output)
        output_of(environment / "bin/graft", *command, cwd=environment)
        if not (output / "adapter_model.safetensors").exists():
            raise DevError(f"the run left no adapter in {output}")
        lines = (output / "metrics.jsonl").read_text().splitlines()
        losses = [json.loads(line)["loss"] for line in lines]
        print(f"{environment.name}: --dp {ranks} has the losses {losses}")
        return losses

    alone, shared = train(1), train(2)
    pairs = zip(alone, shared, strict=True)
    if alone[1] >= alone[0] or not all(math.isclose(*p, rel_tol=_LOSS_TOLERANCE) for p in pairs):
        raise DevError("the loss did not fall, or two ranks gave another")

    folders = ("--adapter", environment / "run-1", "--output-dir", environment / "merged")
    output_of(environment / "bin/graft", "merge", "--model", _MODEL, *folders, cwd=environment)
    print(f"{environment.name}: the adapter merges")
