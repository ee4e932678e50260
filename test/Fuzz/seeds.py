"""Writes the first inputs of a fuzzer: seeds.py NAME FOLDER. The others are in `Inputs/NAME`."""

import json
import re
import subprocess
import sys
from pathlib import Path

from graft.support.processes import find_tool

TESTS = Path(__file__).resolve().parents[1]
FROZEN = TESTS / "python" / "frozen"
# Between them they use every pass.
PIPELINES = (
    "lora=false fuse-loss=false fuse-products=false label-smoothing=0.1 z-loss=0.1",
    "lora-r=3 quant=nf4 use-dora lora-dropout=0.1 feed-forward-tile=8 recompute",
    "lora-r=3 dtype=bfloat16 stored-dtype=bfloat16 quant=fp6 quant-embeddings quant-head",
    "lora-r=3 stored-dtype=float16 offload-weights offload-activations recompute",
    "lora=false dtype=bfloat16 tp=2 dp=2 zero=2",
    "lora-r=3 quant=fp8 pp=2 dp=2 zero=3",
)
DRAWN_GRAPHS = 24


def _output_of(tool, *arguments, text):
    command = [find_tool(tool), *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True)


def _pipeline(options):
    return f"--graft-train-pipeline={options} token-capacity=20"


def _models():
    """Pairs of a graph and the options to compile it with."""
    sys.path.append(str(TESTS / "EndToEnd"))
    from drawing import Draw
    from graft.data import Row
    from randomized_graphs import Graph

    llama = (FROZEN / "export-v1" / "model.mlir").read_text()
    yield from ((llama, options) for options in PIPELINES)
    for seed in range(DRAWN_GRAPHS):
        graph = Graph(Draw(seed), [Row((1, 2, 3), (1, 2, 3))])
        yield graph.text, f"lora=false dtype={('float32', 'bfloat16')[seed % 2]}"


def _isolate(program, instruction):
    """A program of one instruction is so small that most mutations hit what its kernel reads."""
    ports = {"tokens": 0, "positions": 1, "labels": 2}
    buffers = [{"type": "i32", "shape": [-1]}] * len(ports) + [{"type": "f32", "shape": []}]
    start = program["activation_bytes"]
    buffers = [
        {**buffer, "arena": "activations", "offset": start + 256 * index}
        for index, buffer in enumerate(buffers)
    ]
    end = start + 256 * len(buffers)

    def renumber(old):
        if old is None:
            return None
        if program["buffers"][old] not in buffers:
            buffers.append(program["buffers"][old])
        return buffers.index(program["buffers"][old])

    alone = {key: value for key, value in instruction.items() if key != "location"}
    alone |= {side: list(map(renumber, alone[side])) for side in ("inputs", "outputs")}
    evaluate = {"arguments": ports, "results": {"loss": len(ports)}, "instructions": [alone]}
    keys = ("format", "version", "objective", "token_capacity", "state_bytes")
    kept = {key: program[key] for key in keys}
    return kept | {"activation_bytes": end, "buffers": buffers, "functions": {"evaluate": evaluate}}


def _kind_of(program, instruction):
    operands = (*instruction["inputs"], *instruction["outputs"])
    types = {None if it is None else program["buffers"][it]["type"] for it in operands}
    attributes = sorted(instruction.get("attributes", {}))
    return str((instruction["op"], min(len(operands), 8), sorted(map(str, types)), attributes))


def programs():
    isolated = {}
    for graph, options in _models():
        step = _output_of("graft-opt", _pipeline(options), text=graph).stdout
        program = json.loads(_output_of("graft-translate", "--graft-to-program", text=step).stdout)
        if options in PIPELINES:
            yield json.dumps(program)
        for function in program.get("functions", {}).values():
            for instruction in function["instructions"]:
                if instruction["op"] not in ("await", "fetch", "for_tiles", "offload"):
                    isolated[_kind_of(program, instruction)] = _isolate(program, instruction)
    yield from map(json.dumps, isolated.values())


def _passes_of(graph, options):
    dump = _output_of("graft-opt", _pipeline(options), "--dump-pass-pipeline", text=graph).stderr
    passes = re.findall(r"^  ((?:graft-|canonicalize|cse).*?),?$", dump, re.MULTILINE)
    assert passes, dump
    return passes


def _with_passes(passes, graph):
    return f"// builtin.module({','.join(passes)})\n{graph}"


def graphs():
    """Each starts with a comment of its passes: lit's inputs, and models before every pass."""
    for path in sorted(TESTS.glob("[CDT]*/*.mlir")):
        text = path.read_text()
        flags = re.findall(r"--(graft-[\w-]+|canonicalize)", text.partition("\n")[0])
        for part in re.split(r"^// -----$", text, flags=re.MULTILINE):
            yield _with_passes(flags, re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE))
    for path in sorted(TESTS.glob("EndToEnd/Inputs/imported/*.mlir")):
        yield _with_passes(["graft-import-linalg", "graft-raise"], path.read_text())
    for index, (graph, options) in enumerate(_models()):
        passes = _passes_of(graph, options)
        yield _with_passes(passes, graph)
        yield _with_passes(["graft-lower-to-linalg"], graph)
        while passes and index < len(PIPELINES) + 2:
            pipeline = f"--pass-pipeline=builtin.module({passes.pop(0)})"
            graph = _output_of("graft-opt", pipeline, text=graph).stdout
            yield _with_passes(passes, graph)


def main(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, text in enumerate({"program": programs, "ir": graphs}[name]()):
        (folder / f"seed-{index}").write_text(text)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
