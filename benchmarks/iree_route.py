"""Runs the manual's commands for IREE on a small random Llama, and compares with graft-run.

IREE is installed into an environment of its own, in build/.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import LlamaConfig, LlamaForCausalLM

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / name) for name in ("tools", "test", "test/python", "test/EndToEnd")]
from devtool.python_env import require_uv  # noqa: E402
from manual_pages import DOCS, EXAMPLE, commands  # noqa: E402
from matching import TOLERANCES, distance  # noqa: E402
from tiny_tokenizer import VOCABULARY, write_tokenizer  # noqa: E402

ENVIRONMENT = ROOT / "build" / "iree"
PACKAGES = ("iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0", "safetensors")


def install_iree() -> None:
    uv = require_uv()
    subprocess.run(
        [uv, "venv", "-q", "--allow-existing", "-p", sys.executable, ENVIRONMENT], check=True
    )
    subprocess.run([uv, "pip", "install", "-q", "-p", ENVIRONMENT, *PACKAGES], check=True)


def write_inputs(folder: Path) -> None:
    """What the manual takes for granted."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "attention_dropout": 0.1}
    config = LlamaConfig(vocab_size=VOCABULARY, initializer_range=0.1, **sizes, **heads)
    LlamaForCausalLM(config).save_pretrained(folder / "model")
    write_tokenizer(folder / "model")
    draw = random.Random(0)
    rows = (draw.choices(range(VOCABULARY), k=draw.randrange(5, 60)) for _ in range(12))
    (folder / "train.jsonl").write_text(
        "".join(json.dumps({"input_ids": it}) + "\n" for it in rows)
    )
    (folder / "examples").symlink_to(ROOT / "examples")


def follow_manual(folder: Path) -> None:
    page = (DOCS / "guide/lowering.md").read_text()
    section = page.partition("\n## Through IREE\n")[2].partition("\n## ")[0]
    path = os.pathsep.join(
        [f"{ENVIRONMENT}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    for block in EXAMPLE.finditer(section):
        if block["file"]:
            (folder / block["file"]).write_text(block["text"])
        for command in commands(block):
            print(f"$ {command}", flush=True)
            start = time.monotonic()
            subprocess.run(
                command, shell=True, check=True, cwd=folder, env=os.environ | {"PATH": path}
            )
            print(f"({time.monotonic() - start:.1f} s)")


def measure_errors(folder: Path) -> dict[str, float]:
    iree, dump, adapter = (
        load_file(folder / f"{name}.safetensors") for name in ("iree", "dump", "adapter")
    )
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    losses = torch.tensor([json.loads(line)["loss"] for line in lines])
    names = [name.removesuffix(".grad") for name in dump if name.endswith(".grad")]
    trained = {key.removeprefix("base_model.model."): tensor for key, tensor in adapter.items()}
    # Pooled, since a new adapter's first matrix has no gradient yet.
    gradients = (torch.cat([it[f"{n}.grad"].flatten() for n in names]) for it in (iree, dump))
    changes = (torch.cat([(it[n] - dump[n]).flatten() for n in names]) for it in (iree, trained))
    return {
        "loss": (iree["loss"] / losses - 1).abs().max().item(),
        "gradient": distance(*gradients).item(),
        "weight_change": distance(*changes).item(),
    }


def main() -> int:
    install_iree()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        follow_manual(Path(name))
        errors = measure_errors(Path(name))
    for key, error in errors.items():
        print(f"{key}: relative error {error:.1e}, of at most {TOLERANCES[key]:.0e}")
    return 0 if all(error <= TOLERANCES[key] for key, error in errors.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
