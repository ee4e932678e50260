"""The commands of `tools/dev`."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from devtool import cmake, cuda, fuzz, generate, packages, python_env, sanitize
from devtool.install_check import check_installations
from devtool.lint import lint
from devtool.shell import ROOT, DevError, parallel_jobs, run, say, succeeds

_TOOLS = ("graft-opt", "graft-translate", "graft-run", "graft-checkpoint", "graft-convert")
_SELFTEST = "graft-selftest"
_LSP_SERVER = "graft-lsp-server"
_SCRIPTS = {
    "demo": "examples/demo.py",
    "bench": "benchmarks/train_step.py",
    "soak": "benchmarks/randomized_soak.py",
    "sweep": "test/EndToEnd/sweep.py",
}
_NAMED_BENCHMARKS = {
    "against": "benchmarks/against_checkout.py",
    "answers-end": "benchmarks/answers_end.py",
    "budgets": "benchmarks/budgets.py",
    "checkpoint": "benchmarks/checkpoint_speed.py",
    "compile-time": "benchmarks/compile_time.py",
    "fused-loss": "benchmarks/fused_loss.py",
    "iree": "benchmarks/iree_route.py",
    "large-data": "benchmarks/large_data.py",
    "large-plans": "benchmarks/large_plans.py",
    "long-rows": "benchmarks/long_rows.py",
    "many-threads": "benchmarks/many_threads.py",
    "mesh-adapter": "benchmarks/mesh_adapter.py",
    "mesh-memory": "benchmarks/mesh_memory.py",
    "merge-gain": "benchmarks/merge_gain.py",
    "mesh-speed": "benchmarks/mesh_speed.py",
    "quantization": "benchmarks/quantization.py",
    "plan-accuracy": "benchmarks/plan_accuracy.py",
    "qlora-quality": "benchmarks/qlora_quality.py",
    "rope-share": "benchmarks/rope_share.py",
    "shared-machine": "benchmarks/shared_machine.py",
    "start-up": "benchmarks/start_up.py",
    "timeline": "benchmarks/timeline.py",
    "two-hosts": "benchmarks/two_hosts.py",
    "whole-mixture": "benchmarks/whole_mixture.py",
}
# What a script needs besides the tools.
_TARGETS_OF_SCRIPT = {
    "benchmarks/many_threads.py": ("graft-task-timer",),
    "benchmarks/quantization.py": ("graft-dequantize-speed",),
    "benchmarks/timeline.py": ("graft-timeline",),
    _SCRIPTS["soak"]: (cuda.EMULATED_TARGET,) if cmake.has_cuda_toolkit() else (),
}
_FRONT_ENDS = ("torch-mlir==20261001", "jax==0.10.2", "iree-base-compiler==3.14.0")
# Each holds PyTorch twice, in itself and in the process that it forks workers from.
_MOST_PYTEST_SESSIONS = 8
_INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    try:
        # Before parsing, so that the script gets all of its options, `--help` too.
        match arguments:
            case ["bench", name, *rest] if name in _NAMED_BENCHMARKS:
                _run_script(_NAMED_BENCHMARKS[name], rest)
            case ["soak", "kills", *rest]:
                _run_script("benchmarks/kill_soak.py", rest)
            case [name, *rest] if name in _SCRIPTS:
                _run_script(_SCRIPTS[name], rest)
            case ["emulate", program, *rest] if not program.startswith("-"):
                _emulate([program, *rest])
            case ["gpu-check", "prepare", *rest]:
                _set_up(*_TOOLS)
                cuda.gpu_check(python_env.PYTHON, ["prepare", *rest])
            case ["gpu-check", *rest]:
                # The GPU machine has its own PyTorch, and no network to install anything from.
                cuda.gpu_check(Path(sys.executable), rest)
        return 0 if _run_command(_make_parser().parse_args(arguments)) else 1
    except (DevError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/dev", description="Each command first installs and builds what it is missing."
    )
    add = parser.add_subparsers(dest="command", required=True, metavar="COMMAND").add_parser
    add("setup", help="install and build everything; the commands land in .venv/bin")
    add("test", help="run all tests")
    add("lint", help="check format, lint and types").add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="files or folders (default: all)"
    )
    add("sanitize", help="run the runtime's tests under sanitizers").add_argument(
        "--build-only", action="store_true", help="do not run them"
    )
    fuzzing = add("fuzz", help="give Graft's readers mutated files")
    fuzzing.add_argument("name", nargs="?", choices=fuzz.NAMES, help="(default: each in turn)")
    fuzzing.add_argument("--seconds", type=int, default=60, help="for each (default: 60)")
    add("demo", help=f"fine-tune a small model; arguments go to {_SCRIPTS['demo']}")
    add("bench", help=f"time a step beside PEFT, or run one of: {', '.join(_NAMED_BENCHMARKS)}")
    add("emulate", help="run a command with the host harness in the place of a GPU").add_argument(
        "program", nargs="+", metavar="COMMAND", help="such as: graft selftest --device cuda"
    )
    add("gpu-check", help="check and time the CUDA runtime on another machine: prepare, then run")
    add(
        "soak",
        help="hold randomized runs and graphs to PyTorch; `soak kills` kills and resumes runs",
    )
    add("sweep", help="try each of Transformers' model types, and write the manual's table")
    add("install-check", help="install from a wheel and from git in new environments, and train")
    add("export-models", help="export the tests' models again, with torch-mlir and JAX")
    add("generate", help="rewrite the checked-in sources that follow from the .td files")
    add(
        "reference",
        help="regenerate docs/reference from the definitions of ops, passes and options",
    )
    return parser


def _run_command(options: argparse.Namespace) -> bool:
    match options.command:
        case "test":
            return _test()
        case "lint":
            return lint(options.paths)
        case "sanitize" if options.build_only:
            sanitize.build_tests()
        case "sanitize":
            return sanitize.check_memory()
        case "fuzz":
            return _fuzz([options.name] if options.name else fuzz.NAMES, options.seconds)
        case "emulate":
            _emulate(options.program)
        case "install-check":
            check_installations()
        case "export-models":
            _export_models()
        case "generate":
            packages.require(packages.COMPILER)
            generate.write()
        case "reference":
            _build("graft-reference")
            python_env.require()
            run(python_env.PYTHON, ROOT / "tools" / "options_reference.py")
        case "setup":
            _set_up()
            say("ready; `source .venv/bin/activate` puts graft and its tools on PATH")
    return True


def _build(*targets: str) -> None:
    packages.require(packages.RUNTIME + packages.COMPILER)
    cmake.build(*targets)


def _set_up(*targets: str) -> None:
    _build(*targets)
    python_env.require()
    for tool in (*_TOOLS, _SELFTEST, _LSP_SERVER):
        link = python_env.BIN / tool
        target = Path(os.path.relpath(cmake.BUILD / "bin" / tool, link.parent.resolve()))
        if not link.is_symlink() or link.readlink() != target:
            link.unlink(missing_ok=True)
            link.symlink_to(target)


def _test() -> bool:
    _set_up()
    # Where Python may not write bytecode, every command of the tests would compile the package.
    run(python_env.PYTHON, "-m", "compileall", "-q", "python")
    ctest = ("ctest", "--preset", cmake.PRESET, "--no-tests=error", f"-j{parallel_jobs()}")
    sessions = min(parallel_jobs(), _MOST_PYTEST_SESSIONS)
    pytest = (python_env.PYTHON, "-m", "pytest", f"--numprocesses={sessions}")
    results = {"ctest": succeeds(*ctest), "pytest": succeeds(*pytest)}
    if failed := [runner for runner, passed in results.items() if not passed]:
        say(f"tests failed: {', '.join(failed)}")
    return not failed


def _fuzz(names: Sequence[str], seconds: int) -> bool:
    # To libFuzzer, 0 means for ever.
    if seconds < 1:
        raise DevError("--seconds must be at least 1")
    if any(name in fuzz.COMPILED_NAMES for name in names):
        _set_up("graft-opt", "graft-translate")
    return fuzz.fuzz(names, seconds)


def _export_models() -> None:
    os.environ["PYTHONPATH"] = str(python_env.require_beside("front-ends", *_FRONT_ENDS))
    run(python_env.PYTHON, "test/EndToEnd/export_imported.py")


def _emulate(command: Sequence[str]) -> NoReturn:
    if not cmake.has_cuda_toolkit():
        raise DevError("the host harness needs the CUDA toolkit's headers, but nvcc is not on PATH")
    _set_up(*_TOOLS, _SELFTEST, cuda.EMULATED_TARGET)
    cuda.emulate(command)


def _run_script(script: str, arguments: Sequence[str]) -> NoReturn:
    _set_up(*_TOOLS, *_TARGETS_OF_SCRIPT.get(script, ()))
    python = str(python_env.PYTHON)
    os.execv(python, [python, str(ROOT / script), *arguments])
