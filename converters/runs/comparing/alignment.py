"""Two logs' figures for the same steps."""

from itertools import product
from typing import NamedTuple

import numpy as np

from converters.runs.logs.log import Floats, Log, Mask, Steps, is_given

# Megatron may print four digits. Near a cosine's end, float32 is exact only beside the peak.
_RATE_TOLERANCE, _TOLERANCE_OF_PEAK = 1e-3, 1e-6


class Pairs(NamedTuple):
    """One figure, at the steps where both logs give it."""

    steps: Steps
    reference: Floats
    other: Floats

    def only(self, kept: Mask | slice) -> "Pairs":
        return Pairs(self.steps[kept], self.reference[kept], self.other[kept])

    @property
    def finite(self) -> "Pairs":
        return self.only(np.isfinite(self.reference) & np.isfinite(self.other))

    @property
    def absolute(self) -> Floats:
        return np.abs(self.other - self.reference)

    @property
    def relative(self) -> Floats:
        return self.absolute / np.maximum(np.abs(self.reference), 1e-12)


class Alignment(NamedTuple):
    loss: Pairs
    spans: Steps  # of how many steps each pair of losses is the mean
    grad_norm: Pairs
    lr: Pairs
    lr_differs: Mask
    lr_leads: tuple[int, int]  # as each log's rates were read


def align(reference: Log, other: Log) -> Alignment:
    norms = _pairs(reference.steps, reference.grad_norm, other.steps, other.grad_norm)
    losses, spans = _losses(reference, other)
    return Alignment(losses, spans, norms, *_rates(reference, other))


def _pairs(steps: Steps, figures: Floats, other_steps: Steps, others: Floats) -> Pairs:
    common, own, theirs = np.intersect1d(steps, other_steps, True, return_indices=True)
    pairs = Pairs(common, figures[own], others[theirs])
    return pairs.only(is_given(pairs.reference) & is_given(pairs.other))


def _losses(*logs: Log) -> tuple[Pairs, Steps]:
    """Means over the shortest runs of steps that the lines of both logs cover exactly."""
    starts = [log.steps - log.spans + 1 for log in logs]
    firsts = np.intersect1d(starts[0], starts[1], assume_unique=True)
    lasts = np.intersect1d(logs[0].steps, logs[1].steps, assume_unique=True)
    lasts = lasts[lasts >= firsts[0]] if len(firsts) else lasts[:0]
    firsts = firsts[np.searchsorted(firsts, lasts, "right") - 1]
    spans, means, is_covered = lasts - firsts + 1, [], np.ones(len(lasts), np.bool_)
    for log, own_starts in zip(logs, starts, strict=True):
        lines = np.searchsorted(own_starts, firsts), np.searchsorted(log.steps, lasts) + 1
        bounds = np.column_stack(lines).ravel()
        is_covered &= np.add.reduceat(np.append(log.spans, 0), bounds)[::2] == spans
        means.append(np.add.reduceat(np.append(log.loss * log.spans, 0), bounds)[::2] / spans)
    return Pairs(lasts, *means).only(is_covered), spans[is_covered]


def _rates(reference: Log, other: Log) -> tuple[Pairs, Mask, tuple[int, int]]:
    """A writer's less usual reading is taken only where it makes all rates equal."""
    readings = []
    for leads in product(reference.writer.lr_leads, other.writer.lr_leads):
        pairs = _pairs(reference.steps + leads[0], reference.lr, other.steps + leads[1], other.lr)
        peak = pairs.finite.reference.max(initial=0)
        allowed = _RATE_TOLERANCE * np.abs(pairs.reference) + _TOLERANCE_OF_PEAK * peak
        allowed += reference.writer.lr_rounding + other.writer.lr_rounding
        readings.append((pairs, ~(pairs.absolute <= allowed), leads))
    usual, *others = readings
    equal = (reading for reading in others if len(reading[1]) and not reading[1].any())
    return next(equal, usual) if usual[1].any() else usual
