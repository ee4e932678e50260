"""Shuffles all the passes, and then follows each refusal's advice until the order is accepted.

That order must give the numbers of the pipeline's, and do its rewrites or say why not.
"""

import random
import re

import pytest
import torch
from graft.support.processes import find_tool
from matching import TOLERANCES
from randomized_graphs import VOCABULARY, Graph
from randomized_passes import (
    MESH_PASSES,
    NOISE,
    PASSES,
    DeclinedError,
    assert_matches,
    make_rows,
    run_program,
    run_tool,
)

# These change the model. The reference is the pipeline's order, which other tests hold to PEFT.
_MODEL_PASSES = {
    f"--graft-resize-vocabulary=size={VOCABULARY + 3}": 0.15,
    "--graft-lora=r=2": 0.3,
    "--graft-lora=r=2 use-dora": 0.2,
    "--graft-train-tokens=tokens=3,7": 0.1,
    "--graft-quantize=head": 0.3,
    "--graft-regularize-loss=label-smoothing=0.25": 0.2,
}
_OTHER_PASSES = dict.fromkeys(
    (
        "--graft-sft-objective",
        "--graft-disable-dropout",
        "--graft-round-attention",
        "--graft-report-primitives",
        "--graft-draw=output=/dev/null",
    ),
    0.2,
)
_MESH_CHANCES = {it: 0.15 for it in PASSES if it.startswith(MESH_PASSES)}
# The op that shows each pass's work.
_SIGNS = {
    "graft-fuse-linear-cross-entropy": "linear_cross_entropy",
    "graft-prune-tokens": "select_tokens",
    "graft-fuse-products": "joint_matmul",
    "graft-tile-feed-forward": "for_tiles",
    "graft-fuse-accumulation": "accumulate_weight_grad",
    "graft-offload": "fetch",
}
_ADVICE = re.compile(r"error: (graft-\S+) (must run before|needs) .*?(graft-[a-z-]+)")
_MOST_REFUSALS = 200


def _flag(pass_):
    return pass_.removeprefix("--").partition("=")[0]


def _optimize(graph, passes):
    return run_tool(find_tool("graft-opt"), *passes, text=graph.text)


def _translate(result):
    return run_tool(find_tool("graft-translate"), "--graft-to-program", text=result.stdout).stdout


def _follow_advice(graph, passes):
    """Reorders `passes`. Returns the process that took them, or none, and the refusals' number."""
    for refusals in range(_MOST_REFUSALS):
        try:
            return _optimize(graph, passes), refusals
        except DeclinedError as error:
            advice = _ADVICE.search(str(error))
            if not advice:
                print("graft-opt", *map(repr, passes), "\n", str(error)[:1000])
                return None, refusals + 1
        flags = [_flag(it) for it in passes]
        late, relation, other = advice.groups()
        if relation == "needs":
            passes.insert(flags.index(other), passes.pop(flags.index(late)))
        else:
            # The other may not have been named: a pass that works on ranks localizes.
            source = len(flags) - 1 - flags[::-1].index(late)
            target = flags.index(other) if other in flags[:source] else source - 1
            passes.insert(target, passes.pop(source))
    raise AssertionError(f"the advice leads nowhere: {passes}")


def _assert_alike(actual, reference):
    (steps, dump), (expected_steps, expected_dump) = actual, reference
    for step, expected in zip(steps, expected_steps, strict=True):
        for key in {"loss", "eval_loss", "grad_norm"} & expected.keys():
            tolerance = TOLERANCES[key.removeprefix("eval_")]
            assert step[key] == pytest.approx(expected[key], rel=tolerance), key
    names = {name for name in expected_dump if name.endswith(".grad")}
    assert names == {name for name in dump if name.endswith(".grad")}
    floor = NOISE * expected_steps[0]["grad_norm"]
    for name in names:
        error = torch.dist(dump[name], expected_dump[name])
        assert error <= TOLERANCES["gradient"] * expected_dump[name].norm() + floor, name


def _assert_nothing_is_skipped(passes, result, expected):
    for flag, op in _SIGNS.items():
        if flag in map(_flag, passes) and f"graft.{op} " in expected.stdout:
            assert f"graft.{op} " in result.stdout or flag in result.stderr, f"{flag} did nothing"


def _in_pipeline_order(passes, shuffled):
    """Whether the held-out loss is regularized is the one thing that an order may choose."""
    regularize, evaluate = (
        next((it for it in passes if _flag(it) == flag), None)
        for flag in ("graft-regularize-loss", "graft-add-evaluate")
    )
    passes = list(passes)
    if regularize and shuffled.index(regularize) > shuffled.index(evaluate):
        passes.remove(regularize)
        passes.insert(passes.index(evaluate) + 1, regularize)
    return passes


def check_order(draw, folder):
    """Returns what happened."""
    rows = make_rows()
    graph = Graph(draw, rows)
    (folder / "graph.mlir").write_text(graph.text)
    chances = _MODEL_PASSES | _OTHER_PASSES | PASSES | _MESH_CHANCES
    chosen = {
        _flag(it): it for it, chance in chances.items() if chance == 1 or draw.flag(it, chance)
    }
    ordered = list(chosen.values())
    passes = sorted(ordered, key=lambda it: random.Random(f"{draw.seed} {it}").random())

    result, refusals = _follow_advice(graph, passes)
    traits = ["a refused order"] * refusals
    if not result:
        return [*traits, "a refusal for another reason"]
    print("graft-opt", *map(repr, passes))
    try:
        program = _translate(result)
    except DeclinedError as error:
        print(error)
        return [*traits, "a refusal to translate"]
    numbers = run_program(graph, rows, program, folder)

    ordered = _in_pipeline_order(ordered, passes)
    try:
        _assert_nothing_is_skipped(passes, result, _optimize(graph, ordered))
    except DeclinedError:
        traits.append("no pipeline to compare with")
    if _MODEL_PASSES.keys().isdisjoint(passes):
        graph.loss.backward()
        assert_matches(graph, *numbers)
        return [*traits, "PyTorch's numbers"]
    plain = [it for it in ordered if it in _MODEL_PASSES or chances[it] == 1]
    (folder / "plain").mkdir(exist_ok=True)
    expected = run_program(graph, rows, _translate(_optimize(graph, plain)), folder / "plain")
    _assert_alike(numbers, expected)
    return [*traits, "the pipeline's numbers"]
