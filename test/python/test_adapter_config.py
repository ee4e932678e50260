import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graft.adapter.config import (
    adapter_config,
    adapter_settings,
    check_targets,
    scale_of,
    target_modules,
)
from graft.errors import InputError
from graft.options import Options
from graft.options.parameter_targets import ParameterTargets
from graft.options.resolve import resolve_options
from graft.options.saved import SAVED_OPTIONS, saved_form
from graft.runs.inheritance import inherited_settings
from graft.support.files import write_json
from graft.toolchain.compiler import Program
from peft import LoraConfig
from safetensors.numpy import save_file

LINEARS = ["h.0.q", "h.0.v", "h.1.q", "h.1.v", "lm_head"]


def program(adapted, transposed=()):
    return Program(Path(), LINEARS, adapted, set(transposed))


def given(**values):
    return Options("model", **values, given=frozenset(values))


@pytest.fixture
def adapter(tmp_path):
    """Saves PEFT's own config, with some fields changed."""

    def save(**fields):
        config = LoraConfig(r=4, lora_alpha=12, lora_dropout=0.1, target_modules=["q"])
        config.save_pretrained(tmp_path)
        path = tmp_path / "adapter_config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))
        weights = {"base_model.model.h.0.q.lora_A.weight": np.zeros((4, 2), np.float32)}
        save_file(weights, tmp_path / "adapter_model.safetensors")
        return tmp_path

    return save


def with_adapter_settings(options, folder):
    return replace(options, **adapter_settings(options, folder))


def test_settings_come_from_the_adapter(adapter):
    options = with_adapter_settings(given(lora_r=4), adapter(a_future_field=None))
    assert (options.lora_r, options.lora_alpha, options.lora_dropout) == (4, 12, 0.1)
    assert (options.lora_target_modules, options.allow_unmatched_targets) == ("q", True)
    assert with_adapter_settings(given(lora_dropout=0), adapter()).lora_dropout == 0


def test_variants_come_from_the_adapter_and_are_written_back(adapter):
    fields = {
        "use_dora": True,
        "use_rslora": True,
        "rank_pattern": {r"h\.\d{1,2}\.q": 9, "q": 2},
        "alpha_pattern": {"^h.1.v": 0.5},
        "modules_to_save": ["lm_head", "norm"],
        "bias": "lora_only",
    }
    options = with_adapter_settings(given(), adapter(**fields))
    assert fields.items() <= adapter_config(options, program(["h.0.q"])).items()
    scales = [scale_of(options, module) for module in ("h.0.q", "x.q", "x.qq", "h.1.v")]
    assert scales == [12 / 3, 12 / 2**0.5, 12 / 2, 0.5 / 2]


def test_modules_that_an_older_peft_saved_by_plain_suffix_are_loaded(adapter):
    folder = adapter(modules_to_save=["norm"])
    names = ("h.0.q.lora_A.weight", "h.0.layernorm.weight", "model.norm.weight")
    weights = {f"base_model.model.{name}": np.zeros(2, np.float32) for name in names}
    save_file(weights, folder / "adapter_model.safetensors")
    assert with_adapter_settings(given(), folder).modules_to_save == "h.0.layernorm,norm"


@pytest.mark.parametrize(
    "values",
    [
        [r"q{1,2}=4,v=8"],
        [r"q{1,2} = 4; v=8"],
        [r"q{1,2}=4", "v=8"],
        ['{"q{1,2}": 4, "v": 8}'],
        [{"q{1,2}": 4, "v": 8}],
    ],
)
def test_a_pattern_has_several_spellings(values):
    settings = [("model", "m"), *(("--rank-pattern", value) for value in values)]
    assert resolve_options("compile", settings).rank_pattern == "q{1,2}=4;v=8"


def test_a_string_of_targets_stays_a_regex(adapter):
    options = with_adapter_settings(given(), adapter(target_modules="h.0.q"))
    assert options.lora_target_modules == "(?:h.0.q)"


@pytest.mark.parametrize(
    "conflict", [{"lora_r": 16}, {"lora_alpha": 32}, {"use_dora": True}, {"rank_pattern": "q=2"}]
)
def test_conflicting_options_are_refused(adapter, conflict):
    with pytest.raises(InputError, match=r"--.* but .*adapter_config.json has"):
        with_adapter_settings(given(**conflict), adapter())


def test_given_targets_must_select_the_adapters_modules(adapter):
    options = given(lora_target_modules="q")
    check_targets(options, program(["h.0.q"]), adapter())
    with pytest.raises(InputError, match=r"h.1.q, which --lora-target-modules selects"):
        check_targets(options, program(["h.0.q", "h.1.q"]), adapter())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("use_dora", "perhaps"),
        ("rank_pattern", {"q": 0.5}),
        ("alpha_pattern", {"(": 2}),
        ("modules_to_save", [3]),
        ("bias", "some"),
        ("ensure_weight_tying", True),
        ("trainable_token_indices", [0, 0]),
        ("lora_bias", True),
        ("exclude_modules", [1]),
        ("layers_to_transform", 0),
        ("init_lora_weights", "pissa_niter_4"),
        ("peft_type", "IA3"),
        ("task_type", "SEQ_CLS"),
        ("a_future_field", True),
        ("target_modules", None),
        ("target_parameters", "down_proj"),
        ("lora_alpha", "large"),
    ],
)
def test_fields_that_would_be_ignored_are_refused_by_name(adapter, field, value):
    folder = adapter(**{field: value})
    with pytest.raises(InputError, match=f"adapter_config.json: .*{field}"):
        with_adapter_settings(given(), folder)


def test_leaf_names_are_written_only_when_exact():
    def written(*adapted):
        return target_modules(program(adapted), ParameterTargets())

    assert written("h.0.q", "h.1.q", "lm_head") == ["lm_head", "q"]
    assert written("h.0.q", "h.1.q", "h.1.v") == ["h.0.q", "h.1.q", "h.1.v"]


def test_peft_reads_our_config(tmp_path):
    config = adapter_config(given(lora_r=2), program(["h.0.q", "h.1.q"], transposed=["h.0.q"]))
    write_json(tmp_path / "adapter_config.json", config)
    loaded = LoraConfig.from_pretrained(tmp_path)
    assert (loaded.r, loaded.lora_alpha, loaded.target_modules) == (2, 32, {"q"})
    assert loaded.fan_in_fan_out


def from_run(options, folder):
    return replace(options, **inherited_settings(replace(options, adapter=folder), "eval"))


def test_quantization_comes_from_saved_options_unless_given(tmp_path):
    assert from_run(given(), tmp_path).quant == "none"
    write_json(tmp_path / SAVED_OPTIONS, saved_form(given(quant="nf4", double_quant=False)))
    options = from_run(given(), tmp_path)
    assert (options.quant, options.double_quant) == ("nf4", False)
    assert from_run(given(quant="none"), tmp_path).quant == "none"

    write_json(tmp_path / SAVED_OPTIONS, saved_form(given()) | {"version": 2})
    with pytest.raises(InputError, match="not version 1"):
        from_run(given(), tmp_path)


def test_saved_options_of_version_1_are_still_read():
    """The frozen file is never rewritten; a new version gets a folder of its own."""
    options = from_run(given(), Path(__file__).parent / "frozen" / "options-v1")
    assert (options.quant, options.double_quant) == ("nf4", False)
