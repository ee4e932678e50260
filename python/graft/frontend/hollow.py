"""Builds a module whose parameters hold no memory at any time, and whose constants hold values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

_FACTORIES: Any = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
# A smaller tensor costs nothing, and is more likely to be a step on the way to a constant.
_LEAST_ELEMENTS = 2**18


def build_hollow(build: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    """A weight is allocated before it becomes a parameter, so only its shape gives it away.

    A first build, all on the meta device, tells those shapes.
    """
    with torch.device("meta"):
        outline = build()
    # A constant may have been made in another shape.
    taken = {it.numel() for it in _constants(outline)}
    large = (it for it in outline.parameters() if it.numel() >= _LEAST_ELEMENTS)
    shapes = {it.shape for it in large if it.numel() not in taken}
    with register_module_parameter_registration_hook(_without_values), _OnMeta(shapes):
        return build()


def _constants(model: torch.nn.Module) -> list[torch.Tensor]:
    attributes = (value for module in model.modules() for value in vars(module).values())
    return [*model.buffers(), *(it for it in attributes if isinstance(it, torch.Tensor))]


def _without_values(_: object, __: str, parameter: torch.nn.Parameter) -> Any:
    if parameter.is_meta:
        return parameter
    return torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)


class _OnMeta(TorchFunctionMode):
    """Makes new tensors of some shapes on the meta device."""

    def __init__(self, shapes: set[torch.Size]) -> None:
        super().__init__()
        self._shapes = shapes

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and "out" not in kwargs:
            tensor = func(*args, **{**kwargs, "device": "meta"})
            if tensor.shape in self._shapes:
                return tensor
        return func(*args, **kwargs)


class KeepingLiterals(TorchFunctionMode):
    """Lets a trace keep the values of a `torch.tensor(...)` that is meant for the meta device."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.tensor and str(kwargs.get("device")) == "meta":
            return func(*args, **{**kwargs, "device": "cpu"}).to("meta")
        return func(*args, **kwargs)
