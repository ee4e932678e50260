"""Writes all that the GPU machine cannot make for itself."""

import io
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import workload
from devtool.shell import DevError, say
from drawing import Draw
from graft import api
from graft.data import Row, write_rows
from graft.model.export_cache import export_graph
from graft.toolchain import runtime
from laboratory import Lab
from matching import BFLOAT16_STEPS, TOLERANCES, bfloat16_limits
from randomized_runs import draw_recipe
from recipes import GPT2, LLAMA, QWEN3, Recipe
from transformers import LlamaConfig

from gpu_check.benchmark import Benchmark
from gpu_check.shapes import SHAPES, Shape

# The fastest kernels need a rank of whole 16-byte packs.
_BFLOAT16 = {"dtype": "bfloat16", "adapter_fields": '{"r": 16}'}
RECIPES = {
    "llama-lora": Recipe(LLAMA),
    "llama-full": Recipe(LLAMA, targets=None),
    "qwen3-qlora": Recipe(QWEN3, quant="nf4", micro_batch_tokens=90),
    "gpt2-lora": Recipe(GPT2, fuse_loss=False),
    "llama-lora-bf16": Recipe(LLAMA, **_BFLOAT16).without_repeats(BFLOAT16_STEPS),
    "qwen3-qlora-bf16": Recipe(
        QWEN3, quant="nf4", gradient_checkpointing=True, **_BFLOAT16
    ).without_repeats(BFLOAT16_STEPS),
}

# Two for each of the twelve models that the first seeds take turns on.
_DRAWN_SEEDS = range(24)
_MESH_FIELDS = (
    "tp",
    "cp",
    "pp",
    "pp_chunks",
    "dp",
    "zero",
    "dp_shard_size",
    "dual_batch",
    "overlap",
)
_ONE_DEVICE = {name: getattr(Recipe, name) for name in _MESH_FIELDS}

# Where Debian's nlohmann-json3-dev, libxxhash-dev and libgtest-dev put them.
_THIRD_PARTY = {
    "include/nlohmann": Path("/usr/include/nlohmann"),
    "include/xxhash.h": Path("/usr/include/xxhash.h"),
    "googletest/include": Path("/usr/src/googletest/googletest/include"),
    "googletest/src": Path("/usr/src/googletest/googletest/src"),
}
# A job's keys for what it writes, or for where it runs.
_LOCAL_KEYS = {"metrics", "output", "dump", "checkpoints", "device", "threads", "offload_folder"}


def write_bundle(archive: Path, shape: str) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="graft-gpu-check-") as scratch,
        # For odd sizes bitsandbytes calls torch.compile, which is slow.
        torch.compiler.set_stance("force_eager"),
    ):
        bundle = Path(scratch, "bundle")
        _copy_third_party(bundle / "third-party")
        lab = Lab(lambda prefix: Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=scratch)))
        for name, recipe in RECIPES.items():
            say(f"preparing the parity run {name}")
            with _quiet_unless_it_fails():
                write_parity_run(lab, recipe, bundle / "parity" / name)
        for seed in _DRAWN_SEEDS:
            say(f"preparing the randomized run {seed}")
            with _quiet_unless_it_fails():
                write_randomized_run(lab, seed, bundle / "drawn" / str(seed))
        say(f"compiling the benchmark for the shape {shape}")
        write_benchmarks(SHAPES[shape], bundle)
        archive.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(shutil.make_archive(str(bundle), "zip", bundle), archive)
    say(f"wrote {archive} ({archive.stat().st_size / 1e6:.1f} MB)")


def write_parity_run(lab: Any, recipe: Any, folder: Path) -> None:
    """The job that `graft train` makes of `recipe`, and what Transformers + PEFT give for it."""
    folder.mkdir(parents=True)
    with _saving_job(folder):
        lab.graft_again(recipe)
    simplest = recipe.simplest_equivalent()
    reference = lab.oracle(replace(simplest, dtype="float32"))
    limits = TOLERANCES
    if recipe.dtype == "bfloat16":
        limits = bfloat16_limits(lab.oracle(simplest), reference)
    _save_expected(reference, limits, folder)


def write_randomized_run(lab: Any, seed: int, folder: Path) -> None:
    """A combination of techniques on one device, with dropout, and what the CPU gives for it."""
    recipe = replace(draw_recipe(Draw(seed), has_gpus=False), **_ONE_DEVICE)
    if seed % 2 == 1:
        recipe = replace(recipe, disable_dropout=False, lora_dropout=0.2)
    folder.mkdir(parents=True)
    with _saving_job(folder):
        on_cpu = lab.graft_again(recipe)
    _save_expected(replace(on_cpu, packed_weights={}, dump={}), TOLERANCES, folder)


def _save_expected(reference: Any, limits: dict[str, float], folder: Path) -> None:
    torch.save({"reference": asdict(reference), "limits": limits}, folder / "expected.pt")


def write_benchmarks(shape: Shape, bundle: Path) -> None:
    _write_benchmark(shape, Benchmark(bundle / "benchmark"))
    _write_benchmark(shape.excerpt(), Benchmark(bundle / "excerpt"))


def _write_benchmark(shape: Shape, benchmark: Benchmark) -> None:
    """A config without weights, its program, and the same sequences for Graft and for the peer."""
    LlamaConfig(**shape.config()).save_pretrained(benchmark.model)
    # With PyTorch already imported, this is quicker than the command's own worker.
    export_graph(benchmark.model)
    settings: dict[str, api.Setting] = {
        "model": str(benchmark.model),
        "device": "cuda",
        "dtype": "bfloat16",
        "lora_r": workload.LORA_RANK,
        "lora_alpha": workload.LORA_ALPHA,
        "max_length": shape.sequence_tokens,
        "micro_batch_tokens": shape.micro_batch_tokens,
    }
    folder = benchmark.folder
    for quant in ("none", "nf4"):
        benchmark.program(quant).write_text(api.compile_program(quant=quant, **settings))

    generator = random.Random(0)
    ids = range(shape.vocabulary)
    rows = [generator.choices(ids, k=shape.sequence_tokens) for _ in range(shape.sequences)]
    write_rows(folder / "rows.safetensors", (Row(row, row) for row in rows))
    (folder / "rows.jsonl").write_text("".join(json.dumps({"input_ids": r}) + "\n" for r in rows))
    (folder / "shape.json").write_text(json.dumps(asdict(shape)))


@contextmanager
def _quiet_unless_it_fails() -> Iterator[None]:
    output = io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(output):
            yield
    except Exception:
        sys.stderr.write(output.getvalue())
        raise


@contextmanager
def _saving_job(folder: Path) -> Iterator[None]:
    """Copies the job that is run, with its inputs, before its temporary folder goes."""
    run_job = runtime.run_job

    def save_and_run(job: dict[str, object], *arguments: Any) -> None:
        saved = {
            key: _copy_input(value, folder) if isinstance(value, Path) else value
            for key, value in job.items()
            if key not in _LOCAL_KEYS
        }
        (folder / "job.json").write_text(json.dumps(saved))
        run_job(job, *arguments)

    with mock.patch.object(runtime, "run_job", save_and_run):
        yield


def _copy_input(source: Path, folder: Path) -> str:
    """Returns the copy's path from `folder`. Runs share their models."""
    if not source.is_dir():
        shutil.copyfile(source, folder / source.name)
        return source.name
    relative = f"../../models/{source.name}"
    shutil.copytree(source, (folder / relative).resolve(), dirs_exist_ok=True)
    return relative


def _copy_third_party(folder: Path) -> None:
    for name, source in _THIRD_PARTY.items():
        if not source.exists():
            raise DevError(f"the bundle needs a copy of {source}, which does not exist")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if source.is_dir() else shutil.copyfile
        copy(source, folder / name)
