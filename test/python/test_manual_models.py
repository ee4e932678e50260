"""The manual's tables of models say what the front end really does.

test_families.py trains the tested families and test_frontend_models.py tries most refusals, so the
tables are compared with their cases. Only the refusals that neither has are exported here.
"""

import json
import re

import pytest
from graft.errors import InputError
from graft.frontend.huggingface import export_model
from manual_pages import DOCS, ROOT
from test_frontend_models import REFUSALS, SIZES

MORE_REFUSALS = [
    ("mamba", {}, "layers.0.mixer: its graph changes with the length .* modeling_mamba.py"),
    ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2}, "mixtures of experts"),
]


def table_under(heading):
    """For each row, its model types, each with the setting that it names or an empty one."""
    section = (DOCS / "reference/models.md").read_text().split(f"## {heading}\n")[1]
    _header, *rows = re.findall(r"^\| .* \| (.*) \|$", section.split("\n## ")[0], re.M)
    return [set(re.findall(r"`([\w-]+)`(?: with `(\w+)`)?", row)) for row in rows]


def export(folder, model_type, settings):
    (folder / "config.json").write_text(json.dumps({"model_type": model_type, **SIZES, **settings}))
    return export_model(folder)


def test_the_supported_families_are_those_that_the_tests_run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test/EndToEnd")
    from families import ELEVEN, OTHERS

    fused, others = (
        {json.loads(model.config)["model_type"] for model in models.values()}
        for models in (ELEVEN, OTHERS)
    )
    listed = [{model_type for model_type, _ in row} for row in table_under("Families")]
    assert listed == [fused, others - fused]


def test_every_refusal_in_the_table_has_a_test():
    tested = {
        (model_type, setting)
        for model_type, settings, _ in (*REFUSALS.values(), *MORE_REFUSALS)
        for setting in ("", *settings)
    }
    refused = set().union(*table_under("What is refused"))
    assert refused
    assert refused - tested == set()
    assert refused & set().union(*table_under("Families")) == set()


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"), MORE_REFUSALS, ids=[case[0] for case in MORE_REFUSALS]
)
def test_refusal(tmp_path, model_type, settings, cause):
    with pytest.raises(InputError, match=cause):
        export(tmp_path, model_type, settings)
