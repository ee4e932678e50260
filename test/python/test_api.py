"""The Python interface."""

import json
import subprocess
import sys

import graft as package
import psutil
import pytest
from graft import InputError, Step, api

ROWS = [{"input_ids": list(range(10 + index, 20 + 3 * index))} for index in range(4)]


@pytest.fixture
def run(llama, jsonl, tmp_path):
    files = {"model": llama, "data": jsonl(*ROWS), "output_dir": tmp_path / "out"}
    return files | {"dtype": "float32", "learning_rate": 1e-2}


def test_the_callback_sees_each_step_and_the_adapter_evaluates(run, tmp_path):
    (tmp_path / "run.yaml").write_text("max_steps: 9\nlora_r: 2")
    steps = []
    result = api.train(
        tmp_path / "run.yaml",
        **run,
        max_steps=3,
        lora_target_modules=("q_proj", "v_proj"),
        eval_data=run["data"],
        on_step=steps.append,
    )
    lines = (result.output_dir / "metrics.jsonl").read_text().splitlines()
    assert steps == [Step(**json.loads(line)) for line in lines]
    assert (result.steps, result.last_step) == (3, steps[2])
    assert json.loads((result.output_dir / "adapter_config.json").read_text())["r"] == 2

    files = {"model": run["model"], "data": run["data"], "adapter": result.output_dir}
    assert api.evaluate(**files, dtype="float32").loss == pytest.approx(steps[2].eval_loss)


def test_an_exception_in_the_callback_ends_the_run(run, fresh_workers):
    children = set(psutil.Process().children())
    with pytest.raises(ZeroDivisionError):
        api.train(**run, max_steps=10**8, on_step=lambda step: 1 / (2 - step.step))
    assert set(psutil.Process().children()) <= children
    assert not (run["output_dir"] / "adapter_model.safetensors").exists()


@pytest.mark.parametrize(
    "mistake", [{"learning_rat": "1"}, {"lora_r": "0"}, {"lora_target_modules": "v_prj"}]
)
def test_errors_have_the_commands_messages(graft, run, mistake):
    with pytest.raises(InputError) as raised:
        api.train(**run, **mistake)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (run | mistake).items()]
    assert graft("train", *flags).err.endswith(f"graft: error: {raised.value}\n")


def test_passes_run_on_an_exported_graph(llama):
    adapted = api.run_passes(api.export(model=llama), "--graft-lora=r=3 targets=q_proj")
    assert "q_proj.lora_A" in adapted
    assert "nf4" in api.run_passes(adapted, "--graft-quantize")
    with pytest.raises(InputError, match=r"^input\.mlir:1:1: "):
        api.run_passes("nonsense")


def test_the_package_offers_the_interface_and_imports_it_late():
    assert all(getattr(package, name) for name in package.__all__)
    assert package.train is api.train
    script = "import sys, graft; print(*sys.modules)"
    assert "graft.api" not in subprocess.check_output([sys.executable, "-c", script], text=True)
