"""Draws loss, learning rate and speed as SVG. A plotting library would outweigh the runtime."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from graft.reports.metrics import Step

Point = tuple[float, float]

_WIDTH, _PANEL_HEIGHT = 760, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 24, 32, 24
_MAX_POINTS = 500
_MAX_POINTS_MARKED = 40
_TICKS = 5
_COLOURS = ("#1f6fb2", "#d9680f")


@dataclass
class _Curve:
    """The means over runs of `stride` steps."""

    name: str
    stride: int
    sums: dict[int, tuple[int, float, float]] = field(default_factory=dict)

    def add(self, step: int, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            run = (step - 1) // self.stride
            count, steps, values = self.sums.get(run, (0, 0, 0))
            self.sums[run] = count + 1, steps + step, values + value

    @property
    def points(self) -> list[Point]:
        return [(steps / count, values / count) for count, steps, values in self.sums.values()]


def draw(steps: Iterable[Step], total: int) -> str:
    stride = math.ceil(total / _MAX_POINTS)
    names = ("loss", "held-out loss", "learning rate", "tokens a second")
    loss, held_out, rate, speed = (_Curve(name, stride) for name in names)
    for step in steps:
        loss.add(step.step, step.loss)
        held_out.add(step.step, step.eval_loss)
        rate.add(step.step, step.learning_rate)
        speed.add(step.step, step.tokens_a_second)
    return _figure([[loss, held_out], [rate], [speed]], total, stride)


def draw_losses(runs: Mapping[str, Sequence[Step]]) -> str:
    """Those of two runs, in one panel."""
    total = max(map(len, runs.values()))
    stride = math.ceil(total / _MAX_POINTS)
    curves = [_Curve(name, stride) for name in runs]
    for curve, steps in zip(curves, runs.values(), strict=True):
        for step in steps:
            curve.add(step.step, step.loss)
    return _figure([curves], total, stride)


def _figure(panels: Sequence[Sequence[_Curve]], total: int, stride: int) -> str:
    height = len(panels) * _PANEL_HEIGHT + _BOTTOM
    caption = "step" if stride == 1 else f"step (a point is the mean of {stride:,})"
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#444">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, curves in enumerate(panels):
        elements.append(f'<g transform="translate(0 {index * _PANEL_HEIGHT})">')
        elements += [*_panel([curve for curve in curves if curve.sums], total), "</g>"]
    elements += [_text((_LEFT + _WIDTH - _RIGHT) / 2, height - 10, caption, "middle"), "</svg>\n"]
    return "\n".join(elements)


def _panel(curves: Sequence[_Curve], total: int) -> list[str]:
    highest = max((value for curve in curves for _, value in curve.points), default=0) or 1
    interval = _round_up(highest / _TICKS)
    levels = [index * interval for index in range(math.ceil(highest / interval - 1e-9) + 1)]
    right, bottom = _WIDTH - _RIGHT, _PANEL_HEIGHT - _BOTTOM

    def x_of(step: float) -> float:
        return round(_LEFT + (right - _LEFT) * step / total, 1)

    def y_of(value: float) -> float:
        return round(bottom - (bottom - _TOP) * value / levels[-1], 1)

    elements = []
    for level in levels:
        elements.append(f'<path d="M{_LEFT} {y_of(level)}H{right}" stroke="#ddd"/>')
        elements.append(_text(_LEFT - 8, y_of(level) + 4, f"{level:,g}", "end"))
    for step in range(0, total + 1, math.ceil(_round_up(total / (2 * _TICKS)))):
        elements.append(_text(x_of(step), bottom + 16, f"{step:,}", "middle"))
    for index, (curve, colour) in enumerate(zip(curves, _COLOURS, strict=False)):
        places = [(x_of(step), y_of(value)) for step, value in curve.points]
        line = " ".join(f"{x},{y}" for x, y in places)
        elements += [
            f'<g fill="{colour}" font-weight="bold">',
            _text(_LEFT + 60 * index, _TOP - 12, curve.name, "start"),
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"/>',
        ]
        if len(places) <= _MAX_POINTS_MARKED:
            elements += [f'<circle cx="{x}" cy="{y}" r="2.5"/>' for x, y in places]
        elements.append("</g>")
    return elements


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= value), 10 * power)


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{text}</text>'
