"""Follows a page of the manual that installs Graft, and builds projects against it."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest
from graft.cli import main
from graft.support.processes import find_tool
from manual_pages import EXAMPLE, ROOT, commands

# A container may have only root, one core and no ssh.
_ENVIRONMENT = {
    "CMAKE_GENERATOR": "Ninja",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm_rsh_agent": "false",
}


def shell(command, folder):
    result = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def follow(page, folder, model_dir, rows):
    """Runs the page's commands in `folder`, which first gets what they take for granted."""
    (folder / "build").mkdir()
    (folder / "build/release").symlink_to(Path(find_tool("graft-opt")).resolve().parents[1])
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "model").symlink_to(model_dir)
    (folder / "train.jsonl").write_text("".join(json.dumps(asdict(row)) + "\n" for row in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, value in _ENVIRONMENT.items():
            patch.setenv(name, value)
        for block in EXAMPLE.finditer(page.read_text()):
            for command in commands(block):
                if command.startswith("graft "):
                    assert main(command.split()[1:]) == 0, command
                else:
                    shell(command, folder)
    return folder


def code_not_from_the_examples(page):
    files = [it for it in ROOT.glob("examples/*/*") if it.suffix in (".cpp", ".td", ".txt")]
    sources = " ".join(" ".join(path.read_text().split()) for path in files)
    blocks = EXAMPLE.finditer(page.read_text())
    code = [block["text"] for block in blocks if block["language"] in ("cpp", "tablegen", "cmake")]
    assert code
    return [line for line in "".join(code).splitlines() if line.strip() not in sources]
