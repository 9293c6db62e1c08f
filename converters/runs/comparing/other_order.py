"""Rows in another order, told by statistics, since no replay can try every seed.

A hard batch is hard for any weights and under most mistakes, so two curves of the same batches
rise and fall together. With other batches they do not, yet keep their level and their spread.
"""

import numpy as np

from converters.runs.comparing.alignment import Alignment, Pairs
from converters.runs.logs.log import Floats
from converters.runs.record import ReplayHeading

FEWEST_STEPS = 16  # with gradient norms. Without them it takes twice as many
_MOST_STEPS = 200  # over more, two orders drift apart by more than a batch's noise explains
_UNRELATED = 0.5  # a correlation
_SPREAD_RATIO, _STANDARD_ERRORS = 2.0, 3.0


def has_other_order(aligned: Alignment, heading: ReplayHeading, first_difference: int) -> bool:
    """From the start of the epoch with the first difference: each is shuffled by itself."""
    before = (first_difference - 1) - (first_difference - 1) % max(1, heading.steps_per_epoch)
    loss, norm = (
        pairs.only(pairs.steps > before).only(slice(_MOST_STEPS))
        for pairs in (aligned.loss, aligned.grad_norm)
    )
    has_norms = len(norm.steps) >= FEWEST_STEPS
    # Untrained weights find all batches about equally hard. Only their norms tell batches apart.
    if not has_norms and (heading.frozen or len(loss.steps) < 2 * FEWEST_STEPS):
        return False
    figures = [loss, norm] if has_norms else [loss]
    return len(loss.steps) >= FEWEST_STEPS and all(map(_is_like_other_batches, figures))


def _is_like_other_batches(pairs: Pairs) -> bool:
    changes = np.diff(pairs.reference), np.diff(pairs.other)
    spreads = [float(np.abs(own).mean()) for own in changes]
    if not (spreads[0] < _SPREAD_RATIO * spreads[1] and spreads[1] < _SPREAD_RATIO * spreads[0]):
        return False
    correlation = np.corrcoef(_ranks(changes[0]), _ranks(changes[1]))[0, 1]
    return bool(correlation < _UNRELATED) and _keeps_level(pairs.other - pairs.reference)


def _ranks(values: Floats) -> Floats:
    """So that one spike does not decide."""
    return values.argsort().argsort().astype(np.float64)


def _keeps_level(differences: Floats) -> bool:
    noise = np.diff(differences).std() / np.sqrt(2)
    parts = [differences, *np.array_split(differences, 2)]
    return all(abs(part.mean()) <= _STANDARD_ERRORS * noise / np.sqrt(len(part)) for part in parts)
