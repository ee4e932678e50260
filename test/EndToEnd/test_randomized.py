"""The combinations that nobody thought of. `--randomized-runs 100:200` picks seeds."""

import shutil

import pytest
from drawing import Draw, check_and_shrink
from graft.support import processes
from randomized_orders import check_order
from randomized_passes import check_graph
from randomized_runs import check_run


def pytest_generate_tests(metafunc):
    for kind in ("run", "graph", "order"):
        if f"{kind}_seed" in metafunc.fixturenames:
            first, end = map(int, metafunc.config.getoption(f"--randomized-{kind}s").split(":"))
            seeds = range(first, end)
            metafunc.parametrize(f"{kind}_seed", seeds, ids=[f"{kind}{seed}" for seed in seeds])


@pytest.fixture(autouse=True)
def _start_tools_without_forking(monkeypatch):
    """A hook in the child makes Python copy this large process for each of a run's many tools."""
    monkeypatch.setattr(processes, "_die_with_parent", lambda _ending: None)


@pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|fan_in_fan_out|save_embedding_layers)")
def test_a_randomized_run_matches_pytorch(
    lab, request, tmp_path_factory, record_property, run_seed
):
    if has_gpus := shutil.which("nvcc") is not None:
        request.getfixturevalue("emulated_gpus")

    def check(draw):
        return check_run(draw, lab, tmp_path_factory.mktemp("drawn"), has_gpus=has_gpus)

    for trait in check_and_shrink(check, run_seed):
        record_property("trait", trait)


def test_randomized_passes_keep_the_numbers_or_decline(tmp_path, record_property, graph_seed):
    for trait in check_and_shrink(lambda draw: check_graph(draw, tmp_path), graph_seed):
        record_property("trait", trait)


def test_any_order_of_passes_is_right_or_refused(tmp_path, record_property, order_seed):
    for trait in check_and_shrink(lambda draw: check_order(draw, tmp_path), order_seed):
        record_property("trait", trait)


def test_a_failure_shrinks_to_the_choices_that_cause_it():
    def check(draw):
        choices = {name: draw(name, *range(1000)) for name in "abcde"}
        assert not (choices["b"] and choices["d"])

    cause = {name: Draw(0)(name, *range(1000)) for name in "bd"}
    with pytest.raises(AssertionError) as failure:
        check_and_shrink(check, 0)
    assert failure.value.__notes__ == [f"seed 0 shrinks to {cause}"]
