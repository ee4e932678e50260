"""Gives graft-opt mutated IR, and graft-translate what comes of it.

Each must succeed, or decline with a diagnostic. A seed's first line is a comment with its passes.
"""

import argparse
import collections
import os
import random
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

_CPU_SECONDS = 20
# MLIR's library has no sanitizer, so it would not unpoison what its inline allocators poison, and
# its own leaks are not ours. The address space of a sanitized program cannot be limited.
_ASAN_OPTIONS = "exitcode=99:allow_user_poisoning=0:detect_leaks=0:hard_rss_limit_mb=4096"
_DECLINED = 2
_EDGES = (0, 1, 2, 3, -1, 7, 64, 2**20, 2**31, 2**36, 2**62, 2**63 - 1, -(2**63))
_NUMBER = r"(?:(?<=[ <\[(])|(?<=[\d?]x))-?\d+(?![\d.e])"
# Words that can stand for each other.
_KINDS = (
    r"%[\w#]+",
    r"@[\w.]+",
    r"(?<![#!])graft\.\w+",
    r"tensor<[^<>]*>",
    r"(?:bf|f|i)(?:8|16|32|64)\b",
    r'"[^"\n]*"',
    r"-?\d+\.\d+(?:e[-+]?\d+)?",
    r"\w+(?= = )",
    r"[#!]graft\.\w+<[^<>]*>",
    r"array<[^<>]*>|\[[-\d, ]*\]",
)
_ODD_WORDS = ("tensor<f32>", "tensor<?xf32>", "tensor<?x?xf32>", "tensor<0xf32>", "tensor<*xf32>")
_ODD_WORDS += ("i1", "f64", "index", '""', "unit", "[]", "array<i64>", "0.0", "-1.0", "1.0e300")


def _replace(text, pattern, draw_word, generator):
    """Once, or in the rest of its line, or everywhere. The last two often leave the IR valid."""
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    match = generator.choice(matches)
    word = str(draw_word(match.group(), [it.group() for it in matches]))
    line_end = text.find("\n", match.end())
    start, end = generator.choice([match.span(), (match.start(), line_end), (0, len(text))])
    for other in reversed(matches):
        if start <= other.start() < end and other.group() == match.group():
            text = text[: other.start()] + word + text[other.end() :]
    return text


def _change_number(text, generator):
    def draw(old, _):
        return generator.choice([*_EDGES, *(int(old) + 1, int(old) - 1, int(old) * 2) * 2])

    return _replace(text, _NUMBER, draw, generator)


def _change_word(text, generator):
    def draw(_, words):
        return generator.choice(_ODD_WORDS if generator.random() < 0.25 else words)

    return _replace(text, generator.choice(_KINDS), draw, generator)


def _change_operand(text, generator):
    """To an earlier value of the same type."""
    definitions = list(re.finditer(r"(%\w+) = .* (\S+)$", text, re.MULTILINE))
    if not definitions:
        return text
    index = generator.randrange(len(definitions))
    old, start = definitions[index], definitions[index].end()
    alike = [it[1] for it in definitions[:index] if it[2] == old[2]][-6:] or [old[1]]
    uses = generator.choice([1, 0])
    return text[:start] + re.sub(rf"{old[1]}\b", generator.choice(alike), text[start:], count=uses)


def _change_attribute(text, generator):
    """Drops one, or gives another op a copy."""
    attributes = list(re.finditer(r"(?<=[{ ])[\w.]+ = (?:<[^>\n]*>|[^,{}<\n])+(?=[,}])", text))
    if not attributes:
        return text
    first, second = generator.choice(attributes), generator.choice(attributes)
    if generator.random() < 0.5:
        return f"{text[: first.start()]}{second.group()}, {text[first.start() :]}"
    return f"{text[: first.start()]}dropped{text[first.end() :]}"


def _change_line(text, generator):
    """Drops, repeats or moves one."""
    lines = text.split("\n")
    source = generator.randrange(len(lines))
    line = lines.pop(source) if generator.random() < 0.7 else lines[source]
    if generator.random() < 0.6:
        lines.insert(max(source + generator.randint(-8, 8), 0), line)
    return "\n".join(lines)


def _mutate(seed, generator):
    passes, _, text = seed.partition("\n")
    changes = (_change_number, _change_word, _change_operand, _change_attribute, _change_line)
    for change in generator.choices(changes, (3, 4, 2, 2, 2), k=generator.choice([1, 1, 1, 2, 3])):
        text = change(text, generator)
    return f"{passes}\n{text}"


def _limit():
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))


def _crashes_upstream(text, tools):
    """Whether it has nothing of Graft's, and cannot even be parsed and verified."""
    if "graft." in text:
        return False
    command = [tools / "graft-opt"]
    result = subprocess.run(command, input=text.encode(), capture_output=True, preexec_fn=_limit)
    return result.returncode not in (0, _DECLINED)


def _check(text, tools):
    """How far it got, and what went wrong if anything did."""
    passes = text.partition("\n")[0].removeprefix("// ")
    steps = [("graft-opt", "--mlir-disable-threading", f"--pass-pipeline={passes}")]
    if "graft-plan-memory" in passes or passes == "builtin.module()":
        steps.append(("graft-translate", "--graft-to-program"))
    data = text.encode()
    for tool, *arguments in steps:
        command = [tools / tool, *arguments]
        result = subprocess.run(command, input=data, capture_output=True, preexec_fn=_limit)
        errors = result.stderr.decode(errors="replace")
        if result.returncode == _DECLINED and "error: " in errors:
            return f"declined by {tool}", None
        if result.returncode != 0:
            if _crashes_upstream(text, tools):
                return "crashed in MLIR's own parser", None
            return "findings", f"{tool} ended with {result.returncode}\n{errors[:2000]}"
        data = result.stdout
    return "accepted", None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of the sanitized tools")
    parser.add_argument("seeds", type=Path, help="a folder from seeds.py")
    parser.add_argument("findings", type=Path, help="the folder for inputs that fail")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    options = parser.parse_args()
    os.environ["ASAN_OPTIONS"] = _ASAN_OPTIONS

    seeds = [path.read_text() for path in sorted(options.seeds.iterdir())]
    # Lit's inputs are many and small, and most are invalid already.
    weights = [len(seed) ** 0.5 for seed in seeds]
    outcomes = collections.Counter()
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        name = f"ir-{options.seed}-{outcomes.total()}"
        generator = random.Random(name)
        text = _mutate(generator.choices(seeds, weights)[0], generator)
        outcome, fault = _check(text, options.tools)
        outcomes[outcome] += 1
        if fault:
            path = options.findings / f"{name}.mlir"
            path.write_text(text)
            print(f"{path}: {fault}", flush=True)
    print(f"seed {options.seed}: {outcomes.total()} runs, {dict(outcomes)}")
    return 1 if outcomes["findings"] else 0


if __name__ == "__main__":
    sys.exit(main())
