"""The output folder's README.md, in the form that the Hugging Face Hub shows."""

import re
from collections.abc import Sequence
from pathlib import Path

from graft.data import Statistics
from graft.model import quantization
from graft.model.folder import has_given_graph
from graft.model.towers import NO_TOWERS, Towers
from graft.options import Options
from graft.options.saved import SAVED_OPTIONS
from graft.options.table import SPECS, default_of
from graft.reports.metrics import Step
from graft.support.console import count
from graft.version import __version__

MARK = "<!-- Graft wrote this card, and a later run replaces it. Delete this line to keep it. -->"

_GROUPS_SHOWN = ("adapter", "precision", "batches", "optimizer", "mesh")
_ALWAYS_SHOWN = ("dtype", "global_batch_size", "learning_rate", "lr_scheduler_type")


def model_card(
    options: Options, data: Sequence[Statistics], last: Step, plot: str, towers: Towers = NO_TOWERS
) -> str:
    import yaml

    kind = "A full fine-tuning" if options.full_finetune else "A LoRA adapter"
    name = options.output_dir.resolve().name if options.output_dir else ""
    sections = [
        f"---\n{yaml.safe_dump(_metadata(options), sort_keys=False)}---",
        MARK,
        f"# {_code(name)}",
        f"{kind} of {_code(options.model)}, trained with Graft {__version__}.",
        "## Use",
        _usage(options, towers),
        "## Data",
        _table(
            ("data", "rows", "tokens", "supervised"),
            [
                (_code(it.name), f"{it.rows:,}", f"{it.tokens:,}", f"{it.supervised_tokens:,}")
                for it in data
            ],
        ),
        "## Training",
        _outcome(last),
        f"![Loss, learning rate and speed]({plot})",
        _table(("option", "value"), _settings(options)),
        f"`{SAVED_OPTIONS}` has every option.",
    ]
    return "\n\n".join(sections) + "\n"


def _metadata(options: Options) -> dict[str, object]:
    # The Hub refuses a card whose base model is not one of its names.
    base = {} if Path(options.model).expanduser().exists() else {"base_model": options.model}
    return base | {
        "library_name": "transformers" if options.full_finetune else "peft",
        "pipeline_tag": "text-generation",
        "tags": ["graft", "sft", *([] if options.full_finetune else ["lora"])],
    }


def _loading_code(options: Options, towers: Towers) -> str:
    folder = repr(str(options.output_dir))
    loader = "AutoModelForMultimodalLM" if towers.is_wrapper else "AutoModelForCausalLM"
    if options.full_finetune:
        return f"from transformers import {loader}\n\nmodel = {loader}.from_pretrained({folder})"
    if not towers.is_wrapper:
        loader = "AutoPeftModelForCausalLM"
        return f"from peft import {loader}\n\nmodel = {loader}.from_pretrained({folder})"
    # PEFT's own loader knows only some wrappers, and takes the text model out of others.
    size = options.resized_vocabulary
    return (
        f"from peft import PeftModel\nfrom transformers import {loader}\n\n"
        f"base = {loader}.from_pretrained({options.model!r})\n"
        + (f"base.resize_token_embeddings({size})\n" if size else "")
        + f"model = PeftModel.from_pretrained(base, {folder})"
    )


def _usage(options: Options, towers: Towers) -> str:
    if has_given_graph(Path(options.model).expanduser()):
        if options.full_finetune:
            return "`model.safetensors` has the base's keys. Graft takes this folder as `--model`."
        return "`graft merge --adapter` with this folder writes the weights under the base's keys."
    code = _loading_code(options, towers)
    fence = "`" * max(3, _longest_backticks(code) + 1)
    usage = f"{fence}python\n{code}\n{fence}"
    if not quantization.is_quantized(options) and not options.stored_formats:
        return usage
    if options.is_prequantized or not quantization.is_quantized(options):
        return (
            f"{usage}\n\nThe base was saved quantized, so this works only if Transformers loads "
            "it. `graft merge` writes a plain model in any case."
        )
    return (
        f"{usage}\n\nThe base was quantized in training. `graft merge` writes a model with "
        "exactly those weights."
    )


def _outcome(last: Step) -> str:
    losses = (("The last step's loss is", last.loss), ("The held-out loss is", last.eval_loss))
    sentences = [f"{label} {loss:.4f}." for label, loss in losses if loss is not None]
    return " ".join([f"{count(last.step, 'step')}.", *sentences])


def _settings(options: Options) -> list[tuple[str, str]]:
    always = _ALWAYS_SHOWN if options.full_finetune else ("lora_r", "lora_alpha", *_ALWAYS_SHOWN)
    return [
        (name, _code(str(getattr(options, name))))
        for name, spec in SPECS.items()
        if spec.group in _GROUPS_SHOWN
        and (name in always or getattr(options, name) != default_of(name))
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _code(text: str) -> str:
    """A code span, in which a user's text is neither Markdown nor HTML."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    fence = "`" * (_longest_backticks(shown) + 1)
    return f"{fence} {shown} {fence}" if "`" in shown else f"`{shown}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
