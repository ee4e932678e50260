"""Tries a tiny model of each causal language model type in Transformers against PyTorch.

Results are kept, so naming some types tries only those again. Once every type has a result, the
tables in docs/reference/models.md are rewritten. It fails if a type is silently wrong, crashes,
hangs, or is refused without its module and the cause.
"""

import argparse
import gc
import json
import os
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from io import StringIO
from pathlib import Path

import sweep_page
import torch
import transformers
from graft.support import processes
from sweep_trial import CRASHED, FAULTS, HUNG, Outcome, try_type
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

TYPES = sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
_RESULTS = Path(__file__).parents[2] / "build" / "sweep.json"
_POLL_SECONDS = 0.02


def in_a_child(function, seconds):
    """The outcome of `function(folder)` in a fork, which may crash or hang."""
    with tempfile.TemporaryDirectory(prefix="graft-sweep-") as name:
        folder = Path(name)
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            _serve(function, folder)
        status = _wait(child, seconds)
        if status is None:
            return Outcome(HUNG, f"no result in {seconds} s")
        if status != 0:
            lines = (folder / "log").read_text(errors="replace").strip().splitlines()
            return Outcome(CRASHED, f"exit status {status}: {' '.join(lines[-4:])}")
        return Outcome(**json.loads((folder / "outcome.json").read_text()))


def _serve(function, folder):
    try:
        os.setpgid(0, 0)
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.environ["GRAFT_CACHE_DIR"] = str(folder / "cache")
        # Its group is killed as a whole, and the hook would copy this process for each tool.
        processes._die_with_parent = lambda _ending: None
        (folder / "outcome.json").write_text(json.dumps(asdict(function(folder))))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def _wait(child, seconds):
    """Its exit status, or None if it had to be killed."""
    deadline, ended = time.monotonic() + seconds, 0
    try:
        while not ended and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            ended, status = os.waitpid(child, os.WNOHANG)
    finally:
        if not ended:
            os.killpg(child, signal.SIGKILL)
            os.waitpid(child, 0)
    return os.waitstatus_to_exitcode(status) if ended else None


def _warm_up():
    """One trial in this process loads all that the forks would each load again."""
    torch.set_num_threads(1)
    # If autograd first ran after an export, it would start threads, and then fail in every fork.
    torch.ones((), requires_grad=True).backward()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory(prefix="graft-sweep-") as name, redirect_stdout(StringIO()):
        os.environ["GRAFT_CACHE_DIR"] = name
        try_type("llama", Path(name))
    gc.freeze()


def _load_results(path):
    """By type. Those of another version of Transformers are of no use."""
    kept = json.loads(path.read_text()) if path.exists() else {}
    types = kept.get("outcomes", {}) if kept.get("transformers") == transformers.__version__ else {}
    return {name: Outcome(**it) for name, it in types.items()}


def _save_results(path, results):
    content = {"transformers": transformers.__version__, "outcomes": results}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1, default=asdict))


def _parse(arguments):
    parser = argparse.ArgumentParser(prog="tools/dev sweep", description=__doc__)
    parser.add_argument("types", nargs="*", metavar="TYPE", help="(default: all)")
    parser.add_argument("--new", action="store_true", help="skip types that have a result")
    parser.add_argument("--seconds", type=int, default=120, help="for each (default: 120)")
    parser.add_argument("--results", type=Path, default=_RESULTS, help="(default: %(default)s)")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.types) - set(TYPES)):
        parser.error(f"Transformers has no causal language model of the type {unknown[0]}")
    return options


def main(arguments):
    options = _parse(arguments)
    results = _load_results(options.results)
    _warm_up()

    for name in options.types or TYPES:
        if not (options.new and name in results):
            results[name] = outcome = in_a_child(partial(try_type, name), options.seconds)
            print(f"{name}: {outcome.status}: {outcome.detail}", flush=True)
            _save_results(options.results, results)

    if faulty := [f"{name} ({it.status})" for name, it in results.items() if it.status in FAULTS]:
        print(f"faults: {', '.join(faulty)}")
    elif missing := set(TYPES) - results.keys():
        print(f"{len(missing)} types have no result yet, so the manual stays as it is")
    else:
        sweep_page.write(results)
        print(f"wrote {sweep_page.PAGE}")
    return 1 if faulty else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    finally:
        # Or Triton reports its objects as leaks.
        gc.unfreeze()
