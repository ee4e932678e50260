"""`graft selftest`. CTest runs the whole suite, so these take a few of its cases."""

import re

import pytest
from graft.support.processes import find_tool, run_to_end


def test_prints_a_line_for_each_op_and_precision(graft, monkeypatch):
    monkeypatch.setenv("GTEST_FILTER", "Elementwise.Pow:Ranks.AnExchange*")
    result = graft("selftest", "--device", "cpu")
    assert result.status == 0, result.err
    kernels, collectives = result.out.split("Collectives among 3 ranks")
    assert re.search(r"^pow +bf16 +3 +\S+ +4\.0e-06 +pass$", kernels, re.MULTILINE)
    assert "exchange" not in kernels
    assert len(re.findall(r"^exchange +f32 +1 .* pass$", collectives, re.MULTILINE)) == 1


def test_refuses_a_device_that_is_not_there(graft, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAFT_CUDA_PLUGIN", str(tmp_path / "absent.so"))
    assert graft("selftest", "--device", "cuda").is_refusal("absent.so")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--device"], "needs a value"),
        (["--device=tpu"], "tpu"),
        (["--threads", "0"], "--threads must be"),
        (["--quick"], "unknown argument --quick"),
        (["--device=cpu", "--gtest_filter=Nothing"], "no case matches"),
    ],
)
def test_the_tool_refuses_bad_arguments(arguments, cause):
    result = run_to_end([find_tool("graft-selftest"), *arguments])
    assert result.returncode == 2
    assert cause in result.stderr
