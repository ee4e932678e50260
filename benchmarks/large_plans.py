"""Plans for GPUs, from configs alone, beside published figures; and how long compiling takes."""

import sys
import tempfile
import time
from pathlib import Path

import shapes
import workload
from mesh_runs import plan

GIB = 2**30
QLORA_ON_A_GPU = ("--device", "cuda", "--quant", "nf4")
TORCHTUNE_BYTES = 7.4 * GIB
LONG_ROW, LONG_ROW_BYTES = 350_000, 80 * 10**9
UNSLOTH_GPT_OSS_BYTES = 12.8e9
MOST_SECONDS = 60
MESHES = {
    "Llama-3-70B": (shapes.LLAMA_70B, "--tp 8 --pp 4 --dp 2 --zero 1"),
    "Llama-3.1-405B": (shapes.LLAMA_405B, "--tp 8 --pp 16 --dp 4 --zero 1"),
    "DeepSeek-V3": (shapes.DEEPSEEK_V3, "--tp 2 --pp 16 --dp 8 --ep 8 --zero 1"),
}


def plan_tensors(options: list[object], most_bytes: float) -> tuple[int, int, object]:
    """Their bytes, those allowed for libraries, and the settings. Published figures omit those."""
    allowance = plan(options)["breakdown"]["libraries"]
    result = plan([*options, "--max-memory", round(most_bytes) + allowance])
    return result["peak_memory_bytes"] - allowance, allowance, result["settings"]


def plan_short_rows(folder: Path) -> bool:
    model = shapes.write_config(shapes.LLAMA_8B, folder / "8b")
    options = ["--model", model, *QLORA_ON_A_GPU, "--lora-r", 8, "--offload", "none"]
    options += ["--global-batch-size", 2, "--max-length", 2048, "--micro-batch-tokens", 4096]
    tensors, allowance, settings = plan_tensors(options, TORCHTUNE_BYTES)
    print(
        f"Llama-3.1-8B, QLoRA at rank 8, two rows of 2,048 tokens: {tensors / GIB:.2f} GiB, "
        f"and {allowance / GIB:.2f} GiB allowed for libraries\n  {settings}"
    )
    return tensors < TORCHTUNE_BYTES


def plan_experts(folder: Path) -> bool:
    model = shapes.write_config(shapes.GPT_OSS_20B, folder / "gpt-oss")
    options: list[object] = ["--model", model, *QLORA_ON_A_GPU, "--lora-r", 8]
    options += ["--global-batch-size", 1, "--max-length", 1024]
    results = []
    for name, targets in {
        "attention": (*workload.EXPERT_OPTIONS[:2], "--quant-embeddings", "--offload", "none"),
        "attention and experts": workload.EXPERT_OPTIONS,
    }.items():
        tensors, _, settings = plan_tensors([*options, *targets], UNSLOTH_GPT_OSS_BYTES)
        print(
            f"gpt-oss-20b, QLoRA at rank 8 on {name}, a row of 1,024 tokens: "
            f"{tensors / 1e9:.2f} GB\n  {settings}"
        )
        results.append(tensors <= UNSLOTH_GPT_OSS_BYTES)
    return all(results)


def plan_a_long_row(folder: Path) -> bool:
    config = {**shapes.LLAMA_8B, "max_position_embeddings": LONG_ROW}
    options = ["--model", shapes.write_config(config, folder / "8b-long"), *QLORA_ON_A_GPU]
    options += ["--lora-r", 32, "--global-batch-size", 1, "--max-length", LONG_ROW]
    result = plan([*options, "--max-memory", LONG_ROW_BYTES])
    print(
        f"Llama-3.1-8B, QLoRA at rank 32, a row of {LONG_ROW:,} tokens: "
        f"{result['peak_memory_bytes'] / 1e9:.1f} GB, and "
        f"{result['host_memory_bytes'] / 1e9:.1f} GB of host memory\n  {result['settings']}"
    )
    return bool(result["peak_memory_bytes"] <= LONG_ROW_BYTES)


def time_a_mesh(name: str, folder: Path) -> bool:
    config, mesh = MESHES[name]
    options = ["--model", shapes.write_config(config, folder / name), "--device", "cuda"]
    options += ["--full-finetune", "--gradient-checkpointing", "--max-length", 4096]
    options += ["--global-batch-size", 512, *mesh.split()]
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = plan(options)
        seconds.append(time.perf_counter() - start)
    print(
        f"{name}, every weight, {mesh}: {seconds[0]:.0f} s, then {seconds[1]:.0f} s with the "
        f"export cached; {result['peak_memory_bytes'] / GIB:.1f} GiB a rank, "
        f"bubble {result['pipeline_bubble']:.1%}"
    )
    return seconds[1] < MOST_SECONDS


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name:
        folder = Path(name)
        results = [plan_short_rows(folder), plan_a_long_row(folder), plan_experts(folder)]
        results += [time_a_mesh(model, folder) for model in MESHES]
    if not all(results):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
