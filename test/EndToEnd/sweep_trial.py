"""Holds the first step of a full fine-tune of one tiny model to PyTorch, a sequence at a time."""

import json
import random
import re
import traceback
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

import graft_runs
import torch
from graft.data import IGNORED, Row
from graft.errors import InputError
from graft.model.export_cache import export_graph
from matching import TOLERANCES
from recipes import Model, Recipe
from sweep_configs import PLAIN_TOKENS, tiny_config
from tiny_models import auto_class, load_model, write_model
from torch.nn.functional import cross_entropy
from transformers import AutoConfig

MATCHES, REFUSED, UNTRIED = "matches", "refused", "untried"
WRONG, VAGUE, CRASHED, HUNG = FAULTS = ("wrong", "refused vaguely", "crashed", "hung")

_MOST_PARAMETERS = 30_000_000
# A gradient that is truly zero, as a key's bias may have, is only rounding noise. So an error is
# relative to no less than this share of the whole gradient's norm.
_LEAST_SHARE = 1e-4


def _row(length, prompt):
    ids = tuple(random.Random(length).choices(range(PLAIN_TOKENS), k=length))
    return Row(ids, (IGNORED,) * prompt + ids[prompt:])


# All in one micro-batch. They are shorter and longer than a window, and than a chunk of 64.
_RECIPE = Recipe(
    model=None,
    rows=(_row(37, 0), _row(5, 2), _row(70, 20), _row(19, 0)),
    targets=None,
    global_batch_size=4,
    max_steps=1,
    micro_batch_tokens=160,
    threads=1,
)


@dataclass(frozen=True)
class Outcome:
    status: str
    detail: str = ""


def try_type(model_type, folder):
    try:
        network = _saved_network(tiny_config(model_type), folder / "model")
        loss = _reference_loss(network, _RECIPE.rows)
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(line.filename).name}:{line.lineno}"
        return Outcome(UNTRIED, _one_line(f"{type(error).__name__} at {place}: {error}"))
    try:
        # With PyTorch already imported, this is far quicker than the command's own worker.
        graph = export_graph(folder / "model")
    except InputError as error:
        message = str(error).partition(f"{folder / 'model'}: ")[2] or str(error)
        return Outcome(*_judge_refusal(message, network))
    rows = _without(dict(graph.limits.placeholders))
    if rows != _RECIPE.rows:
        loss = _reference_loss(network, rows)
    run = _graft_run(replace(_RECIPE, rows=rows), folder)
    verdict = _judge_refusal(run, network) if isinstance(run, str) else _judge(run, network, loss)
    return Outcome(*verdict)


def _without(refused):
    """The rows, with another token for each that the graph takes to be absent."""

    def allowed(tokens):
        return tuple(PLAIN_TOKENS - 1 if token in refused else token for token in tokens)

    return tuple(Row(allowed(row.input_ids), allowed(row.labels)) for row in _RECIPE.rows)


def _outline(settings):
    config = AutoConfig.for_model(**json.loads(json.dumps(settings)))
    with torch.device("meta"):
        return auto_class(config).from_config(config)


def _saved_network(config, folder):
    outline = _outline(config)
    if (count := outline.num_parameters()) > _MOST_PARAMETERS:
        raise ValueError(f"its shrunk config still has {count:,} parameters")
    write_model(Model(json.dumps(config)), folder)
    network = load_model(folder, dtype=torch.float32, attn_implementation="eager")
    # Loading thaws what a model freezes, such as a table of sines. Graft leaves that frozen.
    for name, parameter in outline.named_parameters():
        if not parameter.requires_grad:
            network.get_parameter(name).requires_grad_(False)
    return network


def _reference_loss(network, rows):
    """Not every type shifts the labels itself."""
    total = 0
    for row in rows:
        logits = network(input_ids=torch.tensor([row.input_ids]), use_cache=False).logits
        total += cross_entropy(logits[0, :-1], torch.tensor(row.labels[1:]), reduction="sum")
    loss = total / sum(row.supervised_tokens for row in rows)
    if not loss.isfinite():
        raise ValueError("PyTorch's own loss is not finite")
    return loss


def _graft_run(recipe, folder):
    """The trace of a step, or the message of a refusal."""
    with redirect_stderr(StringIO()) as messages:
        try:
            return graft_runs.train(recipe, folder / "model", None, folder)
        except graft_runs.FailedRunError as failure:
            message = messages.getvalue().partition("graft: error: ")[2]
            if failure.status != InputError.exit_status:
                raise RuntimeError(message) from None
            return message.replace(f"{folder}/", "")


def _judge_refusal(message, network):
    """It must read `MODULE: CAUSE`."""
    paths = [path for path, _ in network.named_modules(remove_duplicate=False) if path]
    modules = {type(network).__name__, *paths, *network.state_dict()}
    message = _one_line(message)
    places = re.finditer(r"([\w.]+): (?=\S+ \S)", message)
    place = next((it for it in places if it[1] in modules), None)
    return (REFUSED, message[place.start() :]) if place else (VAGUE, message)


def _judge(run, network, loss):
    loss.backward()
    expected = {name: it.grad for name, it in network.named_parameters() if it.grad is not None}
    least = _LEAST_SHARE * torch.cat([it.flatten() for it in expected.values()]).norm()
    errors = {}
    for name in expected.keys() | run.first_gradients.keys():
        actual, reference = (
            it.get(name, torch.zeros(())) for it in (run.first_gradients, expected)
        )
        error = (actual - reference).norm() / max(reference.norm(), least)
        errors[name] = error.nan_to_num(torch.inf).item()
    worst = max(errors, key=errors.get)
    loss_error = abs(run.steps[0]["loss"] / loss.item() - 1)
    matches = loss_error <= TOLERANCES["loss"] and errors[worst] <= TOLERANCES["gradient"]
    detail = f"errors: loss {loss_error:.0e}, gradient {errors[worst]:.0e} in {worst}"
    return MATCHES if matches else WRONG, detail


def _one_line(text):
    return " ".join(text.split())
