"""What --graft-lower-to-linalg gives, run by upstream's mlir-runner, has the right numbers."""

import json
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from attention_models import ALIBI, CHUNKS, MINICPM3
from experts import MIXTURES, ON_EXPERTS, with_adapted_experts
from families import ELEVEN
from graft.data import IGNORED
from graft.model.export_cache import graph_of
from hybrids import HYBRIDS, QWEN3_5
from matching import BFLOAT16_RATIO, TOLERANCES, distance
from mlir_runner import Main
from recipes import GPT2, LLAMA, Recipe

ADAPTER = "lora-r=6 lora-alpha=9"
QLORA = Recipe(LLAMA, quant="nf4")
MIXED = "q_proj=fp8;k_proj=fp8_e5m2;up_proj=fp12;gate_proj=fp4;o_proj=nf4;v_proj=mxfp4"


def lowered_step(lab, recipe, *passes):
    """The loss and the gradients of the recipe's first step, from the runtime's own weights."""
    held = lab.graft(recipe).dump
    main = Main(graph_of(lab.model_dir(recipe.model)).path.read_text(), *passes, slots=held)
    if "@prepare" in main.module:
        main.call("prepare")

    rows = recipe.batches()[0]
    tokens, positions, labels = (
        torch.tensor([n for row in rows for n in part(row)], dtype=torch.int32)
        for part in (
            lambda row: row.input_ids,
            lambda row: range(len(row.input_ids)),
            lambda row: (*row.labels[1:], IGNORED),
        )
    )
    scale = 1 / (labels != IGNORED).sum()
    loss, *saved = main.call("forward", tokens, positions, labels, positions)
    main.call("backward", scale, *saved)

    names = [slot for slot in main.slots if slot.endswith(".gradient")]
    loss, *gradients = main.run([loss, *(main.slots[name] for name in names)])
    names = [name.removesuffix(".gradient") for name in names]
    return (loss * scale).item(), dict(zip(names, gradients, strict=True))


def errors_of(step, reference):
    loss, gradients = step
    assert gradients.keys() == reference.first_gradients.keys()
    distances = [distance(gradients[name], reference.dump[f"{name}.grad"]) for name in gradients]
    return abs(loss / reference.steps[0]["loss"] - 1), torch.stack(distances).max().item()


def pipeline(options):
    return f"--graft-train-pipeline=stop-after-autodiff=true disable-dropout=true {options}"


STEPS = [
    pytest.param(QLORA, [pipeline(f"{ADAPTER} quant=nf4")], id="qlora-with-a-fused-loss"),
    pytest.param(
        Recipe(LLAMA, quant="fp6", quant_pattern=MIXED, quant_embeddings=True, quant_head=True),
        [pipeline(f"{ADAPTER} quant=fp6 quant-pattern={MIXED} quant-embeddings quant-head")],
        id="every-format",
    ),
    pytest.param(
        Recipe(GPT2, targets=None, fuse_loss=False),
        [pipeline("lora=false fuse-loss=false")],
        id="all-of-gpt2",
    ),
    pytest.param(
        Recipe(
            ELEVEN["gemma2"],
            targets=("q_proj", "k_proj", "down_proj"),
            adapter_fields=json.dumps({"use_dora": True}),
            quant="nf4",
            double_quant=False,
            max_steps=1,
        ),
        [
            pipeline(
                f"{ADAPTER} lora-targets=q_proj,k_proj,down_proj use-dora=true"
                " quant=nf4 double-quant=false"
            ),
            "--graft-fuse-additions",
        ],
        id="dora-with-caps-and-a-window",
    ),
    pytest.param(
        Recipe(LLAMA, targets=None),
        ["--graft-autodiff"],
        id="primitives-as-exported",
    ),
    pytest.param(Recipe(QWEN3_5, targets=None), [pipeline("lora=false")], id="gated-delta-rule"),
    pytest.param(
        with_adapted_experts(MIXTURES["gpt-oss"], quant="nf4", router_aux_loss_coef=1, max_steps=1),
        [
            pipeline(
                f"{ADAPTER} quant=nf4 router-aux-loss-coef=1"
                f" lora-target-parameters={','.join(ON_EXPERTS['target_parameters'])}"
            )
        ],
        id="quantized-and-balanced-experts",
    ),
    pytest.param(
        Recipe(MIXTURES["deepseek-v3"], targets=None, max_steps=1),
        [pipeline("lora=false")],
        id="grouped-router",
        marks=pytest.mark.exhaustive,
    ),
    pytest.param(
        Recipe(HYBRIDS["granite4"], targets=None),
        [pipeline("lora=false")],
        id="mamba-2",
        marks=pytest.mark.exhaustive,
    ),
    pytest.param(
        Recipe(ELEVEN["phi3"].having(pad_token_id=QLORA.rows[0].input_ids[0]), targets=None),
        [pipeline("lora=false")],
        id="partial-rope-and-padding",
        marks=pytest.mark.exhaustive,
    ),
    *(
        pytest.param(
            Recipe(model, targets=None, max_steps=1),
            [pipeline("lora=false")],
            id=name,
            marks=[pytest.mark.exhaustive] * (name != "alibi"),
        )
        for name, model in {"alibi": ALIBI["mpt"], "chunks": CHUNKS, "latent": MINICPM3}.items()
    ),
]


@pytest.mark.parametrize(("recipe", "passes"), STEPS)
def test_a_step_gives_the_runtimes_loss_and_gradients(lab, recipe, passes):
    loss, gradient = errors_of(lowered_step(lab, recipe, *passes), lab.graft(recipe))
    print(f"errors: loss {loss:.1e}, gradient {gradient:.1e}")
    assert loss <= TOLERANCES["loss"]
    assert gradient <= TOLERANCES["gradient"]


@pytest.mark.exhaustive
def test_in_bf16_the_gradients_are_as_good_as_the_runtimes(lab):
    recipe = replace(QLORA, dtype="bfloat16", max_steps=1)
    step = lowered_step(lab, recipe, pipeline(f"{ADAPTER} quant=nf4 dtype=bfloat16"))
    own = lab.graft(recipe)
    _, limit = errors_of((own.steps[0]["loss"], own.first_gradients), lab.graft(QLORA))
    assert TOLERANCES["gradient"] < errors_of(step, lab.graft(QLORA))[1] <= BFLOAT16_RATIO * limit


def assert_matches_pytorch(body, parameters, expected, *, labels=None):
    """`body` makes `%loss` of the parameters. `%ids` counts the tokens."""
    labels = torch.zeros(5, dtype=torch.int32) if labels is None else labels
    lines, reads = [], []
    for name, tensor in parameters.items():
        type = f"tensor<{'x'.join(map(str, tensor.shape))}xf32>"
        lines.append(f"graft.parameter trainable @{name} : {type}")
        reads.append(f"%{name} = graft.read @{name} : {type}")
    lines += [
        "func.func @forward(%ids: tensor<?xi32>, %labels: tensor<?xi32>) -> tensor<f32> {",
        *reads,
        body,
        "return %loss : tensor<f32>\n}",
    ]
    main = Main("\n".join(lines), "--graft-autodiff", slots=parameters)
    loss, *saved = main.call("forward", torch.arange(len(labels), dtype=torch.int32), labels)
    main.call("backward", torch.tensor(1.0), *saved)
    actual = main.run([loss, *(main.slots[f"{name}.gradient"] for name in parameters)])

    leaves = {name: tensor.double().requires_grad_() for name, tensor in parameters.items()}
    loss = expected(**leaves)
    wanted = [loss, *torch.autograd.grad(loss, list(leaves.values()))]
    for name, got, reference in zip(["loss", *parameters], actual, wanted, strict=True):
        assert (distance(got, reference) < 1e-5) if reference.any() else not got.any(), name


FUNCTIONS = {
    name: getattr(torch, name)
    for name in ("neg", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "relu")
} | {"silu": F.silu, "gelu": F.gelu, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh")}
FUNCTIONS |= {"erf": torch.erf, "log1p": torch.log1p, "expm1": torch.expm1}
FUNCTIONS |= {"softplus": F.softplus, "floor": torch.floor}


def test_every_function_and_its_slope():
    x, needs_positive = torch.linspace(-3, 4, 6), ("log", "log1p", "sqrt", "rsqrt")
    parameters = {name: x.abs() if name in needs_positive else x for name in FUNCTIONS}
    row, all_rows = "tensor<6xf32>", f"tensor<{6 * len(FUNCTIONS)}xf32>"
    body = [f"%of_{name} = graft.unary {name} %{name} : ({row}) -> {row}" for name in FUNCTIONS]
    parts, types = ", ".join(f"%of_{n}" for n in FUNCTIONS), ", ".join([row] * len(FUNCTIONS))
    body += [
        f"%all = graft.concat {parts} {{dim = 0}} : ({types}) -> {all_rows}",
        # The gradient of a weight is then the function's value.
        f"%terms = graft.mul %all, %weights : ({all_rows}, {all_rows}) -> {all_rows}",
        f"%loss = graft.sum %terms : ({all_rows}) -> tensor<f32>",
    ]

    def expected(weights, **inputs):
        return torch.cat([FUNCTIONS[name](x) for name, x in inputs.items()]) @ weights

    parameters["weights"] = torch.linspace(1, 2, 6 * len(FUNCTIONS))
    assert_matches_pytorch("\n".join(body), parameters, expected)


@pytest.mark.parametrize("bounds", [{"lower": -1.0, "upper": 2.0}, {"upper": 2.0}])
def test_clamp_and_its_slope(bounds):
    row, attributes = "tensor<8xf32>", ", ".join(f"{k} = {v}" for k, v in bounds.items())
    body = f"""
      %0 = graft.clamp %x {{{attributes}}} : ({row}) -> {row}
      %1 = graft.mul %0, %y : ({row}, {row}) -> {row}
      %loss = graft.sum %1 : ({row}) -> tensor<f32>
    """

    def expected(x, y):
        return x.clamp(bounds.get("lower"), bounds.get("upper")) @ y

    assert_matches_pytorch(body, {"x": torch.arange(-3.0, 5), "y": torch.arange(1.0, 9)}, expected)


def random_tensors(**shapes):
    generator = torch.Generator().manual_seed(0)
    return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def test_shape_ops_and_broadcasts():
    body = """
      %0 = graft.embedding %x, %ids {padding_index = 1} : (tensor<5x24xf32>, tensor<?xi32>) -> tensor<?x24xf32>
      %1 = graft.reshape %0 : (tensor<?x24xf32>) -> tensor<?x2x3x4xf32>
      %2 = graft.transpose %1 {permutation = array<i64: 0, 2, 3, 1>} : (tensor<?x2x3x4xf32>) -> tensor<?x3x4x2xf32>
      %3 = graft.div %2, %y : (tensor<?x3x4x2xf32>, tensor<3x1x2xf32>) -> tensor<?x3x4x2xf32>
      %4 = graft.mean %3 : (tensor<?x3x4x2xf32>) -> tensor<?x1x4x1xf32>
      %5 = graft.sub %3, %4 : (tensor<?x3x4x2xf32>, tensor<?x1x4x1xf32>) -> tensor<?x3x4x2xf32>
      %6 = graft.slice %5 {dim = 2, start = 1} : (tensor<?x3x4x2xf32>) -> tensor<?x3x2x2xf32>
      %7 = graft.pow %6 {exponent = 3.0} : (tensor<?x3x2x2xf32>) -> tensor<?x3x2x2xf32>
      %loss = graft.sum %7 : (tensor<?x3x2x2xf32>) -> tensor<f32>
    """  # noqa: E501

    def expected(x, y):
        rows = F.embedding(torch.arange(5), x, padding_idx=1)
        z = rows.reshape(5, 2, 3, 4).permute(0, 2, 3, 1) / y
        return (z - z.mean((1, 3), keepdim=True))[:, :, 1:3].pow(3).sum()

    assert_matches_pytorch(body, random_tensors(x=(5, 24), y=(3, 1, 2)), expected)


@pytest.mark.parametrize("layout", ["", "interleaved"])
def test_rope_of_the_middle_of_each_head(layout):
    heads, table = "tensor<?x2x8xf32>", "tensor<?x2xf32>"
    body = f"""
      %0 = graft.embedding %x, %ids : (tensor<5x16xf32>, tensor<?xi32>) -> tensor<?x16xf32>
      %1 = graft.reshape %0 : (tensor<?x16xf32>) -> {heads}
      %f = graft.constant dense<[1.0, 0.25]> : tensor<2xf32>
      %t:2 = graft.rotary_table %ids, %f {{scale = 1.0}}
          : (tensor<?xi32>, tensor<2xf32>) -> ({table}, {table})
      %2 = graft.rope {layout} %1, %t#0, %t#1 {{start = 3}} : ({heads}, {table}, {table}) -> {heads}
      %3 = graft.mul %2, %y : ({heads}, tensor<2x8xf32>) -> {heads}
      %loss = graft.sum %3 : ({heads}) -> tensor<f32>
    """

    def expected(x, y):
        z, angles = x.view(5, 2, 8).clone(), torch.arange(5).view(5, 1, 1) * torch.tensor([1, 0.25])
        first, second = ([3, 5], [4, 6]) if layout else ([3, 4], [5, 6])
        turned = torch.complex(z[..., first], z[..., second]) * torch.exp(1j * angles)
        z[..., first], z[..., second] = turned.real, turned.imag
        return (z * y).sum()

    assert_matches_pytorch(body, random_tensors(x=(5, 16), y=(2, 8)), expected)


def test_select_softmax_and_a_max_with_ties():
    heads = "tensor<?x3x4xf32>"
    body = f"""
      %0 = graft.embedding %x, %ids : (tensor<5x12xf32>, tensor<?xi32>) -> tensor<?x12xf32>
      %1 = graft.reshape %0 : (tensor<?x12xf32>) -> {heads}
      %2 = graft.select %1, %y, %1 : ({heads}, tensor<4xf32>, {heads}) -> {heads}
      %3 = graft.max %2 : ({heads}) -> tensor<?x1x4xf32>
      %4 = graft.softmax %2 : ({heads}) -> {heads}
      %5 = graft.mul %3, %4 : (tensor<?x1x4xf32>, {heads}) -> {heads}
      %loss = graft.sum %5 : ({heads}) -> tensor<f32>
    """

    def expected(x, y):
        z = torch.where(x.view(5, 3, 4) > 0, y, x.view(5, 3, 4))
        return (z.amax(1, keepdim=True) * z.softmax(-1)).sum()

    assert_matches_pytorch(body, random_tensors(x=(5, 12), y=(4,)), expected)


def test_experts_of_which_one_gets_no_token():
    rows, wide = (f"tensor<?x{n}xf32, #graft.extent<routed x 2>>" for n in (3, 6))
    ids, pairs, scores = "tensor<?x2xi32>", "tensor<?x2xf32>", "tensor<?x4xf32>"
    body = f"""
      %0 = graft.embedding %x, %ids : (tensor<5x3xf32>, tensor<?xi32>) -> tensor<?x3xf32>
      %1 = graft.embedding %router, %ids : (tensor<5x4xf32>, tensor<?xi32>) -> {scores}
      %2 = graft.top_k %1 : ({scores}) -> {ids}
      %3 = graft.gather %1, %2 : ({scores}, {ids}) -> {pairs}
      %4 = graft.gather %gains, %2 : (tensor<4xf32>, {ids}) -> {pairs}
      %5:2 = graft.sort_choices %2 : ({ids}) -> ({ids}, tensor<5xi32>)
      %6 = graft.dispatch %0, %5#0 times %4 : (tensor<?x3xf32>, {ids}, {pairs}) -> {rows}
      %7 = graft.grouped_matmul %6, %up, %5#1 bias %bias {{transposed}}
          : ({rows}, tensor<4x6x3xf32>, tensor<5xi32>, tensor<4x6xf32>) -> {wide}
      %8 = graft.grouped_matmul %7, %down, %5#1 plus %6
          : ({wide}, tensor<4x6x3xf32>, tensor<5xi32>, {rows}) -> {rows}
      %9 = graft.combine %8, %5#0 times %3 : ({rows}, {ids}, {pairs}) -> tensor<?x3xf32>
      %10 = graft.mul %9, %0 : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
      %loss = graft.sum %10 : (tensor<?x3xf32>) -> tensor<f32>
    """

    def expected(x, router, gains, up, bias, down):
        weights, chosen = (it[:, :2] for it in router.sort(descending=True, stable=True))
        sent = x[:, None] * gains[chosen][..., None]
        inner = torch.einsum("tki,tkoi->tko", sent, up[chosen]) + bias[chosen]
        outer = torch.einsum("tko,tkoi->tki", inner, down[chosen]) + sent
        return torch.einsum("tki,tk,ti->", outer, weights, x)

    parameters = random_tensors(
        x=(5, 3), router=(5, 4), gains=(4,), up=(4, 6, 3), bias=(4, 6), down=(4, 6, 3)
    )
    parameters["router"][:, 1] = -9
    parameters["router"][2] = torch.tensor([1.0, -9, 1, 1])
    assert_matches_pytorch(body, parameters, expected)


def test_top_k_puts_nan_first_and_gives_ties_to_the_lowest_index():
    graph = """
      func.func @choose(%x: tensor<?x1x5xf32>) -> tensor<?x1x4xf32> {
        %ids = graft.top_k %x : (tensor<?x1x5xf32>) -> tensor<?x1x4xi32>
        %printable = graft.cast %ids : (tensor<?x1x4xi32>) -> tensor<?x1x4xf32>
        return %printable : tensor<?x1x4xf32>
      }
    """
    x = torch.tensor([[[1, 2, 2, 1, 2]], [[torch.inf, torch.nan, -torch.inf, torch.nan, 3]]])
    main = Main(graph, slots={})
    (chosen,) = main.run(main.call("choose", x))
    assert chosen.tolist() == x.argsort(dim=-1, descending=True, stable=True)[..., :4].tolist()


def test_the_fused_loss_with_every_operand_and_term():
    body = """
      %0 = graft.embedding %x, %ids : (tensor<5x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
      %1 = graft.embedding %a, %ids : (tensor<5x2xf32>, tensor<?xi32>) -> tensor<?x2xf32>
      %2 = graft.embedding %bypass, %ids : (tensor<5x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
      %3:2 = graft.linear_cross_entropy %0, %w, %labels bias %bias gain %gain adapter %1, %b
          bypass %2 {chunk = 2, scale = 0.5, softcap = 3.0, label_smoothing = 0.2, z_loss = 0.1}
          : (tensor<?x4xf32>, tensor<7x4xf32>, tensor<?xi32>, tensor<7xf32>, tensor<7xf32>,
             tensor<?x2xf32>, tensor<7x2xf32>, tensor<?x4xf32>) -> (tensor<?xf32>, tensor<?xf32>)
      %loss = graft.sum %3#0 : (tensor<?xf32>) -> tensor<f32>
    """
    labels = torch.tensor([6, IGNORED, 0, 3, 3])

    def expected(x, w, bias, gain, a, b, bypass):
        z = gain * (x @ w.T + a @ b.T) + bypass @ w.T + bias
        logits = 3 * torch.tanh(0.5 * z / 3)
        loss = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.2)
        return loss + 0.1 * logits[labels != IGNORED].logsumexp(-1).square().sum()

    parameters = random_tensors(
        x=(5, 4), w=(7, 4), bias=(7,), gain=(7,), a=(5, 2), b=(7, 2), bypass=(5, 4)
    )
    assert_matches_pytorch(body, parameters, expected, labels=labels.int())


def test_pruned_tokens_make_no_nan_in_an_op_that_is_singular_at_zero():
    graph = """
      !ids = tensor<?xi32>
      !x = tensor<?x4xf32>
      !w = tensor<4x4xf32>
      graft.parameter trainable @table : !w
      graft.parameter trainable @inner : !w
      graft.parameter trainable @head : !w
      func.func @forward(%tokens: !ids, %positions: !ids, %labels: !ids, %rows: !graft.rows)
          -> tensor<f32> {
        %table = graft.read @table : !w
        %inner = graft.read @inner : !w
        %head = graft.read @head : !w
        %0 = graft.embedding %table, %tokens : (!w, !ids) -> !x
        %1 = graft.linear %0, %inner : (!x, !w) -> !x
        %2 = graft.unary log %1 : (!x) -> !x
        %3 = graft.linear %2, %head : (!x, !w) -> !x
        %loss = graft.cross_entropy %3, %labels : (!x, !ids) -> tensor<f32>
        return %loss : tensor<f32>
      }
    """
    torch.manual_seed(0)
    table, inner, head = (torch.rand(4, 4).add(0.5).requires_grad_() for _ in range(3))
    tokens, labels = torch.tensor([0, 1, 2]), torch.tensor([IGNORED, 2, 3])
    F.cross_entropy((table[tokens] @ inner.T).log() @ head.T, labels, reduction="sum").backward()

    slots = {"table": table.detach(), "inner": inner.detach(), "head": head.detach()}
    main = Main(graph, "--graft-prune-tokens", "--graft-autodiff", slots=slots)
    _, *saved = main.call("forward", tokens.int(), tokens.int(), labels.int(), tokens.int())
    main.call("backward", torch.tensor(1.0), *saved)
    (gradient,) = main.run([main.slots["inner.gradient"]])
    assert distance(gradient, inner.grad) < 1e-5
