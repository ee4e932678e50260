"""A TableGen back end: the runtime's operand readers and kernel table, from the dialect's ODS.

The files are checked in, so that the runtime builds without MLIR.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from devtool.ods import Record, Records, camel_back
from devtool.shell import DevError

_FOLDER = "lib/Runtime/Operands/Generated"
_NOTICE = "// Written by `tools/dev generate` from include/graft/Dialect/*.td. Do not edit."

# A form's flag, and the word for it in messages.
_ELEMENTS = {
    "F32": ("kF32", "f32"),
    "BF16": ("kBF16", "bf16"),
    "F16": ("kF16", "f16"),
    "I32": ("kI32", "i32"),
    "UI8": ("kU8", "u8"),
    "Graft_QuantizedType": ("kQuantized", "quantized"),
}
_LISTS = {
    "DenseI64ArrayAttr": ("std::vector<int64_t>", "integers"),
    "F64ArrayAttr": ("std::vector<float>", "reals"),
}
_SAME = {
    "AllTypesMatch": "requireType({other}, {first}.type)",
    "AllShapesMatch": "requireShape({other}, {first}.shape())",
    "AllElementTypesMatch": "requireElement({other}, {first}.type.element)",
}


@dataclass
class _Reader:
    """One op's struct."""

    name: str
    mnemonic: str
    members: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)

    def add(self, kind: str, name: str, call: str) -> None:
        self.members.append(f"{kind} {camel_back(name)}{{}};")
        self.statements.append(f"{camel_back(name)} = {call};")


def generate() -> dict[str, str]:
    """The text of each file, by its path in the checkout."""
    records = Records("Dialect/Ops.td")
    readers = [_describe(op) for op in records.of_kind("Graft_Op") if _has_kernel(op)]
    forms = list(records.of_kind("Graft_TensorOf"))
    functions = records["Graft_Function"]["enumerants"]
    files = {
        "Ops.h.inc": [
            *map(_define_form, forms),
            *(line for reader in readers for line in _declare(reader)),
        ],
        "Ops.cpp.inc": [line for reader in readers for line in _define(reader)],
        "Kernels.inc": [f'GRAFT_KERNEL({it.name}, "{it.mnemonic}")' for it in readers],
        "Functions.inc": [f'GRAFT_FUNCTION({it["symbol"]}, "{it["str"]}")' for it in functions],
    }
    return {f"{_FOLDER}/{name}": "\n".join([_NOTICE, *lines, ""]) for name, lines in files.items()}


def _traits(traits: list[Record]) -> Iterator[Record]:
    for trait in traits:
        if trait.is_a("TraitList"):
            yield from _traits(trait["traits"])
        else:
            yield trait


def _has_kernel(op: Record) -> bool:
    names = {trait.name for trait in _traits(op["traits"])}
    return bool(op["hasKernel"]) and "Graft_NoInstruction" not in names


def _form_of(tensor: Record) -> str:
    return "k" + tensor.name.removeprefix("Graft_")


def _define_form(tensor: Record) -> str:
    flags, words = zip(*(_ELEMENTS[it.name] for it in tensor["formElements"]), strict=True)
    elements = " or ".join(words).replace("f32 or bf16 or f16", "float")
    shape = tensor["summary"].partition(" of ")[0]
    return (
        f'inline constexpr Form {_form_of(tensor)}{{"a {shape} of {elements}", '
        f"{' | '.join(f'Form::{flag}' for flag in flags)}, "
        f"Form::Tokens::{tensor['formTokens']}, {tensor['formRank']}}};"
    )


def _describe(op: Record) -> _Reader:
    reader = _Reader(op.name.removeprefix("Graft_").removesuffix("Op"), op["opName"])
    traits = list(_traits(op["traits"]))
    # Every kernel is given the sequences, so they are no operand of an instruction.
    operands = [
        (name, kind)
        for name, kind in op["arguments"]
        if kind.is_a("TypeConstraint") and kind.name != "Graft_RowsType"
    ]
    counted = any(trait.name == "AttrSizedOperandSegments" for trait in traits)
    for name, kind in operands:
        _add_tensor(reader, name, kind, "input", "countedInputs" if counted else "remainingInputs")
    gradients = next((trait for trait in traits if trait.is_a("Graft_Gradients")), None)
    for name, kind in op["results"]:
        if gradients and name == "gradients":
            _add_gradients(reader, gradients["candidates"], kind["baseType"])
        else:
            _add_tensor(reader, name, kind, "output", "remainingOutputs")
    for trait in traits:
        if trait.is_a("Graft_ChangesSlotsTrait"):
            for name in trait["slots"]:
                _add_tensor(reader, name, trait["slotType"], "output", "")
    for name, kind in op["arguments"]:
        if kind.is_a("Attr"):
            _add_attribute(reader, name, kind)

    tensors = [name for name, _ in operands], [name for name, _ in op["results"]]
    for trait in traits:
        reader.statements += _check(trait, *tensors)
    return reader


def _add_tensor(reader: _Reader, name: str, kind: Record, side: str, several: str) -> None:
    member, method = "Operand", side
    if kind.is_a("Variadic"):
        member, method, kind = "std::vector<Operand>", several, kind["baseType"]
    elif kind.is_a("Optional"):
        method, kind = f"optional{side.capitalize()}", kind["baseType"]
    reader.add(member, name, f'reader.{method}("{name}", {_form_of(kind)})')


def _add_gradients(reader: _Reader, names: list[str], kind: Record) -> None:
    reader.members += [f"Operand {camel_back(name)}Gradient{{}};" for name in names]
    places = ", ".join(f"{{&{camel_back(it)}, &{camel_back(it)}Gradient}}" for it in names)
    reader.statements.append(f"reader.gradientOutputs({{{places}}}, {_form_of(kind)});")


def _add_attribute(reader: _Reader, name: str, attribute: Record) -> None:
    is_optional = attribute.is_a("OptionalAttr")
    default = attribute["defaultValue"] if attribute.is_a("DefaultValuedAttr") else None
    base = attribute["baseAttr"] if is_optional or default else attribute
    # These name slots, modules and gradients, which a kernel gets as tensors or not at all.
    if base.name in ("FlatSymbolRefAttr", "StrAttr", "StrArrayAttr"):
        return
    if base.is_a("Graft_RealAttr"):
        kind, call = "double", f'real("{name}", Range::{base["range"]})'
    elif base.is_a("Graft_IntAttr"):
        kind, call = "int64_t", f'integer("{name}", {base["least"]})'
    elif base.name == "UnitAttr":
        kind, call = "bool", f'flag("{name}")'
    elif base.name == "Graft_Function":
        kind, call = "ScalarFunction", f'function("{name}")'
    elif base.name in _LISTS:
        kind, call = _LISTS[base.name][0], f'{_LISTS[base.name][1]}("{name}")'
    else:
        raise DevError(f"the runtime cannot read {name} of {reader.mnemonic}, a {base.name}")

    if is_optional:
        kind, default = f"std::optional<{kind}>", "{}"
    if default:
        call = f'has("{name}") ? reader.{call} : {kind}({"" if default == "{}" else default})'
    reader.add(kind, name, f"reader.{call}")


def _check(trait: Record, operands: list[str], results: list[str]) -> list[str]:
    """What the runtime requires of an op that has this trait."""
    for kind, template in _SAME.items():
        if trait.is_a(kind):
            return _compare(template, trait["values"])
    if trait.name == "Graft_SameShapes":
        return _compare(_SAME["AllShapesMatch"], operands + results)
    if trait.name == "Graft_AddendIsLikeResult":
        return _compare(_SAME["AllTypesMatch"], ["result", "addend"])
    if trait.is_a("Graft_ChangesSlotsTrait"):
        return _compare(_SAME["AllShapesMatch"], trait["slots"])
    if trait.is_a("Graft_Dims"):
        tensors = (f'{{&{camel_back(name)}, "{letters}"}}' for name, letters in trait["dims"])
        return [f"reader.requireDims({{{', '.join(tensors)}}});"]
    if trait.is_a("Graft_OverwritesTrait"):
        return [
            f"reader.allowInPlace({camel_back(result)}, {{{', '.join(map(camel_back, names))}}});"
            for result, names in zip(results, trait["overwritten"], strict=True)
        ]
    return []


def _compare(template: str, names: list[str]) -> list[str]:
    first, *others = map(camel_back, names)
    return [f"reader.{template.format(first=first, other=other)};" for other in others]


def _declare(reader: _Reader) -> list[str]:
    members = [f"explicit {reader.name}(OperandReader &reader);", *reader.members]
    return ["", f"struct {reader.name} {{", *(f"  {member}" for member in members), "};"]


def _define(reader: _Reader) -> list[str]:
    head = f"{reader.name}::{reader.name}(OperandReader &reader) {{"
    return ["", head, *(f"  {statement}" for statement in reader.statements), "}"]
