"""Weights: which samples of each source make up the train split, and in what order."""

from dataclasses import dataclass, field

import numpy as np

from converters.core.arrays import FloatVector, IntVector
from converters.core.recipe import MixUnit
from converters.core.seeds import random_state
from converters.layouts.base import Layout
from converters.layouts.rows import RowSettings
from converters.pipeline.plan.samples import Samples

_CLOSE_ENOUGH = 0.005  # to a source's share
# From half to twice the usual total, the nearest first.
_OTHER_TOTALS = [0.99 ** (step * sign) for step in range(1, 70) for sign in (1, -1)]


@dataclass(frozen=True)
class MixSettings:
    weights: list[float] = field(default_factory=list)  # by source; empty if nothing is mixed
    unit: MixUnit = "samples"
    max_repeats: int | None = None

    def shares(self, sources: list[int]) -> FloatVector:
        weights = np.array([self.weights[number] for number in sources], np.float64)
        return np.asarray(weights / weights.sum())


def sizes_of(samples: Samples, unit: MixUnit, layout: Layout, rows: RowSettings) -> IntVector:
    """What each sample will count for in its rows. Never 0, so that a draw always ends."""
    if unit == "samples":
        return np.broadcast_to(np.int64(1), len(samples))
    table, positions = samples.table, layout.positions_per_row(rows)
    sizes = table["lengths"].sum(axis=1, dtype=np.int64) - layout.overlap
    is_document = table["is_splittable"]
    if not layout.overlap:  # documents are joined, and a row's end costs them one target
        counted = positions if unit == "tokens" else rows.seq_length
        ends = sizes[is_document].cumsum() * counted // (rows.seq_length + 1)
        sizes = sizes.clip(max=positions)
        sizes[is_document] = np.diff(ends, prepend=0)
    if unit == "trained-tokens":
        sizes = np.where(is_document, sizes, table["trained"])
    return np.asarray(sizes.clip(min=1))


def mixed(
    settings: MixSettings, pool: IntVector, sources: IntVector, sizes: IntVector, seed: int
) -> IntVector:
    """As much as the pool holds, by weight. `sources` and `sizes` are those of all samples."""
    numbers = np.unique(sources[pool]).tolist()
    pools = [pool[sources[pool] == number] for number in numbers]
    present, shares = np.array([sizes[own].sum() for own in pools]), settings.shares(numbers)
    allowed = present * float(settings.max_repeats or np.inf)
    most = (allowed / shares).min()

    def draw(total: float) -> list[IntVector]:
        quotas = np.minimum(_quotas(shares, int(total + 1e-6)), allowed)  # whatever the rounding
        return [
            _drawn(own, sizes, int(quota), random_state(seed, "mix", number))
            for number, own, quota in zip(numbers, pools, quotas, strict=True)
        ]

    def miss(parts: list[IntVector]) -> float:
        amounts = np.array([sizes[part].sum() for part in parts])
        return float(np.abs(amounts / max(1, amounts.sum()) - shares).max())

    total = min(present.sum(), most)
    best = draw(total)
    # A source of a few long documents has only a few possible sizes. The others can suit one.
    for factor in _OTHER_TOTALS if settings.unit != "samples" else ():
        if miss(best) <= _CLOSE_ENOUGH:
            break
        best = min(best, draw(min(total * factor, most)), key=miss)

    turns = random_state(seed, "mix").permutation(np.repeat(numbers, [*map(len, best)]))
    chosen = np.empty(len(turns), pool.dtype)
    for number, part in zip(numbers, best, strict=True):
        chosen[turns == number] = part
    return chosen


def _quotas(shares: FloatVector, total: int) -> IntVector:
    """Whole numbers. The largest remainders are rounded up."""
    exact = shares * total
    quotas = exact.astype(np.int64)
    quotas[(quotas - exact).argsort(kind="stable")[: total - quotas.sum()]] += 1
    return quotas


def _drawn(
    own: IntVector, sizes: IntVector, quota: int, random: "np.random.RandomState"
) -> IntVector:
    """Samples whose sizes come close to `quota`. None repeats before all are used."""
    rounds, missing = divmod(quota, int(sizes[own].sum()))
    parts = [random.permutation(own) for _ in range(rounds + 1)]
    waiting = parts.pop()
    while (fits := sizes[waiting] <= missing).any():
        is_taken = fits & ((sizes[waiting] * fits).cumsum() <= missing)
        parts.append(waiting[is_taken])
        missing -= int(sizes[parts[-1]].sum())
        waiting = waiting[~is_taken]
    smallest = waiting[[sizes[waiting].argmin()]]
    is_closer = sizes[smallest] < 2 * missing
    return np.concatenate([*parts, smallest[is_closer]])
