"""Runs the functions of a lowered module with upstream's mlir-opt and mlir-runner alone."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from graft.support.processes import find_tool

_CMAKE_CACHE = Path(find_tool("graft-opt")).resolve().parents[1] / "CMakeCache.txt"
LLVM = Path(re.search(r"^MLIR_DIR:\w+=(.*)", _CMAKE_CACHE.read_text(), re.M)[1]).parents[2]

_TO_LLVM = (
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand=include-bf16",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
_ELEMENTS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int32: "i32", torch.uint8: "i8"}
_PORT = re.compile(r'(tensor<[^>]*>)(?: \{[^}]*graft\.slot = "([^"]*)"[^}]*\})?')


def output_of(*command, text):
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:4000]
    return result.stdout


@dataclass(frozen=True)
class Value:
    name: str
    type: str


class Main:
    """Writes a `@main` that calls the module's functions. `slots` has tensors by slot name."""

    def __init__(self, graph, *passes, slots=None):
        self.module = output_of(
            find_tool("graft-opt"), *passes, "--graft-lower-to-linalg", text=graph
        )
        self.slots = dict(slots or {})
        self._lines = []

    def call(self, function, *operands):
        """Returns the results other than slots. A slot without a tensor starts as zeros."""
        signature = re.search(rf"func\.func @{function}\((.*) \{{$", self.module, re.M)[1]
        arguments, _, results = (_PORT.findall(part) for part in signature.partition(" -> "))
        operands = [*operands, *(self.slots.get(slot) for _, slot in arguments if slot)]
        names = [
            self._as_value(operand, type).name
            for operand, (type, _) in zip(operands, arguments, strict=True)
        ]
        takes, gives = (", ".join(type for type, _ in ports) for ports in (arguments, results))
        call = f"func.call @{function}({', '.join(names)}) : ({takes}) -> ({gives})"
        name = self._emit(call, results=len(results))
        values = [(slot, Value(f"{name}#{i}", type)) for i, (type, slot) in enumerate(results)]
        self.slots |= {slot: value for slot, value in values if slot}
        return [value for slot, value in values if not slot]

    def run(self, values):
        """The fp32 `values`, to six digits."""
        for value in values:
            unranked = self._emit(f"tensor.cast {value.name} : {value.type} to tensor<*xf32>")
            self._lines.append(f"func.call @printMemrefF32({unranked}) : (tensor<*xf32>) -> ()")
        body = "\n".join(self._lines)
        program = (
            f"{self.module.rstrip().removesuffix('}')}"
            "func.func private @printMemrefF32(tensor<*xf32>)\n"
            f"func.func @main() {{\n{body}\nreturn\n}}\n}}"
        )
        llvm = output_of(LLVM / "bin/mlir-opt", *_TO_LLVM, "--mlir-disable-threading", text=program)
        libraries = [LLVM / f"lib/libmlir_{name}_utils.so" for name in ("runner", "c_runner")]
        flags = ("--entry-point-result=void", *(f"--shared-libs={path}" for path in libraries))
        printed = output_of(LLVM / "bin/mlir-runner", *flags, text=llvm).split("Unranked")[1:]
        assert len(printed) == len(values)
        return [_parse_memref(text) for text in printed]

    def _emit(self, op, results=1):
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name}:{results} = {op}")
        return name

    def _as_value(self, operand, type):
        if isinstance(operand, Value):
            return operand
        if operand is None:
            return Value(self._emit(f"arith.constant dense<0.0> : {type}"), type)
        static = f"tensor<{''.join(f'{n}x' for n in operand.shape)}{_ELEMENTS[operand.dtype]}>"
        digits = operand.detach().reshape(-1).view(torch.uint8).numpy().tobytes().hex()
        name = self._emit(f'arith.constant dense<"0x{digits}"> : {static}')
        return Value(self._emit(f"tensor.cast {name} : {static} to {type}"), type)


def _parse_memref(text):
    header, _, data = text.partition("data =")
    shape = [int(n) for n in re.findall(r"\d+", re.search(r"sizes = \[(.*?)\]", header)[1])]
    return torch.tensor([float(n) for n in re.findall(r"[^\s,\[\]]+", data)]).reshape(shape)
