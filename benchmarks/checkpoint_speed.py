"""Saving and loading about 1 GB of state, beside a plain write and sync of the same bytes.

It fine-tunes every weight of a model of SmolLM2-135M's width on very short rows, and needs 3 GB of
temporary files. Set TMPDIR to measure another disk.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapes
from graft.toolchain.mpirun import Launch
from graft.toolchain.runtime import Event, run_job
from mesh_runs import GRAFT, write_records

SAVING_MESH = "--dp 2 --zero 1"
LOADING_MESH = "--tp 2"
RANKS = 2
ROW_TOKENS = 8
# Training goes on after the only save, and competes with it.
SAVED_STEP, STEPS = 3, 5
BLOCK_BYTES = 4 << 20

Job = dict[str, Any]


def compile_job(options: Sequence[object], mesh: str, folder: Path) -> Job:
    places = ("--job-dir", folder, "--output-dir", folder / "output")
    command = [str(word) for word in (*GRAFT, "compile", *options, *mesh.split(), *places)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return dict(json.loads((folder / "job.json").read_text()), output=None, metrics=None)


def run(job: Job, folder: Path, **settings: object) -> dict[str, Event]:
    """The last event of each kind."""
    folder.mkdir()
    events: list[Event] = []
    checkpoints = job["checkpoints"] | {"folder": folder} | settings
    run_job(job | {"checkpoints": checkpoints}, folder, events.append, Launch(RANKS))
    return {event["event"]: event for event in events}


def time_plain_write(shards: Sequence[Path], path: Path) -> float:
    content = memoryview(b"".join(shard.read_bytes() for shard in shards))
    start = time.perf_counter()
    with path.open("wb") as file:
        for offset in range(0, len(content), BLOCK_BYTES):
            file.write(content[offset : offset + BLOCK_BYTES])
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def time_plain_read(shards: Sequence[Path]) -> float:
    block = bytearray(BLOCK_BYTES)
    start = time.perf_counter()
    for shard in shards:
        with shard.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass
    return time.perf_counter() - start


def drop_from_page_cache(shards: Sequence[Path]) -> None:
    for shard in shards:
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(saving: Job, loading: Job, folder: Path) -> tuple[int, dict[str, float]]:
    """The checkpoint's bytes, and the seconds of each operation."""
    seconds = {}
    for way in ("gathered", "parallel"):
        shutil.rmtree(folder, ignore_errors=True)
        saved = run(saving, folder, save_steps=SAVED_STEP, parallel=way == "parallel")["checkpoint"]
        seconds[f"{way} save"] = saved["write_seconds"]
        seconds[f"{way} pause"] = saved["pause_seconds"]
    shards = sorted(Path(saved["path"]).glob("shard-*"))
    seconds["plain write"] = time_plain_write(shards, folder / "plain")
    drop_from_page_cache(shards)
    seconds["plain read"] = time_plain_read(shards)
    drop_from_page_cache(shards)
    events = run(loading | {"max_steps": SAVED_STEP}, folder / "resumed", resume=saved["path"])
    seconds["resharded load"] = events["resume"]["seconds"]
    shutil.rmtree(folder)
    return saved["bytes"], seconds


def report(size: int, samples: dict[str, list[float]]) -> None:
    median = {name: statistics.median(values) for name, values in samples.items()}
    print(f"{size / 1e6:,.0f} MB, saved on {SAVING_MESH} and loaded on {LOADING_MESH}")

    def show(name: str, remark: str) -> None:
        spread = f"({min(samples[name]):.2f}-{max(samples[name]):.2f})"
        print(f"{name:<16}{median[name]:>6.2f} s {spread:<14}{remark}")

    def show_speed(name: str, plain: str) -> None:
        share = f", {median[plain] / median[name]:.0%} of the {plain}'s" if name != plain else ""
        show(name, f"{size / median[name] / 1e6:,.0f} MB/s{share}")

    show_speed("plain write", "plain write")
    for way in ("parallel", "gathered"):
        show_speed(f"{way} save", "plain write")
        show(f"{way} pause", f"{median[f'{way} pause'] / median[f'{way} save']:.0%} of the save")
    show_speed("plain read", "plain read")
    show_speed("resharded load", "plain read")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=16, help="fewer make a quick trial")
    parser.add_argument("--repeats", type=int, default=3, help="of each measurement")
    args = parser.parse_args()
    if min(args.layers, args.repeats) < 1:
        parser.error("--layers and --repeats must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        model, data = folder / "model", folder / "rows.jsonl"
        shapes.write_model({**shapes.SMOLLM2_135M, "num_hidden_layers": args.layers}, model)
        write_records(data, [{"input_ids": list(range(ROW_TOKENS))}] * RANKS)
        options = ["--model", model, "--data", data, "--full-finetune", "--max-steps", STEPS]
        saving = compile_job(options, SAVING_MESH, folder / "saving")
        loading = compile_job(options, LOADING_MESH, folder / "loading")

        load = os.getloadavg()[0]
        samples = defaultdict(list)
        for _ in range(args.repeats):
            size, seconds = measure(saving, loading, folder / "run")
            for operation, value in seconds.items():
                samples[operation].append(value)
    report(size, samples)
    print(f"Load average: {load:.1f} before, {os.getloadavg()[0]:.1f} after")


if __name__ == "__main__":
    main()
