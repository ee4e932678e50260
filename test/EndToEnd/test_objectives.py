"""Objectives that are plain ops on the head's losses give PyTorch's loss, metrics and gradients."""

import pytest
from randomized_graphs import VOCABULARY
from randomized_passes import check_passes

ATTENTION, FEED_FORWARD = 7, 9
MESHES = {"alone": "", "tp2-pp2": "tp=2 pp=2", "dp2": "dp=2 zero=3"}


def choosing(**head):
    """Two blocks, and then these choices for the head. Every other choice is the simplest."""
    choices = {f"op{index}": kind for index, kind in enumerate([ATTENTION, FEED_FORWARD] * 2)}
    choices |= {f"head {name}": value for name, value in head.items()}
    choices[f"head trains {(VOCABULARY, 8)}"] = head["trains"]
    return lambda name, *options, plain=0: choices.get(name, options[0])


def heads_in(program, function):
    functions = program.get("ranks", [program])[-1]["functions"]
    return sum(it["op"] == "linear_cross_entropy" for it in functions[function]["instructions"])


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("trains", [False, True], ids=["frozen", "trained"])
@pytest.mark.parametrize("objective", ["weighted", "curved"])
def test_the_head_runs_again_only_if_it_must(tmp_path, objective, trains, mesh):
    draw = choosing(objective=objective, trains=trains, normalizer="sequences")
    pipeline = f"--graft-train-pipeline=lora=false token-capacity=80 loss-chunk=7 {MESHES[mesh]}"
    program = check_passes(draw, [pipeline], tmp_path)
    assert heads_in(program, "forward") == 1
    assert heads_in(program, "backward") == (trains and objective == "curved")


@pytest.mark.parametrize("tp", [1, 2])
def test_an_unfused_loss_takes_any_objective_too(tmp_path, tp):
    draw = choosing(objective="curved", trains=True, normalizer="tokens")
    pipeline = f"--graft-train-pipeline=lora=false token-capacity=80 fuse-loss=false tp={tp}"
    assert heads_in(check_passes(draw, [pipeline], tmp_path), "forward") == 0
