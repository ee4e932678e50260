"""Calls a function in a short-lived Python process.

PyTorch and Transformers hold hundreds of megabytes from their import on. Using them only in a
worker returns that memory before training starts.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from graft.errors import GraftError
from graft.support.processes import child_process, failure
from graft.support.relay import send_to_parent, show_from_worker

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def call_in_worker(
    function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    """`function(*args, **kwargs)`, whose `GraftError` or `OSError` is raised again here."""
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        exchange, log_path = Path(folder) / "call.pickle", Path(folder) / "worker.log"
        exchange.write_bytes(pickle.dumps((function, args, kwargs)))
        # -P keeps files in the working directory from shadowing libraries.
        command = [sys.executable, "-P", "-m", "graft.support.worker", str(exchange)]
        with (
            log_path.open("w") as log,
            child_process(command, stdout=subprocess.PIPE, stderr=log) as worker,
        ):
            assert worker.stdout is not None
            show_from_worker(worker.stdout)
            status = worker.wait()
        if status != 0:
            messages = log_path.read_text(encoding="utf-8", errors="replace").strip()
            raise failure("the worker process", status, messages)
        outcome = pickle.loads(exchange.read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return cast(Result, outcome)


def hide_pytorch() -> None:
    """For the rest of a process of our own. Transformers would import it for a mere tokenizer."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        # It would otherwise say that PyTorch is missing.
        os.environ["TRANSFORMERS_NO_ADVISORY_WARNINGS"] = "1"


def _serve(exchange: Path) -> None:
    send_to_parent()
    function, args, kwargs = pickle.loads(exchange.read_bytes())
    try:
        outcome = function(*args, **kwargs)
    except (GraftError, OSError) as error:
        outcome = error
    exchange.write_bytes(pickle.dumps(outcome))
    # Tearing PyTorch down in order takes about a second, and nothing is left to flush.
    os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
