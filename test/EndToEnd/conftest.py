import shutil
from dataclasses import asdict

import graft as api
import pytest
import torch
from graft.model.weights import MODEL_WEIGHTS
from laboratory import Lab
from nccl_log import NcclLog
from safetensors.torch import load_file, save_file

# The models are too small to gain from threads, and other sessions need the cores.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    # For odd sizes bitsandbytes calls torch.compile, which takes far longer than the tests.
    with torch.compiler.set_stance("force_eager"):
        yield Lab(tmp_path_factory.mktemp)


@pytest.fixture
def edited(lab, tmp_path):
    """A copy of a model, with `edit(tensors)` as its weights."""

    def copy(model, edit):
        folder = shutil.copytree(lab.model_dir(model), tmp_path / "model")
        save_file(edit(load_file(lab.model_dir(model) / MODEL_WEIGHTS)), folder / MODEL_WEIGHTS)
        return folder

    return copy


@pytest.fixture
def plan(lab, jsonl):
    def of(recipe):
        data, adapter = jsonl(*map(asdict, recipe.rows)), lab.adapter_of(recipe)
        model = lab.model_dir(recipe.model)
        return api.plan(model=model, data=data, init_adapter=adapter, **recipe.options())

    return of


@pytest.fixture
def nccl_log(monkeypatch, tmp_path):
    """Of the runs on the host harness from now on."""
    log = NcclLog(tmp_path / "nccl.jsonl")
    monkeypatch.setenv("GRAFT_EMULATED_NCCL_LOG", str(log.path))
    return log
