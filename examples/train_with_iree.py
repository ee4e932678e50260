"""Takes the steps of a graft-run job with IREE instead. docs/guide/lowering.md has the commands.

It starts from the job's dump, takes the rows in order, and packs each step's into one micro-batch.
The result has the trained weights, their first gradients as `NAME.grad`, and each step's `loss`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime
from iree.compiler import ir
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

IGNORED = -100
Tensors = dict[str, NDArray[Any]]


class Step:
    """A lowered step's functions, and the tensors of its slots."""

    def __init__(self, lowered: Path, compiled: Path, slots: Tensors) -> None:
        self.slots = slots
        self._compiled = runtime.load_vm_flatbuffer_file(str(compiled), driver="local-task")
        self._module = ir.Module.parse(lowered.read_text(), ir.Context())
        self.functions = {op.name.value: op for op in self._module.body.operations}

    def call(self, name: str, *operands: Any, **inputs: Any) -> list[Any]:
        """Returns the results other than slots."""
        function, arguments = self.functions[name], list(operands)
        for index in range(len(operands), len(function.type.inputs)):
            attributes = function.arg_attrs[index]
            if "graft.input" in attributes:
                arguments.append(inputs[attributes["graft.input"].value])
            else:
                zeros = np.zeros(function.type.inputs[index].shape, np.float32)
                arguments.append(self.slots.setdefault(attributes["graft.slot"].value, zeros))

        returned = self._compiled[name](*arguments)
        results = list(returned) if len(function.type.results) > 1 else [returned]
        described = function.attributes.get("res_attrs", ())
        changed = [it["graft.slot"].value for it in described if "graft.slot" in it]
        first = len(function.type.results) - len(changed)
        self.slots.update(zip(changed, results[first:], strict=False))
        return results[:first]


def pack(data: Tensors, examples: range) -> list[NDArray[np.int32]]:
    """The tokens, positions, shifted labels and example of each token."""
    columns = []
    for example in examples:
        start, end = data["row_offsets"][example : example + 2]
        labels = [*data["labels"][start + 1 : end], IGNORED]
        places = np.arange(end - start)
        ids, owners = data["input_ids"][start:end], np.full_like(places, example)
        columns.append(np.stack([ids, places, np.array(labels), owners]))
    return list(np.concatenate(columns, axis=1).astype(np.int32))


def train(step: Step, job: dict[str, Any]) -> Tensors:
    data, size = load_file(job["train_rows"]), job["global_batch_size"]
    rate = np.array(job["learning_rate"], np.float32)
    gradients: Tensors = {}
    losses, updates = [], 0
    for index in range(job["max_steps"]):
        tokens, positions, labels, examples = pack(data, range(index * size, (index + 1) * size))
        scale = np.array(1 / (labels != IGNORED).sum(), np.float32)
        seed, number = np.array(job["seed"], np.int64), np.array(index + 1, np.int32)
        inputs = {"seed": seed, "step": number, "examples": examples, "rows": positions}
        if "prepare" in step.functions:
            step.call("prepare")
        loss, *saved = step.call("forward", tokens, positions, labels, positions, **inputs)
        step.call("backward", scale, *saved, **inputs)
        gradients = gradients or {
            name.removesuffix(".gradient"): np.asarray(tensor)
            for name, tensor in step.slots.items()
            if name.endswith(".gradient")
        }
        (norm,) = step.call("update", rate, np.array(updates + 1, np.int32))
        updates += bool(np.isfinite(np.asarray(norm)))
        losses.append(np.asarray(loss) * scale)
        print(f"step {index + 1}: loss {losses[-1]:.6f}, gradient norm {np.asarray(norm):.6f}")
    weights = {name: np.asarray(step.slots[name]) for name in gradients}
    first = {f"{name}.grad": gradient for name, gradient in gradients.items()}
    return weights | first | {"loss": np.array(losses)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("job", "lowered", "compiled", "result"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    job = json.loads(args.job.read_text())
    step = Step(args.lowered, args.compiled, load_file(job["dump"]))
    save_file(train(step, job), args.result)


if __name__ == "__main__":
    main()
