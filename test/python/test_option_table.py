"""The option table agrees with the pipeline, and its entries have the effects that they declare."""

import re
import subprocess
from dataclasses import replace
from functools import cache

import pytest
from graft.errors import InputError
from graft.options import Options
from graft.options.spec import OnResume
from graft.options.table import SPECS, default_of, flag_of
from graft.runs.resume import Resume
from graft.support.processes import find_tool
from graft.toolchain.compiler import pipeline_options

PIPELINE_OPTIONS = {name: spec.pipeline for name, spec in SPECS.items() if spec.pipeline}
# Some options show only in the passes that these add, and others only without them.
MORE_PASSES = {"quant": "nf4", "recompute": "true", "tp": 2, "pp": 2, "dp": 2}


def graft_opt(*flags):
    command = [find_tool("graft-opt"), *flags]
    return subprocess.run(command, input="module {}", capture_output=True, text=True)


@cache
def passes_of(settings):
    """With all of their options. The pipeline is printed before it refuses the empty module."""
    messages = graft_opt(f"--graft-train-pipeline={settings}", "--dump-pass-pipeline").stderr
    dump = re.search(r"^builtin\.module\(.*?^\)", messages, re.MULTILINE | re.DOTALL)
    assert dump, messages
    return dump[0]


def test_the_pipeline_has_every_option_that_it_is_given():
    known = re.findall(r"^ +--([\w-]+)", graft_opt("--explain=graft-train-pipeline").stdout, re.M)
    assert set(PIPELINE_OPTIONS.values()) <= set(known)

    options = Options("m", dp=2, offload="all", resized_vocabulary=9, quant_pattern="a=nf4")
    pipeline = pipeline_options(replace(options, is_prequantized=True), train=True, stored_dtype="")
    assert set(re.findall(r"(?:^| )([\w-]+)=", pipeline)) <= set(known)


@pytest.mark.parametrize(
    "name",
    # Any --quant-seed makes the pipeline round stochastically, so its default there is no seed.
    [it for it in PIPELINE_OPTIONS if default_of(it) not in (None, "auto") and it != "quant_seed"],
)
def test_the_pipeline_has_the_same_default(name):
    key, default = PIPELINE_OPTIONS[name], default_of(name)
    value = f'"{default}"' if isinstance(default, str) else str(default).lower()
    for others in ({}, MORE_PASSES):
        unset = " ".join(f"{other}={it}" for other, it in others.items() if other != key)
        assert passes_of(f"{unset} {key}={value}".strip()) == passes_of(unset)


def resume_with_another(name, **options):
    options = Options("m", **options)
    resume = Resume(saved=replace(options, **{name: "other"}))
    resume.check(options)
    resume.check_quantization(options)


@pytest.mark.parametrize("name", [name for name, it in SPECS.items() if "train" in it.commands])
def test_a_resume_treats_a_change_as_declared(name, capsys):
    rule = SPECS[name].on_resume
    if rule & (OnResume.REFUSE | OnResume.REFUSE_IF_QUANTIZED):
        with pytest.raises(InputError, match=f"cannot resume: {flag_of(name)} is "):
            resume_with_another(name, quant="nf4")
    if not rule & OnResume.REFUSE:
        resume_with_another(name)
        assert (f"{flag_of(name)} is " in capsys.readouterr().err) == bool(rule & OnResume.WARN)
