"""`tools/dev gpu-check` on the host harness: it passes as things are, and finds planted faults."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from graft.support.processes import find_tool

ROOT = Path(__file__).parents[2]
TOOLS = Path(find_tool("graft-run")).resolve().parent
VARIANTS = ("portable", "hopper", "hopper-attention", "hopper-matmul")


def import_part(name):
    with pytest.MonkeyPatch.context() as patch:
        for folder in ("tools", "benchmarks"):
            patch.syspath_prepend(ROOT / folder)
        return importlib.import_module(f"gpu_check.{name}")


@dataclass
class Call:
    status: int
    output: str
    report: Path

    @property
    def results(self):
        return json.loads((self.report / "results.json").read_text())

    @property
    def statuses(self):
        """Of the steps of this call."""
        return {name: it["status"] for name, it in self.results.items() if it["is_from_this_call"]}

    def failed_tensors(self, trainer):
        keys = self.results[f"gradients-{trainer}"]["figures"]["failed"]
        return [key.removeprefix("base_model.model.model.") for key in keys]


@dataclass
class Machine:
    """An emulated Hopper GPU, with the bundle and what earlier calls have left."""

    folder: Path

    def run(self, *options, tools=TOOLS, **variables):
        places = {"bundle": "bundle.zip", "work": "work"}
        words = [f"--{option}={self.folder / name}" for option, name in places.items()]
        harness = {
            "GRAFT_CUDA_PLUGIN": str(TOOLS / "libgraft-cuda-emulated.so"),
            "GRAFT_EMULATED_SM": "90",
            "OUT": str(self.folder / "report"),
        }
        command = [sys.executable, ROOT / "tools/dev", "gpu-check", "run", f"--tools={tools}"]
        process = subprocess.run(
            [*command, *words, "--minutes=30", *options],
            env=os.environ | harness | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(process.stdout)
        return Call(process.returncode, process.stdout, self.folder / "report")

    def edit_program(self, edit):
        path = self.folder / "work" / "benchmark" / "program.json"
        program = json.loads(path.read_text())
        edit(program)
        path.write_text(json.dumps(program))


@pytest.fixture(scope="module")
def first_call(tmp_path_factory, cuda_toolkit):
    folder, content = tmp_path_factory.mktemp("machine"), tmp_path_factory.mktemp("bundle")
    import_part("bundle").write_benchmarks(import_part("shapes").SHAPES["tiny"], content)
    shutil.make_archive(folder / "bundle", "zip", content)
    return Machine(folder).run("--steps", "gradients-*")


@pytest.fixture
def machine(first_call, tmp_path):
    """As the first call has left it."""
    return Machine(shutil.copytree(first_call.report.parent, tmp_path / "machine"))


def test_all_kernels_and_the_peer_have_the_references_gradients(first_call):
    assert first_call.status == 0
    trainers = (*VARIANTS, "peer", "qlora")
    steps = [f"{verb}-{trainer}" for verb in ("train", "gradients") for trainer in trainers]
    steps.append("train-peer-qlora")
    assert first_call.statuses == dict.fromkeys(["weights", "reference", "device", *steps], "pass")
    bounds = first_call.results["reference"]["figures"]["bounds"]
    assert len(bounds) == 2 * 7 * 2
    assert max(bounds.values()) < 0.05
    # The last to be checked is held to all the others.
    compared = first_call.results["gradients-hopper-matmul"]["figures"]["errors"]
    assert compared.keys() == {"fp32", "portable", "hopper", "hopper-attention", "peer"}


def test_the_report_has_a_summary_figures_and_logs(first_call):
    files = {path.name: path.read_text() for path in first_call.report.iterdir()}
    assert files.keys() == {"summary.txt", "results.json", "log.txt"}
    assert first_call.output.startswith(files["summary.txt"])
    assert first_call.results["train-hopper"]["figures"]["tokens_per_second"] > 0
    assert "GRAFT_HOPPER_ATTENTION=always GRAFT_HOPPER_MATMUL=never" in files["log.txt"]


def test_a_fault_in_a_persistent_kernels_second_tile_fails(machine):
    steps = ("gradients-portable", "gradients-hopper-*")
    call = machine.run("--steps", *steps, GRAFT_EMULATED_FAULT="second-tile")
    assert call.status == 1
    # The weights and the reference are not made again, and every timing is still taken.
    assert call.statuses == {
        "device": "pass",
        "train-portable": "pass",
        "gradients-portable": "pass",
        "train-hopper-attention": "pass",
        "gradients-hopper-attention": "FAIL",
        "train-hopper-matmul": "pass",
        "gradients-hopper-matmul": "FAIL",
    }
    assert call.failed_tensors("hopper-attention")
    assert call.failed_tensors("hopper-matmul")
    assert "gradients-peer (earlier)" in (call.report / "summary.txt").read_text()


def test_that_fault_is_in_no_first_tile(machine):
    variables = {"GRAFT_EMULATED_FAULT": "second-tile", "GRAFT_EMULATED_MULTIPROCESSORS": "132"}
    assert machine.run("--steps", "gradients-hopper-*", **variables).status == 0


def test_a_fault_in_one_adapters_gradient_fails(machine):
    def scale_by_a_tenth_too_much(program):
        # The gradient of the adapter's inner activations, from which A's is summed.
        (instruction,) = (
            it
            for it in program["functions"]["backward"]["instructions"]
            if (it["op"], it["location"]) == ("joint_matmul", "model.layers.0.self_attn.k_proj")
        )
        instruction["attributes"]["scales"][0] *= 1.1

    machine.edit_program(scale_by_a_tenth_too_much)
    call = machine.run("--steps", "gradients-portable")
    assert call.status == 1
    assert call.failed_tensors("portable") == ["layers.0.self_attn.k_proj.lora_A.weight"]
    assert "layers.0.self_attn.k_proj.lora_A is" in call.output


def test_a_skipped_layer_fails(machine):
    def skip_the_first_layer(program):
        def is_skipped(instruction):
            return f"{instruction['location']}.".startswith("model.layers.0.")

        functions = [program["functions"][name] for name in ("forward", "backward")]
        layer = list(filter(is_skipped, functions[0]["instructions"]))
        before, after = layer[0]["inputs"][0], layer[-1]["outputs"][0]
        for function in functions:
            function["instructions"] = [it for it in function["instructions"] if not is_skipped(it)]
            for it in function["instructions"]:
                it["inputs"] = [before if buffer == after else buffer for buffer in it["inputs"]]

    machine.edit_program(skip_the_first_layer)
    call = machine.run("--steps", "gradients-portable")
    assert call.status == 1
    assert call.statuses["train-portable"] == "pass"
    # Not only its own gradients are off, which are zero, but all those of the next layer too.
    assert len(call.failed_tensors("portable")) == 2 * 7 * 2


def test_a_switch_that_changes_nothing_fails(machine, tmp_path):
    tools = wrap_tool(tmp_path, "graft-run", "export GRAFT_HOPPER_MATMUL=never")
    call = machine.run("--steps", "gradients-hopper-matmul", tools=tools)
    assert call.statuses["gradients-hopper-matmul"] == "FAIL"
    assert "no other kernel ran" in call.output


def test_a_crashed_suite_costs_neither_the_other_suites_nor_the_timings(machine, tmp_path):
    crash = 'case "$*" in *--device*=Rotary.*) kill -SEGV $$;; esac'
    options = ("--cases", "Rotary.*:Comparison.*", "--steps", "conformance", "time-*", "profile")
    call = machine.run(*options, tools=wrap_tool(tmp_path, "graft-selftest", crash))
    assert call.status == 1
    conformance = call.results["conformance Rotary.*:Comparison.*"]
    assert conformance["status"] == "FAIL"
    assert conformance["figures"]["passed"] > 0
    (failure,) = conformance["figures"]["failures"]
    assert failure.startswith("Rotary.")
    assert failure.endswith("SIGSEGV")

    attention = call.results["time-attention"]["figures"]["seconds"]
    for column in ("SDPA flash", "portable", "hopper-attention"):
        assert attention[column].keys() == {"forward", "backward"}
    matmuls = call.results["time-matmul"]["figures"]["seconds"]
    assert [len(column) for column in matmuls.values()] == [8, 9, 9]
    assert all(seconds > 0 for column in matmuls.values() for seconds in column.values())
    assert "attention_grad" in call.results["profile"]["details"]


def test_more_memory_than_was_planned_fails(machine, tmp_path):
    plan = json.dumps({"ranks": [{"memory": {"weights": 1000}}]})
    tools = wrap_tool(tmp_path, "graft-run", f"""[ "$1" = --plan ] && echo '{plan}' && exit""")
    assert machine.run("--steps", "train-portable", tools=tools).status == 1


def test_a_run_repeats_its_bits_and_other_bits_fail(machine, tmp_path):
    assert machine.run("--steps", "repeat", GRAFT_EMULATED_SM="80").status == 0
    other_rate = """grep -qs cuda_graphs "$1" && sed -i 's/0.0002/0.0003/' "$1" """
    tools = wrap_tool(tmp_path, "graft-run", other_rate)
    call = machine.run("--steps", "repeat", tools=tools, GRAFT_EMULATED_SM="80")
    assert "other bits when trained without graphs\n" in call.output


def test_without_hopper_its_steps_do_not_apply(machine):
    call = machine.run("--steps", "gradients-hopper", GRAFT_EMULATED_SM="80")
    assert call.status == 0
    assert call.statuses["train-hopper"] == "n/a"
    assert "1 pass, 2 n/a" in call.output


def test_a_peer_that_runs_out_of_memory_saves_some_and_says_so(machine, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    peer = importlib.import_module("peer")

    class CrampedPeer(peer.Peer):
        def __init__(self, model, quant, rows, settings, device):
            if not settings.chunked_loss:
                raise torch.OutOfMemoryError
            super().__init__(model, quant, rows, settings, device)

    monkeypatch.setattr(peer, "Peer", CrampedPeer)
    benchmark = import_part("benchmark").Benchmark(machine.folder / "work" / "benchmark")
    settings = peer.Settings("bfloat16", micro_batch_rows=2)
    result = import_part("peer_runs").train_peer(benchmark, "peer-2", settings, {})
    assert result.line.endswith("eager, micro-batch 2, chunked loss")


def wrap_tool(folder, name, line):
    """A folder of tools, in which `name` runs a line of shell first."""
    for tool in ("graft-run", "graft-selftest"):
        script = folder / tool
        script.write_text(
            f'#!/bin/sh\n{line if tool == name else ""}\nexec "{TOOLS / tool}" "$@"\n'
        )
        script.chmod(0o755)
    return folder


@pytest.mark.parametrize("name", ["llama-full", "qwen3-qlora"])
def test_a_parity_run_can_move_and_notices_a_wrong_gradient(lab, tmp_path, name):
    bundle = import_part("bundle")
    bundle.write_parity_run(lab, bundle.RECIPES[name], tmp_path / "here" / "parity" / name)
    folder = (tmp_path / "here").rename(tmp_path / "there") / "parity" / name
    assert str(tmp_path.parent) not in (folder / "job.json").read_text()

    def check():
        runner = import_part("commands").Runner(TOOLS, "cpu")
        return import_part("parity").check_parity(runner, import_part("variants").PORTABLE, folder)

    assert check().status == "pass"
    expected = torch.load(folder / "expected.pt")
    next(iter(expected["reference"]["first_gradients"].values())).mul_(1.01)
    torch.save(expected, folder / "expected.pt")
    result = check()
    assert result.status == "FAIL"
    assert "gradient 9.9e-03 of 1.0e-03" in result.line


def test_randomized_runs_are_held_to_the_cpu(lab, tmp_path):
    folder = tmp_path / "drawn"
    import_part("bundle").write_randomized_run(lab, 1, folder / "1")
    job = json.loads((shutil.copytree(folder / "1", folder / "2") / "job.json").read_text())
    (folder / "2" / "job.json").write_text(json.dumps(job | {"learning_rate": 2e-3}))
    runner = import_part("commands").Runner(TOOLS, "cpu")
    result = import_part("parity").check_randomized_runs(
        runner, import_part("variants").DEFAULT, folder
    )
    assert (result.status, result.line) == ("FAIL", "1 of 2 runs match the CPU's")
    assert result.details.startswith("seed 2: ")


def test_a_missing_bundle_is_refused(tmp_path):
    call = Machine(tmp_path).run()
    assert call.status == 2
    assert "gpu-check prepare" in call.output
