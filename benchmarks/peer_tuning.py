"""Finds the peer's fastest settings, by changing one at a time and keeping each gain.

It prints them as JSON, and each trial's speed on standard error.
"""

import argparse
import json
import math
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import torch
from peer import Peer, read_rows
from peer_settings import Settings
from transformers import AutoConfig, logging

# An eager trial whose first step takes this many times the best one's is given up.
_PATIENCE = 1.5
# A compiled trial wins ties: only one of its steps counts, and it gains least on a shortened model.
_COMPILED_TIE = 1.03


class TooSlowError(Exception):
    pass


def _give_up(*_: object) -> NoReturn:
    raise TooSlowError


def changes(rows: int, dtype: str, *, has_experts: bool) -> Iterator[dict[str, Any]]:
    """Compiling comes last, since it takes longest to try."""
    yield {"dtype": "float32" if dtype == "bfloat16" else "bfloat16"}
    yield {"chunked_loss": True}
    if has_experts:
        yield {"looped_experts": True}
    for power in range(1, rows.bit_length()):
        yield {"micro_batch_rows": 2**power}
    yield {"compile": True}


def time_step(peer: Peer, first_step_limit: float) -> float:
    """The better of two steps."""
    signal.setitimer(signal.ITIMER_REAL, first_step_limit)
    try:
        first = peer.step()["step_seconds"]
    except TooSlowError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return min(first, peer.step()["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--quant", "--dtype"):
        parser.add_argument(name, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--layers", type=int, required=True)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    signal.signal(signal.SIGALRM, _give_up)
    rows = read_rows(args.data)
    shortened: dict[str, Any] = {"num_hidden_layers": args.layers}
    config = AutoConfig.from_pretrained(args.model)
    if layer_types := getattr(config, "layer_types", None):
        shortened["layer_types"] = layer_types[: args.layers]

    def try_out(settings: Settings, first_step_limit: float = 0) -> float:
        peer = Peer(args.model, args.quant, rows, settings, **shortened)
        seconds = time_step(peer, 0 if settings.compile else first_step_limit)
        outcome = f"{seconds:.2f} s" if math.isfinite(seconds) else "given up"
        print(f"  {settings}: {outcome}", file=sys.stderr)
        return seconds

    best = Settings(args.dtype)
    best_seconds = try_out(best)
    for change in changes(len(rows), args.dtype, has_experts=hasattr(config, "num_experts")):
        trial = replace(best, **change)
        seconds = try_out(trial, _PATIENCE * best_seconds)
        if seconds < best_seconds * (_COMPILED_TIE if trial.compile else 1):
            best, best_seconds = trial, seconds
    print(json.dumps(asdict(best)))


if __name__ == "__main__":
    main()
