"""Runs the functions of a lowered module with upstream's mlir-opt and mlir-runner alone."""

import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from graft.support.processes import find_tool
from graft.toolchain.mpirun import Launch

_CMAKE_CACHE = Path(find_tool("graft-opt")).resolve().parents[1] / "CMakeCache.txt"
LLVM = Path(re.search(r"^MLIR_DIR:\w+=(.*)", _CMAKE_CACHE.read_text(), re.M)[1]).parents[2]

_TO_LLVM = (
    "--symbol-privatize=exclude=main",
    "--symbol-dce",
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
_RUNNER = (
    str(LLVM / "bin/mlir-runner"),
    "--entry-point-result=void",
    # Generating good code would take longer than running it.
    "--fast-isel",
    "--regalloc=fast",
    "--optimize-regalloc=false",
    *(f"--shared-libs={LLVM}/lib/libmlir_{name}_utils.so" for name in ("runner", "c_runner")),
)
_PRINT = 'func.func private @printMemrefF32(tensor<*xf32> {bufferization.access = "read"})'
_ELEMENTS = {
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.uint8: "i8",
}
_PORT = re.compile(r"(tensor<[^>]*>)(?: \{([^}]*)\})?")
_ATTRIBUTE = re.compile(r'graft\.(\w+)(?: = (?:"([^"]*)"|array<i64: ([^>]*)>|(\d+)))?')
# Ranks that disagree about a collective would wait for ever.
_SECONDS = 300


def output_of(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=_SECONDS)
    assert result.returncode == 0, result.stderr[:4000]
    return result.stdout


@dataclass(frozen=True)
class Value:
    name: str
    type: str


@dataclass(frozen=True)
class Port:
    """An argument or result of a function, with its attributes less their prefix `graft.`."""

    type: str
    attributes: dict

    @staticmethod
    def parse(type, attributes):
        def value_of(text, array, number):
            return text or (int(number) if number else [int(n) for n in re.findall(r"\d+", array)])

        return Port(type, {name: value_of(*it) for name, *it in _ATTRIBUTE.findall(attributes)})

    @property
    def slot(self):
        return self.attributes.get("slot")


class Main:
    """Writes a process's `@main`, which calls the module's functions. `slots` has their tensors."""

    def __init__(self, graph, *passes, slots=None, rank=0):
        lowering = f"--graft-lower-to-linalg=rank={rank}"
        self.module = output_of(find_tool("graft-opt"), *passes, lowering, text=graph)
        self.slots = dict(slots or {})
        # Each function's arguments and results.
        self.functions = {
            name: [[Port.parse(*it) for it in _PORT.findall(part)] for part in parts]
            for name, signature in re.findall(r"func\.func @([\w.]+)\((.*) \{$", self.module, re.M)
            for parts in [signature.partition(" -> ")[::2]]
        }
        self._lines = []

    def call(self, function, *operands, **inputs):
        """Returns the results without attributes. A slot without a tensor starts as zeros."""
        arguments, results = self.functions[function]
        further = [
            self.slots.get(port.slot) if port.slot else inputs[port.attributes["input"]]
            for port in arguments
            if port.attributes
        ]
        values = [
            self._as_value(operand, port.type)
            for operand, port in zip([*operands, *further], arguments, strict=True)
        ]
        takes, gives = (", ".join(port.type for port in ports) for ports in (arguments, results))
        names = ", ".join(value.name for value in values)
        name = self._emit(f"func.call @{function}({names}) : ({takes}) -> ({gives})", len(results))
        returned = [Value(f"{name}#{index}", port.type) for index, port in enumerate(results)]
        pairs = [*zip(arguments, values, strict=True), *zip(results, returned, strict=True)]
        self.slots |= {port.slot: value for port, value in pairs if port.slot}
        return [value for port, value in pairs[len(arguments) :] if not port.attributes]

    def send(self, value, process):
        """An fp32 tensor of `[tokens, features]`, after its length."""
        zero = self._emit("arith.constant 0 : index")
        length = self._emit(f"tensor.dim {value.name}, {zero} : {value.type}")
        length = self._emit(f"arith.index_cast {length} : index to i32")
        header = Value(
            self._emit(f"tensor.from_elements {length} : tensor<1xi32>"), "tensor<1xi32>"
        )
        for part in (header, value):
            memref = part.type.replace("tensor", "memref")
            name = self._emit(f"bufferization.to_buffer {part.name} : {part.type} to {memref}")
            self._transfer("send", Value(name, memref), process)

    def receive(self, type, process):
        header = Value(self._emit("memref.alloc() : memref<1xi32>"), "memref<1xi32>")
        self._transfer("recv", header, process)
        zero = self._emit("arith.constant 0 : index")
        length = self._emit(f"memref.load {header.name}[{zero}] : {header.type}")
        length = self._emit(f"arith.index_cast {length} : i32 to index")
        memref = type.replace("tensor", "memref")
        buffer = Value(self._emit(f"memref.alloc({length}) : {memref}"), memref)
        self._transfer("recv", buffer, process)
        tensor = f"bufferization.to_tensor {buffer.name} restrict writable : {memref} to {type}"
        return Value(self._emit(tensor), type)

    def show(self, value):
        """Has the run print an fp32 value as it is now, to six digits."""
        unranked = self._emit(f"tensor.cast {value.name} : {value.type} to tensor<*xf32>")
        self._emit(f"func.call @printMemrefF32({unranked}) : (tensor<*xf32>) -> ()", results=0)

    def run(self, values=()):
        """Returns all that was shown, and then `values`."""
        for value in values:
            self.show(value)
        return _parse_output(output_of(*_RUNNER, text=self._to_llvm(self.module, self._lines)))

    def compile_for_mpi(self):
        """With the clean-up that a next compiler would run, which must keep every collective."""
        passes = ("--cse", "--canonicalize", "--graft-shard-to-mpi")
        module = output_of(find_tool("graft-opt"), *passes, text=self.module)
        llvm = self._to_llvm(module, ["mpi.init", *self._lines, "mpi.finalize"])
        # mlir-runner cannot parse the attribute that named the MPI library.
        return re.sub(r"^module .*", "module {", llvm, count=1, flags=re.M)

    @staticmethod
    def _to_llvm(module, lines):
        start, _, end = module.rpartition("}")
        body = "\n".join(lines)
        program = f"{start}{_PRINT}\nfunc.func @main() {{\n{body}\nreturn\n}}\n}}{end}"
        return output_of(LLVM / "bin/mlir-opt", *_TO_LLVM, "--mlir-disable-threading", text=program)

    def _transfer(self, op, buffer, process):
        rank = buffer.type.count("x")
        flat = buffer
        if rank > 1:
            type = "memref<?xf32>"
            joined = f"{buffer.name} [{list(range(rank))}] : {buffer.type} into {type}"
            flat = Value(self._emit(f"memref.collapse_shape {joined}"), type)
        # The collectives have tag 0.
        tag, peer = (self._emit(f"arith.constant {n} : i32") for n in (1, process))
        world = self._emit("mpi.comm_world : !mpi.comm")
        self._emit(f"mpi.{op}({flat.name}, {tag}, {peer}, {world}) : {flat.type}, i32, i32", 0)

    def _emit(self, op, results=1):
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name}:{results} = {op}" if results else op)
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


def run_together(mains):
    """Runs each in a process of one MPI job. Returns what each has shown."""
    if len(mains) == 1:
        return [mains[0].run()]
    with tempfile.TemporaryDirectory() as folder:
        for rank, main in enumerate(mains):
            Path(folder, f"{rank}.mlir").write_text(main.compile_for_mpi())
        runner = shlex.join([*_RUNNER, f"--shared-libs={_find_mpi()}"])
        own = f"{shlex.quote(folder)}/$OMPI_COMM_WORLD_RANK"
        output_of(*Launch(len(mains)).command(["sh", "-c", f"exec {runner} {own}.mlir >{own}.out"]))
        return [_parse_output(Path(folder, f"{n}.out").read_text()) for n in range(len(mains))]


def _find_mpi():
    """mlir-runner takes only paths."""
    return re.search(r"^MPI_mpi_LIBRARY:\w+=(.*)", _CMAKE_CACHE.read_text(), re.M)[1]


def _parse_output(printed):
    return [_parse_memref(text) for text in printed.split("Unranked")[1:]]


def _parse_memref(text):
    header, _, data = text.partition("data =")
    shape = [int(n) for n in re.findall(r"\d+", re.search(r"sizes = \[(.*?)\]", header)[1])]
    return torch.tensor([float(n) for n in re.findall(r"[^\s,\[\]]+", data)]).reshape(shape)
