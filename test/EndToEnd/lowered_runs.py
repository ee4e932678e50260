"""Trains with a lowered step on any mesh, as docs/guide/lowering.md tells a caller to."""

import math
import re

import torch
from graft.data import IGNORED
from graft.support.processes import find_tool
from matching import Trace
from mlir_runner import Main, output_of, run_together


def columns_of(rows):
    """Of one micro-batch. `rows` has each by its index in the data."""
    parts = {
        "tokens": lambda index, row: row.input_ids,
        "rows": lambda index, row: range(len(row.input_ids)),
        "labels": lambda index, row: (*row.labels[1:], IGNORED),
        "examples": lambda index, row: [index] * len(row.input_ids),
    }
    return {
        name: torch.tensor([n for it in rows.items() for n in part(*it)], dtype=torch.int32)
        for name, part in parts.items()
    }


def _split(whole, attributes):
    bounds = attributes["intervals"]
    pairs = zip(bounds[::2], bounds[1::2], strict=True)
    return whole.index_select(
        attributes["split_dim"], torch.cat([torch.arange(*it) for it in pairs])
    )


def _split_nf4(whole, shape, attributes):
    """Of a weight with plain scales."""
    count = math.prod(shape)
    packed, floats = whole[: (count + 1) // 2], whole[-(-count // 32) * 16 :].clone()
    codes = torch.stack([packed >> 4, packed & 15], 1).flatten()[:count]
    scales = floats.view(torch.float32).repeat_interleave(64)[:count]
    codes, scales = (_split(it.view(shape), attributes).flatten() for it in (codes, scales))
    pairs = _padded(codes, 2).view(-1, 2)
    scales = scales[:: attributes["block"]].contiguous().view(torch.uint8)
    return torch.cat([_padded(pairs[:, 0] << 4 | pairs[:, 1], 16), _padded(scales, 16)])


def _padded(tensor, multiple):
    return torch.cat([tensor, tensor.new_zeros(-len(tensor) % multiple, *tensor.shape[1:])])


class Process:
    """One rank's calls. What its run prints is then `shown`, by name."""

    def __init__(self, step, rank):
        self.main, self.rank, self._names = Main(step, rank=rank), rank, []
        grid = re.search(r"shard.grid @\w+\(shape = (\S+)\) \{axes = (.*)\}", self.main.module)
        names, sizes = (re.findall(r"\w+", grid[2]), grid[1].split("x")) if grid else ((), ())
        self.mesh = dict(zip(names, map(int, sizes), strict=True))
        self.ranks = math.prod(self.mesh.values())
        self.tp, self.pp = self.mesh.get("tp", 1), self.mesh.get("pp", 1)
        self.dp = self.ranks // self.tp // self.pp
        self.stage, self.data_index = divmod(rank // self.tp, self.dp)
        ports = (port for arguments, _ in self.main.functions.values() for port in arguments)
        self.slots = {port.slot: port.attributes for port in ports if port.slot}
        self.trained = [name for name in self.slots if f"{name}.gradient" in self.slots]

    def part_of(self, whole, name, shape=None):
        """What this rank holds of a parameter. A quantized one needs its whole `shape`."""
        attributes = self.slots[name]
        if "intervals" in attributes:
            is_packed = "format" in attributes
            whole = _split_nf4(whole, shape, attributes) if is_packed else _split(whole, attributes)
        if "gathered_shape" not in attributes:
            return whole
        shards = self.mesh.get("dp_shard", self.mesh.get("dp"))
        return _padded(whole, shards).chunk(shards)[self.data_index % shards]

    def show(self, name, value):
        self.main.show(value)
        self._names.append(name)

    def keep(self, printed):
        self.shown = dict(zip(self._names, printed, strict=True))

    def call_if_present(self, function):
        if function in self.main.functions:
            self.main.call(function)

    def _chunks_of(self, function):
        return [name for name in self.main.functions if name.partition(".")[0] == function]

    def _neighbour(self, direction):
        return (self.rank + direction * self.ranks // self.pp) % self.ranks

    def _call_stage(self, function, before, after, source, inputs):
        """If the function takes one more operand, that comes from `source`, between the others."""
        ports = [port for port in self.main.functions[function][0] if not port.attributes]
        if len(ports) > len(before) + len(after):
            before = [*before, self.main.receive(ports[len(before)].type, source)]
        return self.main.call(function, *before, *after, **inputs)

    def forward(self, function, inputs):
        """Returns the loss if this rank has it, and each virtual stage's saved values."""
        columns = [inputs[name] for name in ("tokens", "rows", "labels", "rows")]
        chunks, saved = self._chunks_of(function), []
        for chunk in chunks:
            output, *values = self._call_stage(chunk, columns, [], self._neighbour(-1), inputs)
            saved.append(values)
            if chunk == chunks[-1] and self.stage == self.pp - 1:
                return output, saved
            self.main.send(output, self._neighbour(1))
        return None, saved

    def backward(self, scale, saved, inputs):
        first = [scale] if self.stage == self.pp - 1 else []
        for chunk, values in reversed(list(zip(self._chunks_of("backward"), saved, strict=True))):
            for gradient in self._call_stage(chunk, first, values, self._neighbour(1), inputs):
                self.main.send(gradient, self._neighbour(-1))
            first = []

    def take_step(self, step, rows, count, *, seed, learning_rate, evaluates):
        own = dict(list(rows.items())[self.data_index :: self.dp])
        counter = torch.tensor(step, dtype=torch.int32)
        inputs = columns_of(own) | {"seed": torch.tensor(seed), "step": counter}
        self.call_if_present("prepare")
        if evaluates and (loss := self.forward("evaluate", inputs)[0]):
            self.show(("eval_loss", step), loss)
        loss, saved = self.forward("forward", inputs)
        if loss:
            self.show(("loss", step), loss)
        self.backward(torch.tensor(1 / count), saved, inputs)
        self.call_if_present("reduce")
        for name in self.trained if step == 1 else ():
            self.show(("gradient", name), self.main.slots[f"{name}.gradient"])
        (norm,) = self.main.call("update", torch.tensor(float(learning_rate)), counter)
        self.show(("grad_norm", step), norm)


def _agreed(values):
    assert all(torch.equal(value, values[0]) for value in values)
    return values[0].item()


def _assemble(processes, kind, name, shape):
    """Ranks that hold the same element must agree. One that none holds is NaN."""
    whole = torch.full([1 + math.prod(shape)], math.nan)
    # Place 0 takes the padding.
    places = torch.arange(1, len(whole)).view(shape)
    parts = [
        (process.part_of(places, name).flatten(), process.shown[kind, name].flatten())
        for process in processes
        if name in process.trained
    ]
    for own, values in parts:
        whole[own] = values
    assert all(torch.equal(whole[own][own > 0], values[own > 0]) for own, values in parts), name
    return whole[1:].view(shape)


def _metrics(processes, step, count):
    metrics = {"grad_norm": _agreed([it.shown["grad_norm", step] for it in processes])}
    for key in ("loss", "eval_loss"):
        losses = [it.shown[key, step] for it in processes if (key, step) in it.shown]
        tp = processes[0].tp
        if losses:
            metrics[key] = (
                sum(_agreed(losses[n : n + tp]) for n in range(0, len(losses), tp)) / count
            )
    return metrics


def train(graph, passes, weight_of, steps, *, seed=0, learning_rate=0, evaluates=False):
    """Each of `steps` is rows by their indices, and the count that divides their loss.

    `weight_of(name, attributes)` gives a whole parameter as the step holds it, or None for a state.
    """
    step = output_of(find_tool("graft-opt"), *passes, text=graph)
    processes = [Process(step, 0)]
    processes += [Process(step, rank) for rank in range(1, processes[0].ranks)]
    shapes = dict(re.findall(r"graft.parameter @(\S+) .*whole = tensor<(\d+x\d+)x!graft", step))

    initial = {}
    for process in processes:
        for name, attributes in process.slots.items():
            if (whole := weight_of(name, attributes)) is not None:
                shape = [int(n) for n in re.findall(r"\d+", shapes.get(name, ""))]
                process.main.slots[name] = process.part_of(whole, name, shape)
                initial[name] = whole, "transposed" in attributes
        for index, (rows, count) in enumerate(steps, 1):
            settings = {"seed": seed, "learning_rate": learning_rate, "evaluates": evaluates}
            process.take_step(index, rows, count, **settings)
        for name in process.trained:
            process.show(("weight", name), process.main.slots[name])
    for process, printed in zip(
        processes, run_together([it.main for it in processes]), strict=True
    ):
        process.keep(printed)

    gradients, changes = {}, {}
    for name in {name for process in processes for name in process.trained}:
        start, is_transposed = initial[name]
        gradient, end = (
            _assemble(processes, it, name, start.shape) for it in ("gradient", "weight")
        )
        gradients[name], changes[name] = (
            it.T if is_transposed else it for it in (gradient, end - start)
        )
    common = {"learning_rate": learning_rate}
    metrics = [
        common | {"supervised_tokens": count} | _metrics(processes, index, count)
        for index, (_, count) in enumerate(steps, 1)
    ]
    return Trace(metrics, gradients, changes)
