"""Models a training step on a cluster of GPUs. Nothing here is measured.

Without options for `graft compile`, it models Llama-3-8B on several meshes and checks the targets.
With them, such as `--model DIR --tp 8 --dp 4 --max-length 4096`, it models that run.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import shapes
from graft.console import format_table
from graft.processes import find_tool
from mesh_runs import GRAFT, output_of

ROW_TOKENS = 4096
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
    """Nodes of eight H100s. docs/scaling.md says what each rate stands for."""

    matmul_flops: float = 700e12
    attention_flops: float = 230e12
    memory_bytes: float = 2.5e12
    skinny_gemm_bytes: float = 2.0e12
    launch_seconds: float = 3e-6
    multiprocessors: int = 132
    communication_multiprocessors: int = 16
    gpus_per_node: int = 8
    node_bytes: float = 330e9
    network_bytes: float = 41.25e9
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


def model_step(options: Sequence[object], cluster: Cluster, row_tokens: int, rows: int) -> Step:
    """`rows` are those of all ranks."""
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        program, request = Path(name, "program.json"), Path(name, "request.json")
        workload = ("--device", "cuda", "--max-length", row_tokens, "--global-batch-size", rows)
        output_of([*GRAFT, "compile", *options, *workload, "--output", program])
        content = json.loads(program.read_text())
        mesh = content.get("mesh", {"tp": 1, "pp": 1, "dp": 1})
        settings = {
            "program": str(program),
            "cluster": asdict(cluster),
            "rows": math.ceil(rows / mesh["dp"]),
            "row_tokens": row_tokens,
            "overlap": "--no-overlap" not in options,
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
    return Step(mesh["tp"] * mesh["pp"] * mesh["dp"], rows * row_tokens, parameters, stages)


_HEADER = ("step, ms", "compute", "communication", "exposed", "collectives", "tokens/s a GPU")


def _describe(step: Step) -> list[str]:
    stage = step.busiest
    times = (step.seconds, stage.compute_seconds, stage.communication_seconds, step.exposed_seconds)
    counts = (stage.collectives, step.tokens_a_gpu_second)
    return [*(f"{1e3 * it:,.0f}" for it in times), *(f"{it:,.0f}" for it in counts)]


def _gpus_of(mesh: str) -> int:
    words = mesh.split()
    return math.prod(int(words[words.index(it) + 1]) for it in ("--tp", "--dp") if it in words)


def _model_meshes(options: list[object], meshes: Sequence[str], cluster: Cluster) -> list[Step]:
    """One GPU's step comes first."""
    return [
        model_step([*options, *mesh.split()], cluster, ROW_TOKENS, ROWS_A_GPU * _gpus_of(mesh))
        for mesh in ("", *meshes)
    ]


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


def describe_run(options: Sequence[str], cluster: Cluster, row_tokens: int, rows: int) -> None:
    step = model_step(options, cluster, row_tokens, rows)
    # Later options win, so these undo the mesh. One GPU need not have room for the model.
    one_gpu = ("--tp", 1, "--pp", 1, "--dp", 1, "--micro-batch-tokens", "auto")
    alone = model_step([*options, *one_gpu], cluster, row_tokens, math.ceil(rows / step.gpus))
    efficiency = step.tokens_a_gpu_second / alone.tokens_a_gpu_second
    print(format_table([[*_HEADER, "efficiency"], [*_describe(step), f"{efficiency:.1%}"]]))
    parts = (f"{kind} {1e3 * seconds:,.1f}" for kind, seconds in step.busiest.work.items())
    print(f"Compute, ms: {', '.join(parts)}")
    print(f"Sent to other nodes: {step.busiest.network_bytes / 1e9:.2f} GB a GPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--max-length", type=int, default=ROW_TOKENS, help="every row's tokens")
    parser.add_argument("--global-batch-size", type=int, default=8, help="the rows of a step")
    for rate in fields(Cluster):
        flag = f"--{rate.name.replace('_', '-')}"
        parser.add_argument(flag, type=type(rate.default), default=rate.default, metavar="N")
    arguments, options = parser.parse_known_args()
    cluster = Cluster(**{rate.name: getattr(arguments, rate.name) for rate in fields(Cluster)})

    print("Modelled, not measured.\n", flush=True)
    if options:
        describe_run(options, cluster, arguments.max_length, arguments.global_batch_size)
        return
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        model = shapes.write_config(shapes.LLAMA_8B, Path(name, "8b"))
        results = [check_lora(model, cluster), check_full_finetune(model, cluster)]
    if not all(results):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
