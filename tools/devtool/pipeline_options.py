"""A TableGen back end: the members of `TrainPipelineOptions` that belong to a pass."""

import json

from devtool.ods import Record, Records, camel_back

_PATH = "include/graft/Transforms/PipelineOptions.h.inc"
_NOTICE = "// Written by `tools/dev generate` from Passes.td. Do not edit."


def generate() -> dict[str, str]:
    """The text of the file, by its path in the checkout."""
    members: dict[str, str] = {}
    methods: list[str] = []
    for pass_ in Records("Transforms/Passes.td").of_kind("Graft_Pass"):
        options = [it for it in pass_["options"] if it.is_a("Graft_Option")]
        if options:
            # Several passes may share an option.
            members |= {_member(it): _declare(it) for it in options}
            methods += _hand_over(pass_.name, options)
    return {_PATH: "\n".join([_NOTICE, "", *members.values(), *methods, ""])}


def _member(option: Record) -> str:
    return str(option["pipelineMember"] or camel_back(option["pipelineFlag"].replace("-", "_")))


def _declare(option: Record) -> str:
    arguments = ["*this", json.dumps(option["pipelineFlag"])]
    arguments.append(f"Help({json.dumps(option['description'])})")
    if default := option["pipelineDefault"]:
        arguments.append(f"llvm::cl::init({default})")
    return f"Option<{option['type']}> {_member(option)}{{{', '.join(arguments)}}};"


def _hand_over(name: str, options: list[Record]) -> list[str]:
    fields = [f"      .{it['cppName']} = {_member(it)}," for it in options]
    return ["", f"{name}Options for{name}() const {{", "  return {", *fields, "  };", "}"]
