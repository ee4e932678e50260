"""Takes a random graph through random passes, which keep the numbers or decline with a reason."""

import json
import math
import subprocess

import lowered_runs
import pytest
import torch
from drawing import instruction_set
from graft.data import IGNORED, Row
from graft.data.rows_file import write_rows
from graft.support.processes import find_tool
from graft.toolchain.mpirun import Launch
from matching import TOLERANCES
from randomized_graphs import VOCABULARY, Graph
from safetensors.torch import load_file, save_file

# In the pipeline's order, each with its chance of being drawn.
PASSES = {
    "--graft-raise": 0.5,
    "--cse": 0.3,
    "--graft-fuse-linear-cross-entropy=chunk=7": 0.5,
    "--graft-add-evaluate": 1,
    "--graft-precision=dtype=float32": 0.3,
    "--graft-prune-tokens": 0.4,
    "--graft-autodiff": 1,
    "--graft-partition=tp=2": 0.08,
    "--graft-split-adapters": 0.5,
    "--graft-recompute=last-feed-forward": 0.4,
    "--graft-recompute=share=0.5": 0.2,
    "--graft-rebuild-inputs=all-linears": 0.4,
    "--graft-pipeline=pp=2": 0.05,
    "--graft-localize": 1,
    "--graft-split-sequences=cp=2": 0.06,
    "--graft-hoist-casts": 0.3,
    "--graft-zero=dp=2 level=3": 0.04,
    "--graft-adamw": 1,
    "--graft-fuse-additions": 0.5,
    "--graft-fuse-products": 0.5,
    "--canonicalize": 0.4,
    "--graft-schedule=dual-batch": 0.5,
    "--graft-tile-feed-forward=tokens=32": 0.5,
    "--graft-fuse-accumulation": 0.5,
    "--graft-offload": 0.4,
    "--graft-plan-memory=token-capacity=80": 1,
}
MESH_PASSES = ("--graft-partition", "--graft-pipeline", "--graft-split-sequences", "--graft-zero")
# A gradient that is truly zero comes out as rounding noise, at this share of the whole's norm.
NOISE = 1e-6
_SECONDS = 60


class DeclinedError(Exception):
    pass


def make_rows():
    """Two micro-batches, of which one has several tiles."""
    rows = []
    for length, prompt in ((45, 0), (2, 0), (30, 20), (19, 3)):
        ids = tuple((7 * index * index + length) % VOCABULARY for index in range(length))
        rows.append(Row(ids, (IGNORED,) * prompt + ids[prompt:]))
    return rows


def _disordered(draw, passes):
    """Some are moved, or run a second time."""
    passes = list(passes)
    for move in range(3):
        if kind := draw(f"change {move}", None, "move", "repeat", plain=0.3):
            source = draw(f"change {move} of", *range(len(PASSES))) % len(passes)
            target = max(source + draw(f"change {move} by", 1, -1, 2, -2, 4, -4, 9, -9), 0)
            passes.insert(target, passes.pop(source) if kind == "move" else passes[source])
    return passes


def run_tool(*command, text=None):
    """Returns the finished process."""
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=_SECONDS)
    if result.returncode == 2 and "error: " in result.stderr:
        raise DeclinedError(result.stderr)
    assert result.returncode == 0, f"{command} ended with {result.returncode}\n{result.stderr}"
    return result


def _compile(draw, graph, passes):
    """The IR is printed and parsed again between two of the passes."""
    cut = draw("printed after", *range(len(PASSES))) % len(passes)
    text = run_tool(find_tool("graft-opt"), *passes[:cut], text=graph.text).stdout
    try:
        text = run_tool(find_tool("graft-opt"), *passes[cut:], text=text).stdout
    except DeclinedError:
        parsing = subprocess.run([find_tool("graft-opt")], input=text.encode(), capture_output=True)
        assert parsing.returncode == 0, parsing.stderr
        raise
    return run_tool(find_tool("graft-translate"), "--graft-to-program", text=text).stdout


def run_program(graph, rows, program, folder):
    """Two steps that change nothing, and an evaluation."""
    weights = {name: tensor.detach() for name, tensor in graph.parameters.items()}
    save_file(weights, folder / "model.safetensors")
    write_rows(folder / "rows", rows)
    (folder / "program").write_text(program)
    job = {key: folder / key for key in ("program", "metrics", "dump")}
    job |= {"model": folder, "train_rows": folder / "rows", "eval_rows": folder / "rows"}
    job |= {"max_steps": 2, "learning_rate": 0, "threads": 1, "device": "cpu"}
    (folder / "job").write_text(json.dumps(job, default=str))
    content = json.loads(program)
    launch = Launch(math.prod(content.get("mesh", {"axes": {}})["axes"].values()))
    command = [find_tool("graft-run"), folder / "job"]
    run_tool(*(launch.command(command) if launch.needs_mpirun else command))
    steps = [json.loads(line) for line in (folder / "metrics").read_text().splitlines()]
    dump = load_file(folder / "dump")
    parameters = (it for rank in content.get("ranks", [content]) for it in rank["parameters"])
    transposed = {f"{it['name']}.grad" for it in parameters if it.get("transposed")}
    return steps, {name: it.T if name in transposed else it for name, it in dump.items()}


def run_lowered(graph, rows, passes):
    """The same, with one micro-batch on each rank, under mlir-runner."""

    def weight_of(name, attributes):
        weight = graph.parameters.get(name)
        if weight is None:
            return None
        return weight.detach().T if "transposed" in attributes else weight.detach()

    steps = [(dict(enumerate(rows)), graph.count)] * 2
    run = lowered_runs.train(graph.text, passes, weight_of, steps, evaluates=True)
    return run.steps, {f"{name}.grad": it for name, it in run.first_gradients.items()}


def assert_matches(graph, steps, dump, *, has_metrics=True):
    gradients = {name: it.grad for name, it in graph.parameters.items() if it.grad is not None}
    norm = torch.cat([it.flatten() for it in gradients.values()]).norm().item()
    losses = [*(step["loss"] for step in steps), steps[-1]["eval_loss"]]
    assert losses == pytest.approx([graph.loss.item()] * 3, rel=TOLERANCES["loss"])
    for name, value in graph.metrics.items() if has_metrics else ():
        reported = [steps[0][name], steps[-1][f"eval_{name}"]]
        assert reported == pytest.approx([value] * 2, rel=TOLERANCES["loss"])
    norms = [step["grad_norm"] for step in steps]
    assert norms == pytest.approx([norm] * 2, rel=TOLERANCES["grad_norm"])
    for name, gradient in gradients.items():
        error = (dump[f"{name}.grad"] - gradient).norm()
        assert error <= TOLERANCES["gradient"] * gradient.norm() + NOISE * norm, name


def _first_accepted(draw, graph, orders):
    """One of `orders`, with its program. The last may not be declined."""
    for passes in orders:
        print("graft-opt", *map(repr, passes))
        try:
            return passes, _compile(draw, graph, passes)
        except DeclinedError as error:
            refusal = error
            if passes == orders[-1]:
                break
    raise refusal


def check_passes(draw, passes, folder):
    """Returns the program that `passes` make of the graph, once it has given PyTorch's numbers."""
    rows = make_rows()
    graph = Graph(draw, rows)
    graph.loss.backward()
    program = _compile(draw, graph, passes)
    assert_matches(graph, *run_program(graph, rows, program, folder))
    return json.loads(program)


def check_graph(draw, folder):
    """If the randomized order is declined, the pipeline's is tried, and at last without a mesh.

    Returns what kind of order ran.
    """
    rows = make_rows()
    graph = Graph(draw, rows)
    graph.loss.backward()
    (folder / "graph.mlir").write_text(graph.text)
    ordered = [it for it, chance in PASSES.items() if chance == 1 or draw.flag(it, chance)]
    on_one_device = [it for it in ordered if not it.startswith(MESH_PASSES)]
    drawn = _disordered(draw, ordered)
    passes, program = _first_accepted(draw, graph, (drawn, ordered, on_one_device))
    with instruction_set(draw):
        assert_matches(graph, *run_program(graph, rows, program, folder))
    has_mesh = any(it.startswith(MESH_PASSES) for it in passes)
    can_lower = not any(it.startswith("--graft-split-sequences") for it in passes)
    if is_lowered := can_lower and draw.flag("lowered", 0.25 if has_mesh else 0.05):
        assert_matches(graph, *run_lowered(graph, rows, passes), has_metrics=False)
    traits = {
        "lowering": is_lowered,
        "the pipeline's order": passes in (ordered, on_one_device),
        "another order": passes not in (ordered, on_one_device),
        "a mesh": has_mesh,
        "after a refusal": passes != drawn,
    }
    return [name for name in traits if traits[name]]
