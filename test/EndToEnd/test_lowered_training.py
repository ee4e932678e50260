"""Whole lowered steps, with dropout, AdamW and meshes, train as graft-run does."""

import copy
import json
import math
from dataclasses import replace

import lowered_runs
import pytest
import torch
from attention_models import SINKS
from experts import MIXTURES
from graft.data import IGNORED
from graft.model.export_cache import graph_of
from matching import assert_matches, distance, without_key_biases
from mesh_recipes import FAMILIES
from mlir_runner import Main
from recipes import GPT2, Recipe, random_row

# The steps have 31, 2 and 24 tokens, and the second has one row. So some shares of the tokens are
# short or empty, and so is a data-parallel rank's micro-batch.
ROWS = tuple(
    random_row(length, prompt=prompt) for length, prompt in ((17, 6), (5, 0), (9, 0), (2, 0))
)
COMMON = {
    "rows": ROWS,
    "max_steps": 3,
    "disable_dropout": False,
    "lora_dropout": 0.2,
    "weight_decay": 0.5,
    "max_grad_norm": 0.5,
    "seed": 2**40 + 7,
}
# Two ranks share a key-value head, and dropout's second run of keys starts inside a rank's part.
UNEVEN = FAMILIES["llama"].having(num_hidden_layers=1, intermediate_size=1100)
QLORA = Recipe(UNEVEN, quant="nf4", double_quant=False, label_smoothing=0.1, z_loss=0.01, **COMMON)
# Its embedding is tied to its head, so the first and the last stage both train it.
TIED = Recipe(
    GPT2.having(n_inner=40, hidden_size=24, num_attention_heads=3), targets=None, **COMMON
)
DORA = replace(
    QLORA, targets=("q_proj", "down_proj"), adapter_fields=json.dumps({"use_dora": True})
)
BALANCED_EXPERTS = Recipe(MIXTURES["mixtral"], targets=None, router_aux_loss_coef=1, **COMMON)


def pipeline_of(recipe):
    names = ("weight_decay", "max_grad_norm", "label_smoothing", "z_loss", "quant", "double_quant")
    options = {name: getattr(recipe, name) for name in names} | json.loads(recipe.adapter_fields)
    if recipe.targets is None:
        options["lora"] = False
    else:
        options |= {"lora_r": 6, "lora_alpha": 9, "lora_dropout": recipe.lora_dropout}
    if isinstance(recipe.targets, tuple):
        options["lora_targets"] = ",".join(recipe.targets)
    return " ".join(f"{key.replace('_', '-')}={it}".lower() for key, it in options.items())


def train_lowered(lab, recipe, options):
    held = lab.graft(recipe).dump
    steps = []
    for batch in recipe.batches():
        count = sum(label != IGNORED for row in batch for label in row.labels[1:])
        steps.append(({recipe.rows.index(row): row for row in batch}, count))
    return lowered_runs.train(
        graph_of(lab.model_dir(recipe.model)).path.read_text(),
        [f"--graft-train-pipeline={pipeline_of(recipe)} {options}"],
        lambda name, _: held.get(name),
        steps,
        seed=recipe.seed,
        learning_rate=recipe.learning_rate,
    )


def case(name, recipe, options="", *, is_exhaustive=False):
    marks = [pytest.mark.exhaustive] * is_exhaustive
    return pytest.param(recipe, options, id=name, marks=marks)


SAVINGS = "recompute feed-forward-tile=32 offload-activations offload-weights"
CASES = [
    case("qlora", QLORA),
    case("qlora-tp2", QLORA, "tp=2"),
    case("tied-pp3", TIED, "pp=3"),
    # The logits are resharded from the vocabulary to the tokens, by an all-to-all.
    case(
        "tied-tp3-unfused",
        replace(TIED, model=TIED.model.having(num_hidden_layers=1)),
        "tp=3 fuse-loss=false",
    ),
    case("qlora-dp2-zero3-with-savings", QLORA, f"dp=2 zero=3 {SAVINGS}"),
    case(
        "sinks-tp3",
        Recipe(
            SINKS.having(num_hidden_layers=1, layer_types=["sliding_attention"]),
            targets=None,
            **COMMON,
        ),
        "tp=3",
        is_exhaustive=True,
    ),
    case("experts", BALANCED_EXPERTS, "router-aux-loss-coef=1"),
    case(
        "experts-pp2-dp2",
        BALANCED_EXPERTS,
        f"router-aux-loss-coef=1 pp=2 dp=2 zero=3 {SAVINGS}",
        is_exhaustive=True,
    ),
    case("tied", TIED, is_exhaustive=True),
    case("qlora-tp4-with-savings", QLORA, f"tp=4 {SAVINGS}", is_exhaustive=True),
    case("dora-tp2-dp2-zero1", DORA, "tp=2 dp=2 zero=1", is_exhaustive=True),
    case("tied-dp3", TIED, "dp=3", is_exhaustive=True),
    case("tied-dp4-hybrid-zero2", TIED, "dp=4 zero=2 dp-shard-size=2", is_exhaustive=True),
    case("tied-2x2x2-zero3", TIED, "tp=2 pp=2 dp=2 zero=3", is_exhaustive=True),
    case(
        "tied-interleaved-dp2",
        replace(TIED, model=TIED.model.having(num_hidden_layers=3)),
        "pp=2 pp-chunks=2 dp=2 zero=1",
        is_exhaustive=True,
    ),
    case("tied-pp3-tp2", TIED, "pp=3 tp=2", is_exhaustive=True),
]


@pytest.mark.parametrize(("recipe", "options"), CASES)
def test_three_steps_match_the_runtime(lab, recipe, options):
    reference = lab.graft(recipe)
    assert all(step["grad_norm"] > recipe.max_grad_norm for step in reference.steps)
    runs = (train_lowered(lab, recipe, options), copy.deepcopy(reference))
    assert_matches(*map(without_key_biases, runs))


def update(gradient, *, step, max_norm, beta1=0.9):
    """The weight, its averages and its gradient after one `@update`."""
    module = """
      graft.parameter trainable @w : tensor<4xf32>
      graft.state @w.gradient : tensor<4xf32> is gradient of @w
      func.func @backward() { return }
    """
    options = f"max-grad-norm={max_norm} beta1={beta1} weight-decay=0.5"
    names = ("w", "w.exp_avg", "w.exp_avg_sq", "w.gradient")
    main = Main(
        module, f"--graft-adamw={options}", slots=dict(zip(names, (*START, gradient), strict=True))
    )
    (norm,) = main.call("update", torch.tensor(0.25), torch.tensor(step, dtype=torch.int32))
    return main.run([norm, *(main.slots[name] for name in names)])


START = [torch.tensor(it) for it in ([1.0, -2, 3, 0], [0.5, 0.5, -1, 0], [0.25, 1, 2, 0])]


@pytest.mark.parametrize(("max_norm", "beta1"), [(0, 0.9), (2, 0.9), (100, 0.0)])
def test_an_update_is_pytorchs(max_norm, beta1):
    gradient = torch.tensor([3.0, -4, 12, 0])
    norm, *slots = update(gradient, step=7, max_norm=max_norm, beta1=beta1)

    weight = START[0].double().requires_grad_()
    weight.grad = gradient.double()
    torch.nn.utils.clip_grad_norm_(weight, max_norm or math.inf)
    optimizer = torch.optim.AdamW([weight], lr=0.25, betas=(beta1, 0.999), weight_decay=0.5)
    averages = {"exp_avg": START[1].double(), "exp_avg_sq": START[2].double()}
    optimizer.state[weight] = averages | {"step": torch.tensor(6.0)}
    optimizer.step()
    assert norm == 13
    for actual, expected in zip(slots, (weight, *averages.values()), strict=False):
        assert distance(actual, expected) < 1e-5
    assert not slots[3].any()


@pytest.mark.parametrize(("fault", "max_norm"), [(math.inf, 0), (math.nan, 1)])
def test_a_gradient_that_is_not_finite_is_cleared_and_changes_nothing(fault, max_norm):
    norm, *slots = update(torch.tensor([3.0, fault, 12, 0]), step=1, max_norm=max_norm)
    assert not norm.isfinite()
    assert [it.tolist() for it in slots] == [it.tolist() for it in (*START, torch.zeros(4))]
