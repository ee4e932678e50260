"""docs/guide/plugins.md's commands build examples/own-op, whose op then trains as in PyTorch."""

import json
import subprocess
from dataclasses import replace
from unittest import mock

import pytest
import torch
from graft.planning import planner
from graft.support.processes import run_to_end
from graft.toolchain import runtime
from graft.toolchain.mpirun import Launch
from graft_runs import read_metrics
from laboratory import Lab
from manual_pages import DOCS
from matching import TOLERANCES, errors
from outside_projects import code_not_from_the_examples, follow, shell
from recipes import LLAMA, Recipe

PAGE = DOCS / "guide/plugins.md"
BETA = 2.5
RECIPE = Recipe(LLAMA, tp=2)


class Swish(torch.nn.Module):
    def forward(self, gate):
        return gate * torch.sigmoid(BETA * gate)


class SwishLab(Lab):
    """Both sides have the example's activation. Graft's has it from the installed tools."""

    def __init__(self, lab, folder, new_folder):
        super().__init__(new_folder)
        self.model_dir, self.adapter_dir = lab.model_dir, lab.adapter_dir
        self._folder = folder

    def network(self, recipe):
        network = super().network(recipe)
        for module in list(network.modules()):
            if hasattr(module, "act_fn"):
                module.act_fn = Swish()
        return network

    def graft_again(self, recipe):
        tools, built = self._folder / "installed/bin", self._folder / "own-op"
        kernels = f"--load-kernels={built}/libOwnKernels.so"
        pipeline_command, child_process = planner.pipeline_command, runtime.child_process

        def compile_with_plugin(pipeline, settings, *paths):
            hook = {"after-raising": f"own-swiglu{{beta={BETA}}}"}
            _, *arguments = pipeline_command(pipeline, settings | hook, *paths)
            plugin = f"--load-dialect-plugin={built}/libOwnPlugin.so"
            return [tools / "graft-opt", plugin, kernels, *arguments]

        def run_with_kernels(command, **settings):
            *launcher, _, job = command
            return child_process([*launcher, tools / "graft-run", kernels, job], **settings)

        with (
            mock.patch.object(planner, "pipeline_command", compile_with_plugin),
            mock.patch.object(runtime, "child_process", run_with_kernels),
        ):
            return super().graft_again(recipe)


@pytest.fixture(scope="module")
def folder(lab, tmp_path_factory):
    """The page's commands include the example's own lit tests."""
    return follow(PAGE, tmp_path_factory.mktemp("outside"), lab.model_dir(LLAMA), RECIPE.rows)


@pytest.fixture(scope="module")
def swish_lab(lab, folder, tmp_path_factory):
    return SwishLab(lab, folder, tmp_path_factory.mktemp)


def test_the_pages_run_trains_with_the_op(folder):
    assert '"op":"own.swiglu_grad"' in (folder / "job/program.json").read_text()
    assert len(read_metrics(folder / "run")) == 3
    assert (folder / "run/adapter_model.safetensors").exists()


def test_the_pages_code_is_from_the_example():
    assert code_not_from_the_examples(PAGE) == []


def test_two_ranks_match_pytorch_with_the_op_and_not_without(lab, swish_lab):
    swish_lab.assert_matches_oracle(RECIPE)
    without = errors(swish_lab.graft(RECIPE), lab.oracle(RECIPE.simplest_equivalent()))
    assert all(without[key] > limit for key, limit in TOLERANCES.items())


TILED = {"gradient_checkpointing": True, "feed_forward_tile": 16}
COMBINATIONS = {
    "nf4": {"quant": "nf4"},
    "full-tiled-one-device": {"targets": None, "tp": 1} | TILED,
    "nf4-tiled-pp2": {"quant": "nf4", "pp": 2} | TILED,
    "bfloat16-recomputed": {"dtype": "bfloat16", "gradient_checkpointing": True},
    "zero3-offloaded": {"tp": 1, "dp": 2, "zero": 3, "offload": "all"},
}


@pytest.mark.parametrize("name", COMBINATIONS)
def test_it_combines_with_other_techniques(swish_lab, name):
    swish_lab.assert_matches_oracle(replace(RECIPE, **COMBINATIONS[name]))


def test_the_plugin_holds_no_graft_and_the_kernels_need_no_mlir(folder):
    assert "U graft::Adjoints::add(" in shell("nm -DC own-op/libOwnPlugin.so", folder)
    assert "MLIR" not in shell("ldd own-op/libOwnKernels.so", folder)


def refusal(command):
    """The one error of a command that took no step."""
    result = run_to_end(command)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (error,) = (line for line in result.stderr.splitlines() if "graft-run: error: " in line)
    return error


def test_a_mesh_without_the_kernels_fails_once(folder, tmp_path):
    job = json.loads((folder / "job/job.json").read_text())
    path = tmp_path / "job.json"
    path.write_text(json.dumps({key: job[key] for key in ("program", "model", "train_rows")}))
    command = Launch(2).command([folder / "installed/bin/graft-run", path])
    assert "no kernel is registered for 'own.swiglu" in refusal(command)
    assert "cannot load the kernels 'absent.so'" in refusal([*command, "--load-kernels=absent.so"])


@pytest.mark.usefixtures("emulated_gpus")
def test_a_gpu_refuses_a_kernel_for_the_cpu(folder, tmp_path):
    request = tmp_path / "request.json"
    request.write_text(json.dumps({"program": str(folder / "job/program.json"), "device": "cuda"}))
    kernels = f"--load-kernels={folder}/own-op/libOwnKernels.so"
    error = refusal([folder / "installed/bin/graft-run", kernels, "--plan", request])
    assert "CUDA has no kernel for 'own.swiglu" in error
    assert "set the device to cpu" in error


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("int other;", "it has no graftKernelLibrary"),
        ("int old[8]; void *graftKernelLibrary(void) { return old; }", "it has version 0 of"),
    ],
)
def test_a_library_of_another_kind_is_refused(folder, tmp_path, source, cause):
    library = tmp_path / "library.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    run = folder / "installed/bin/graft-run"
    assert cause in refusal([run, "--load-kernels", library, "--kernels", "cpu"])
