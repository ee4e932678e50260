"""The examples on the users' pages run, in order, in one folder a page.

There, the name of the manual's model is a folder that holds a tiny one. A block with a title is a
file. One under `<!-- not run: REASON -->` only has the options of its `graft` commands checked.
What a page shows another program to print must be in its output.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from graft.cli.arguments import split_arguments
from graft.options import resolve_options
from graft.options.table import COMMANDS
from graft.support.processes import find_tool
from manual_pages import DOCS, EXAMPLE, PAGES, ROOT, commands, commands_and_outputs, name_of
from tiny_tokenizer import VOCABULARY, write_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
USES_GRAFT = re.compile(r"^(\$ )?graft |^import graft", re.M)
# Their examples have tests of their own.
OTHER_PAGES = {DOCS / f"guide/{name}.md" for name in ("embedding", "installing", "plugins")}
PAGES_WITH_EXAMPLES = [
    page
    for page in PAGES
    if page not in OTHER_PAGES
    and any(
        USES_GRAFT.search(block["text"])
        for block in EXAMPLE.finditer(page.read_text())
        if block["language"] != "text"
    )
]
RECIPES = sorted((ROOT / "examples/recipes").iterdir())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    folder = tmp_path_factory.mktemp("manual")
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=2, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    return write_tokenizer(folder)


@pytest.fixture(autouse=True)
def users_folder(model, jsonl, tmp_path, monkeypatch):
    """Holds what the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(find_tool("graft-opt")).parent), prepend=os.pathsep)
    # A container may have only root, one core and no ssh.
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
    monkeypatch.setenv("OMPI_MCA_plm_rsh_agent", "false")
    Path(MODEL).parent.mkdir()
    Path(MODEL).symlink_to(model)
    Path("model").symlink_to(model)
    Path("examples").symlink_to(ROOT / "examples")
    for name, rows in (("train.jsonl", 20), ("test.jsonl", 2)):
        jsonl(*({"input_ids": list(range(10, 14 + n))} for n in range(rows)), name=name)
    run = {"model": MODEL, "data": "train.jsonl", "output_dir": "run"}
    Path("run.yaml").write_text(json.dumps(run))


def run_command(graft, command, shown):
    program, *arguments = shlex.split(command, comments=True) or ["true"]
    if program == "graft":
        result = graft(*arguments)
        assert result.status == 0, f"{command}\n{result.err}"
        return
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert result.returncode == (2 if "error: " in "".join(shown) else 0), result.stderr
    for line in shown:
        assert line.removesuffix("...") in result.stdout + result.stderr, command


def check_options(command):
    if command.startswith(tuple(f"graft {name} " for name in COMMANDS)):
        _, name, *arguments = shlex.split(command, comments=True)
        resolve_options(name, *split_arguments(arguments))


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=name_of)
def test_the_examples_run(graft, page):
    variables = {}
    for block in EXAMPLE.finditer(page.read_text()):
        if block["file"]:
            Path(block["file"]).write_text(block["text"])
        elif block["skipped"]:
            for command in commands(block):
                check_options(command)
        elif block["language"] == "python":
            exec(compile(block["text"], page.name, "exec"), variables)
        elif block["language"] == "yaml":
            Path("fragment.yaml").write_text(block["text"])
            check_options(f"graft compile fragment.yaml --model {MODEL}")
        else:
            for command, shown in commands_and_outputs(block):
                run_command(graft, command, shown)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_the_recipes_train(graft, jsonl, recipe):
    options = resolve_options("train", [("data", "train.jsonl")], recipe)
    if options.user_column:
        jsonl({options.user_column: "1 + 1?", options.assistant_column: "2"}, name="train.jsonl")
    held_out = ("--eval-data", "train.jsonl") if options.eval_data else ()
    result = graft("train", recipe, "--data", "train.jsonl", *held_out, "--max-steps", 2)
    assert result.status == 0, result.err
    assert list(options.output_dir.glob("*model.safetensors"))
