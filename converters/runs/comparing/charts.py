"""Curves as SVG paths, whose size does not grow with the number of steps."""

from typing import NamedTuple

import numpy as np

from converters.runs.logs.log import Floats, Steps, is_given

WIDTH, HEIGHT = 1000, 200  # of the drawing, which the page stretches
_COLUMNS = 500


class Curve(NamedTuple):
    style: str
    steps: Steps
    figures: Floats


class Tick(NamedTuple):
    share: float  # of the axis
    label: str


class Chart(NamedTuple):
    title: str
    paths: list[tuple[str, str]]  # a style, and the path's data
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def chart(title: str, curves: list[Curve], last_step: int, marked_step: int | None) -> Chart | None:
    """None if no curve has a figure."""
    if not any(is_given(curve.figures).any() for curve in curves):
        return None
    first_step = min(int(curve.steps[0]) for curve in curves if len(curve.steps))
    left, right = (0 if first_step < last_step / 10 else first_step - 1), last_step
    finite = np.concatenate([curve.figures[np.isfinite(curve.figures)] for curve in curves])
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    margin = max((high - low) * 0.05, abs(high) * 1e-3) or 1.0
    low, high = low - margin, high + margin

    def across(steps: Steps) -> Floats:
        return np.multiply(steps - left, WIDTH / (right - left))

    def uprights(steps: Steps) -> str:
        return "".join(f"M{x:g} 0V{HEIGHT}" for x in np.unique(across(steps).round()))

    paths = []
    for style, steps, figures in curves:
        is_finite = np.isfinite(figures)
        xs, ys = _extremes(across(steps[is_finite]), figures[is_finite])
        ys = (high - ys) / (high - low) * HEIGHT
        if points := " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)):
            paths.append((style, f"M{points}h0"))  # so that a single point shows too
        if nans := uprights(steps[np.isnan(figures)]):
            paths.insert(0, ("nan", nans))
    if marked_step and left <= marked_step <= right:
        paths.append(("marked", uprights(np.array([marked_step]))))
    return Chart(title, paths, _ticks(left, right, 1, ",.0f"), _ticks(low, high, 0, ".6g"))


def _extremes(xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest point of each column, so that no spike is lost."""
    if len(xs) <= 2 * _COLUMNS:
        return xs, ys
    starts = np.unique((xs * (_COLUMNS / WIDTH)).astype(np.int64), return_index=True)[1]
    columns = zip(starts, np.split(ys, starts[1:]), strict=True)
    kept = np.unique([(start + own.argmin(), start + own.argmax()) for start, own in columns])
    return xs[kept], ys[kept]


def _ticks(low: float, high: float, least: float, style: str) -> list[Tick]:
    rough = max((high - low) / 6, least)
    unit = 10.0 ** np.floor(np.log10(rough))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    values = np.arange(np.ceil(low / gap), np.floor(high / gap) + 1) * gap + 0.0
    return [Tick((value - low) / (high - low), format(value, style)) for value in values]
