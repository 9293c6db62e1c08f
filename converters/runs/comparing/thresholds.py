"""The precision standard of MindFormers' guide, `precision_optimization.md`.

To its three thresholds we add two demands: equal learning rates, and no NaN.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from converters.core.wording import counted
from converters.runs.comparing.alignment import Alignment, Pairs
from converters.runs.logs.log import Floats, Log, Mask


class Threshold(NamedTuple):
    """To stay below either bound is enough."""

    absolute: float
    relative: float

    def __str__(self) -> str:
        return f"{self.absolute:g} or " * bool(self.absolute) + f"{self.relative * 100:g}%"

    def is_exceeded(self, absolute: Floats, relative: Floats) -> Mask:
        return (absolute >= self.absolute) & (relative >= self.relative)

    def around(self, reference: Floats) -> Floats:
        return np.maximum(self.absolute, self.relative * np.abs(reference))


FIRST_LOSS, MEAN_LOSS, MEAN_NORM = Threshold(0.005, 0.005), Threshold(0.01, 0.01), Threshold(0, 0.1)


class Check(msgspec.Struct, frozen=True):
    name: Literal["First loss", "Mean loss", "Gradient norm", "Learning rate", "NaN"]
    holds: bool | None  # None if the logs do not give the figure
    found: str
    accepted: str


class Divergence(NamedTuple):
    step: int
    text: str


def run_checks(aligned: Alignment, logs: tuple[Log, Log]) -> list[Check]:
    rates, nans = len(aligned.lr.steps), [*_nans(aligned, logs)]
    differing = int(aligned.lr_differs.sum())
    of_rates = f"differs at {differing:,} of" if differing else "equal at"
    return [
        _mean_check("First loss", _first_loss(aligned), FIRST_LOSS),
        _mean_check("Mean loss", aligned.loss.finite, MEAN_LOSS),
        _mean_check("Gradient norm", aligned.grad_norm.finite, MEAN_NORM),
        Check("Learning rate", not differing, f"{of_rates} {counted(rates, 'step')}", "equal")
        if rates
        else Check("Learning rate", None, "not compared", "equal"),
        Check("NaN", not nans, f"first at step {min(nans).step:,}" if nans else "none", "none"),
    ]


def _first_loss(aligned: Alignment) -> Pairs:
    return aligned.loss.only(aligned.loss.steps == 1).finite


def _mean_check(
    name: Literal["First loss", "Mean loss", "Gradient norm"], pairs: Pairs, threshold: Threshold
) -> Check:
    if not len(pairs.steps):
        return Check(name, None, "not compared", str(threshold))
    absolute, relative = pairs.absolute.mean(), pairs.relative.mean()
    found = f"off by {absolute:.3g} ({min(relative, 99):.2%})"
    return Check(name, not threshold.is_exceeded(absolute, relative), found, str(threshold))


def steps_outside(pairs: Pairs, threshold: Threshold) -> Pairs:
    """Those that pass the threshold by themselves."""
    return pairs.only(threshold.is_exceeded(pairs.absolute, pairs.relative))


def first_difference(aligned: Alignment, logs: tuple[Log, Log]) -> Divergence:
    """For logs that fail a check."""
    found = [*_nans(aligned, logs)]
    for figure, pairs in [
        ("loss", steps_outside(_first_loss(aligned), FIRST_LOSS)),
        ("loss", steps_outside(aligned.loss, MEAN_LOSS)),
        ("gradient norm", steps_outside(aligned.grad_norm, MEAN_NORM)),
        ("learning rate", aligned.lr.only(aligned.lr_differs)),
    ]:
        if len(pairs.steps):
            step = int(pairs.steps[0])
            span = aligned.spans[aligned.loss.steps == step][0] if figure == "loss" else 1
            what = f"mean loss of steps {step - span + 1:,} to {step:,}" if span > 1 else figure
            figures = f"{pairs.reference[0]:.6g} in {logs[0].name}, and {pairs.other[0]:.6g} in"
            found.append(Divergence(step, f"the {what} is {figures} {logs[1].name}"))
    return min(found, key=lambda one: one.step) if found else _of_running_mean(aligned.loss)


def _of_running_mean(losses: Pairs) -> Divergence:
    """Small losses may pass only the relative bound, and large ones only the absolute."""
    counts = np.arange(1, len(losses.steps) + 1)
    means = losses.absolute.cumsum() / counts, losses.relative.cumsum() / counts
    step = losses.steps[np.append(MEAN_LOSS.is_exceeded(*means)[:-1], True).argmax()]
    text = "no single step stands out, but here the mean difference so far passes the threshold"
    return Divergence(int(step), text)


def _nans(aligned: Alignment, logs: tuple[Log, Log]) -> Iterator[Divergence]:
    """A loss counts at any step. A norm does not, since float16 overflows now and then."""
    first, last = aligned.loss.steps[0] - aligned.spans[0] + 1, aligned.loss.steps[-1]
    for log in logs:
        is_compared = (first <= log.steps) & (log.steps <= last)
        for figure, is_nan in [
            ("loss", np.isnan(log.loss)),
            ("gradient norm", np.isnan(log.grad_norm) & is_compared),
        ]:
            if is_nan.any():
                text = f"the {figure} is NaN or infinite in {log.name}"
                yield Divergence(int(log.steps[is_nan][0]), text)
