"""Models a training step on a cluster of GPUs. Nothing here is measured.

Without options for `graft compile`, it models Llama-3-8B on several meshes and checks the targets.
With them, such as `--model DIR --tp 8 --dp 4 --global-batch-size 64`, it models that run.
"""

import argparse
import io
import json
import math
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import shapes
from graft import api
from graft.cli.arguments import split_arguments
from graft.errors import GraftError, InputError
from graft.options import Options, resolve_options
from graft.options.mesh import Mesh
from graft.support.console import format_table
from graft.support.processes import find_tool
from mesh_runs import output_of

ROW_TOKENS = 4096
# As a plan without data assumes.
DEFAULT_ROW_TOKENS = 1024
ROWS_A_GPU = 2
# LoRA's meshes, each with the least efficiency that it should reach.
LORA_MESHES = {
    "--dp 8 --zero 3": 0.0,
    "--dp 64 --zero 3": 0.92,
    "--dp 512 --zero 3": 0.80,
    "--dp 512 --zero 3 --dp-shard-size 8": 0.80,
    "--tp 8": 0.60,
    "--tp 8 --no-dual-batch": 0.0,
    "--tp 8 --no-overlap": 0.0,
    "--tp 8 --dp 8": 0.0,
    "--tp 8 --dp 8 --zero 3": 0.0,
}
# A full fine-tune's, each with how often a ring would send all gradients in a step.
FULL_MESHES = {
    "--dp 64": 2,
    "--dp 64 --zero 1": 1,
    "--dp 64 --zero 3": ROWS_A_GPU,
    "--dp 64 --zero 3 --dp-shard-size 8": 2,
}
MOST_BYTES_OVER_RING = 1.2
GRADIENT_ELEMENT_BYTES = 4


@dataclass(frozen=True)
class Cluster:
    """Nodes of eight H100s. docs/internals/cost-models.md says what each rate stands for."""

    matmul_flops: float = 700e12
    attention_flops: float = 230e12
    memory_bytes: float = 2.5e12
    skinny_gemm_bytes: float = 2.0e12
    launch_seconds: float = 3e-6
    multiprocessors: int = 132
    channel_multiprocessors: int = 1
    gpus_per_node: int = 8
    node_bytes: float = 330e9
    network_bytes: float = 41.25e9
    channel_bytes: float = 20.625e9
    collective_seconds: float = 10e-6
    collective_seconds_per_rank: float = 2.2e-6


@dataclass(frozen=True)
class Stage:
    """The step of one rank of a pipeline stage, as `graft-timeline` reports it."""

    step_seconds: float
    communication_seconds: float
    work: dict[str, float]
    collectives: int
    network_bytes: float
    gradient_network_bytes: float

    @property
    def compute_seconds(self) -> float:
        return sum(self.work.values())


@dataclass(frozen=True)
class Step:
    gpus: int
    tokens: int
    trainable_parameters: int
    stages: list[Stage]

    @property
    def seconds(self) -> float:
        return max(stage.step_seconds for stage in self.stages)

    @property
    def busiest(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.compute_seconds)

    @property
    def exposed_seconds(self) -> float:
        """What the busiest stage loses to communication, a pipeline's bubble included."""
        return max(self.seconds - self.busiest.compute_seconds, 0)

    @property
    def tokens_a_gpu_second(self) -> float:
        return self.tokens / self.gpus / self.seconds


def parse_run(words: Sequence[object]) -> Options:
    """The options of `graft compile`, for GPUs."""
    options = resolve_options("compile", *split_arguments([*map(str, words), "--device", "cuda"]))
    if options.dtype == "float32":
        raise InputError("only bf16 is modelled")
    return options


def model_step(options: Options, cluster: Cluster) -> Step:
    text = api.compile_program(options)
    content = json.loads(text)
    axes = content.get("mesh", {"axes": {}})["axes"]
    data_ranks = math.prod(size for name, size in axes.items() if name.startswith("dp"))
    rows = options.global_batch_size
    capacity = content.get("ranks", [content])[0]["token_capacity"]
    row_tokens = min(options.max_length or DEFAULT_ROW_TOKENS, capacity)
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        program, request = Path(name, "program.json"), Path(name, "request.json")
        program.write_text(text)
        settings = {
            "program": str(program),
            "cluster": asdict(cluster),
            "rows": math.ceil(rows / data_ranks),
            "row_tokens": row_tokens,
            "overlap": options.overlap,
        }
        request.write_text(json.dumps(settings))
        tool = Path(find_tool("graft-run")).resolve().with_name("graft-timeline")
        stages = [Stage(**stage) for stage in json.loads(output_of([tool, request]))]
    trainable = {
        parameter["name"]: parameter.get("whole") or rank["buffers"][parameter["buffer"]]
        for rank in content.get("ranks", [content])
        for parameter in rank["parameters"]
        if parameter["trainable"]
    }
    parameters = sum(math.prod(whole["shape"]) for whole in trainable.values())
    return Step(math.prod(axes.values()), rows * row_tokens, parameters, stages)


_HEADER = ("step, ms", "compute", "communication", "exposed", "collectives", "tokens/s a GPU")


def _describe(step: Step) -> list[str]:
    stage = step.busiest
    times = (step.seconds, stage.compute_seconds, stage.communication_seconds, step.exposed_seconds)
    counts = (stage.collectives, step.tokens_a_gpu_second)
    return [*(f"{1e3 * it:,.0f}" for it in times), *(f"{it:,.0f}" for it in counts)]


def _model_meshes(words: list[object], meshes: Sequence[str], cluster: Cluster) -> list[Step]:
    """One GPU's step comes first."""
    steps = []
    for mesh in ("", *meshes):
        options = parse_run([*words, "--max-length", ROW_TOKENS, *mesh.split()])
        options = replace(options, global_batch_size=ROWS_A_GPU * Mesh.of(options).ranks)
        with redirect_stderr(io.StringIO()):
            steps.append(model_step(options, cluster))
    return steps


def check_lora(model: Path, cluster: Cluster) -> bool:
    alone, *steps = _model_meshes(["--model", model, "--lora-r", 16], list(LORA_MESHES), cluster)
    table = [["LoRA", *_HEADER, "efficiency"], ["One GPU", *_describe(alone), ""]]
    passed = True
    for (mesh, least), step in zip(LORA_MESHES.items(), steps, strict=True):
        efficiency = step.tokens_a_gpu_second / alone.tokens_a_gpu_second
        table.append([mesh, *_describe(step), f"{efficiency:.1%}"])
        passed &= efficiency >= least
    print(format_table(table), end="\n\n", flush=True)
    return passed


def check_full_finetune(model: Path, cluster: Cluster) -> bool:
    alone, *steps = _model_meshes(["--model", model, "--full-finetune"], list(FULL_MESHES), cluster)
    table = [["Every weight", *_HEADER, "efficiency", "gradients, GB a node", "of a ring's"]]
    table.append(["One GPU", *_describe(alone), "", "", ""])
    passed = True
    for (mesh, laps), step in zip(FULL_MESHES.items(), steps, strict=True):
        sent = cluster.gpus_per_node * step.busiest.gradient_network_bytes
        ring = laps * GRADIENT_ELEMENT_BYTES * alone.trainable_parameters * (1 - 1 / step.gpus)
        efficiency = step.tokens_a_gpu_second / alone.tokens_a_gpu_second
        ratios = [f"{efficiency:.1%}", f"{sent / 1e9:.1f}", f"{sent / ring:.2f}"]
        table.append([mesh, *_describe(step), *ratios])
        passed &= sent <= MOST_BYTES_OVER_RING * ring
    print(format_table(table), flush=True)
    return passed


def _on_one_gpu(options: Options, step: Step) -> Options:
    """With one GPU's share of the rows, whether or not it has the memory."""
    alone = replace(options, devices=None, tp=1, pp=1, pp_chunks=1, dp=1, dual_batch=None)
    rows = math.ceil(options.global_batch_size / step.gpus)
    sizes = replace(alone, max_length=step.tokens // options.global_batch_size, max_memory=None)
    return replace(sizes, global_batch_size=rows, micro_batch_tokens=None)


def describe_run(options: Options, cluster: Cluster) -> None:
    step = model_step(options, cluster)
    with redirect_stderr(io.StringIO()):
        alone = model_step(_on_one_gpu(options, step), cluster)
    efficiency = step.tokens_a_gpu_second / alone.tokens_a_gpu_second
    print(format_table([[*_HEADER, "efficiency"], [*_describe(step), f"{efficiency:.1%}"]]))
    parts = (f"{kind} {1e3 * seconds:,.1f}" for kind, seconds in step.busiest.work.items())
    print(f"Compute, ms: {', '.join(parts)}")
    print(f"Sent to other nodes: {step.busiest.network_bytes / 1e9:.2f} GB a GPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for rate in fields(Cluster):
        flag = f"--{rate.name.replace('_', '-')}"
        parser.add_argument(flag, type=type(rate.default), default=rate.default, metavar="N")
    arguments, options = parser.parse_known_args()
    cluster = Cluster(**{rate.name: getattr(arguments, rate.name) for rate in fields(Cluster)})

    print("Modelled, not measured.\n", flush=True)
    if options:
        describe_run(parse_run(options), cluster)
        return
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        model = shapes.write_config(shapes.LLAMA_8B, Path(name, "8b"))
        results = [check_lora(model, cluster), check_full_finetune(model, cluster)]
    if not all(results):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    try:
        main()
    except GraftError as error:
        sys.exit(f"error: {error}")
