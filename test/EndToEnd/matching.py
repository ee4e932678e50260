"""What it means for two training runs to match."""

from dataclasses import dataclass, field

import torch

TOLERANCES = {"loss": 1e-4, "grad_norm": 1e-3, "gradient": 1e-3, "weight_change": 1e-2}
# In bf16, the most that Graft's error may be of PyTorch's own.
BFLOAT16_RATIO = 2
# A step's error in the loss is one draw of rounding noise, for PyTorch as for Graft. Over a few
# steps, the ratio of their worst draws is mostly chance, as it is over rows that repeat.
BFLOAT16_STEPS = 20


@dataclass
class Trace:
    """A run. Tensors go by Hugging Face's names, in the layout of its files."""

    # A line of `metrics.jsonl` for each step.
    steps: list[dict]
    first_gradients: dict[str, torch.Tensor]
    weight_changes: dict[str, torch.Tensor]
    # Graft's NF4 buffers.
    packed_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    # What graft-run dumped: each parameter as it was held before the first update, and NAME.grad.
    dump: dict[str, torch.Tensor] = field(default_factory=dict)

    def column(self, key):
        return torch.tensor([step[key] for step in self.steps], dtype=torch.float64)


def trace_of_run(parameters, initial, final, dump, steps):
    """From a program's `parameters`, and the tensors of the files that graft-run read and wrote."""
    gradients, changes = {}, {}
    initial, final = (_with_experts_fused(parameters, it) for it in (initial, final))
    for parameter in parameters:
        if parameter["trainable"]:
            name, keys = parameter["name"], parameter["keys"]
            gradients[name] = _as_stored(parameter, dump[f"{name}.grad"])
            start = next(initial[it] for it in keys if it in initial)
            # A result keeps the key of the model's files, as GPT-NeoX's embed_out.weight.
            trained = final.pop(next(it for it in keys if it in final))
            # A tied weight is saved under each of its keys that the model's files had.
            for twin in initial.keys() & keys:
                assert torch.equal(final.pop(twin, trained), trained)
            changes[name] = trained - start
    # What is not trained, such as a saved mask or a tower, is passed on as it was.
    for key in initial.keys() & final.keys():
        assert torch.equal(final.pop(key), initial[key])
    assert not final
    packed = {name: tensor for name, tensor in dump.items() if tensor.dtype == torch.uint8}
    return Trace(steps, gradients, changes, packed, dump)


def _as_stored(parameter, tensor):
    match parameter.get("stacking"):
        case "rows":
            return tensor.flatten(0, 1)
        case "elements":
            return tensor.permute(1, 2, 0).flatten(1)
    return tensor.mT if parameter.get("transposed") else tensor


def _with_experts_fused(parameters, tensors):
    tensors = dict(tensors)
    for parameter in parameters:
        pieces = [key for key in parameter.get("pieces", ()) if key.format(0) in tensors]
        experts = []
        while pieces and pieces[0].format(len(experts)) in tensors:
            experts.append(torch.cat([tensors.pop(key.format(len(experts))) for key in pieces]))
        if experts:
            tensors[parameter["name"]] = torch.stack(experts)
    return tensors


def errors(actual, reference):
    """The worst relative error of each quantity. A NaN anywhere gives NaN."""
    assert len(actual.steps) == len(reference.steps)
    assert actual.first_gradients.keys() == reference.first_gradients.keys()
    assert actual.weight_changes.keys() == reference.weight_changes.keys()

    def worst_step(key):
        return (actual.column(key) / reference.column(key) - 1).abs().max().item()

    def pooled(changes):
        return torch.cat([changes[name].flatten() for name in reference.weight_changes])

    gradients = [
        distance(actual.first_gradients[name], gradient)
        for name, gradient in reference.first_gradients.items()
    ]
    # Pooled, because Adam magnifies rounding noise where a true gradient is zero.
    change = distance(pooled(actual.weight_changes), pooled(reference.weight_changes))
    return {
        "loss": worst_step("loss"),
        "grad_norm": worst_step("grad_norm"),
        "gradient": torch.stack(gradients).max().item(),
        "weight_change": change.item(),
    }


def assert_matches(actual, reference, limits=TOLERANCES):
    measured = errors(actual, reference)
    report = ", ".join(f"{key} {measured[key]:.1e} of {limits[key]:.1e}" for key in limits)
    print(f"errors: {report}")
    assert all(measured[key] <= limit for key, limit in limits.items()), report
    for key in ("learning_rate", "supervised_tokens"):
        torch.testing.assert_close(actual.column(key), reference.column(key), rtol=1e-6, atol=0)


def without_key_biases(run):
    """Without rotary embeddings their true gradient is zero, and Adam magnifies its rounding."""
    for name, change in run.weight_changes.items():
        if name.endswith("c_attn.bias"):
            change.chunk(3)[1].zero_()
    return run


def bfloat16_limits(pytorch_run, reference):
    return {key: BFLOAT16_RATIO * error for key, error in errors(pytorch_run, reference).items()}


def have_same_bits(first, second):
    return torch.equal(first.column("loss"), second.column("loss")) and all(
        torch.equal(change, second.weight_changes[name])
        for name, change in first.weight_changes.items()
    )


def distance(actual, reference):
    assert actual.shape == reference.shape
    return (actual.double() - reference.double()).norm() / reference.double().norm()
