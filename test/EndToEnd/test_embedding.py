"""docs/guide/embedding.md's commands install Graft, and build and run the outside projects."""

import json
import math
import os
import re
import subprocess

import pytest
from graft import api
from graft.adapter.tensors import ADAPTER_WEIGHTS
from manual_pages import DOCS, ROOT
from matching import TOLERANCES
from outside_projects import code_not_from_the_examples, follow, shell
from recipes import LLAMA, Recipe

PAGE = DOCS / "guide/embedding.md"
# What examples/drive-runtime does.
RECIPE = Recipe(LLAMA, quant="nf4", max_steps=3, learning_rate=1e-3)


@pytest.fixture(scope="module")
def folder(lab, tmp_path_factory):
    return follow(PAGE, tmp_path_factory.mktemp("outside"), lab.model_dir(LLAMA), RECIPE.rows)


def losses_of_the_examples(lab, folder, dropout):
    options = "quant=nf4 lora-r=6 lora-alpha=9"
    shell(f"own-pass/compile-llama model/config.json {dropout} '{options}' > own.json", folder)
    start = lab.adapter_of(RECIPE) / ADAPTER_WEIGHTS
    printed = shell(
        f"drive-runtime/train own.json model job/train_rows.safetensors out {start}", folder
    )
    return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]


def test_the_examples_train_as_peft_does_until_their_pass_has_an_effect(lab, folder):
    expected = pytest.approx(lab.oracle(RECIPE).column("loss").tolist(), rel=TOLERANCES["loss"])
    assert losses_of_the_examples(lab, folder, dropout=0) == expected
    assert losses_of_the_examples(lab, folder, dropout=0.5) != expected


def test_the_planning_example_chooses_as_graft_plan_does(folder):
    def plan(mebibytes):
        command = ["plan-run/plan", "model.mlir", "2", str(mebibytes), "lora=false"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    refusal = plan(1)
    assert refusal.returncode == 2
    least = int(re.search(r"needs (\d+) MiB", refusal.stderr)[1])
    options = {"model": folder / "model.mlir", "devices": 2, "full_finetune": True}
    options |= {"max_length": 2048, "device": "cpu", "dtype": "float32"}
    peaks = []
    for mebibytes in (least, 4096):
        result, expected = plan(mebibytes), api.plan(**options, max_memory=f"{mebibytes}MiB")
        mesh = expected.options
        assert f"tp={mesh.tp} cp={mesh.cp} pp={mesh.pp} dp={mesh.dp} " in result.stderr
        peaks.append(int(re.search(r"peak: (\d+)", result.stderr)[1]))
        assert peaks[-1] == expected.peak_memory_bytes <= mebibytes * 2**20
        assert math.prod(json.loads(result.stdout)["mesh"]["axes"].values()) == 2
    assert peaks[0] < peaks[1]


def test_the_installed_plugin_rewrites_in_stock_mlir_opt(folder):
    adapted = (folder / "adapted.mlir").read_text()
    assert "q_proj.lora_A.weight : tensor<8x64xf32>" in adapted
    assert "!graft.quantized<nf4" in adapted


def test_the_runtime_needs_no_mlir(folder):
    assert "MLIR" in shell("ldd own-pass/compile-llama", folder)
    assert "MLIR" not in shell("ldd drive-runtime/train", folder)
    assert "MLIR_DIR" not in (folder / "drive-runtime/CMakeCache.txt").read_text()


def test_the_installed_tools_start_and_the_package_names_no_checkout(folder):
    for tool in ("graft-opt", "graft-translate"):
        assert "Output file" in shell(f"installed/bin/{tool} --help", folder)
    assert "linear" in shell("installed/bin/graft-run --kernels cpu", folder)
    files = list((folder / "installed/lib/cmake/graft").iterdir())
    assert files
    assert [path for path in files if f"{ROOT}{os.sep}" in path.read_text()] == []


def test_the_pages_code_is_from_the_examples():
    assert code_not_from_the_examples(PAGE) == []


def test_a_build_names_every_package_that_it_lacks(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MLIR", "GTest", "MPI")]
    command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *absent]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    packages = re.search(r"apt-get install (.*)", result.stderr)[1].split()
    assert {"libmlir-22-dev", "libgtest-dev", "libopenmpi-dev"} <= set(packages)
    assert "libdnnl-dev" not in packages
    assert all(package in (ROOT / "docs/guide/installing.md").read_text() for package in packages)
