"""Rows that train about as many tokens each, with every source spread over them.

Best fit says how many rows are needed. The samples are dealt to those, and to 1% more.
Then the rows meet in pairs, round after round, and each pair divides its samples anew. No division
overfills a row, so the search may stop at any time.

Sums are whole numbers, or are added in a fixed order, so that every processor finds the same rows.
"""

import math
from typing import NamedTuple

import numpy as np

from converters.core.arrays import FloatVector, IntMatrix, IntVector
from converters.core.seeds import random_state
from converters.layouts.dealing import dealt_bins
from converters.layouts.divisions import Divisions
from converters.layouts.packing import best_fit_decreasing

_ROWS_PER_SPARE = 100
_ROWS_PER_BLOCK = 4000  # balanced apart from the others, so that their arrays stay in the cache
_MIXING_ROUNDS, _MOST_ROUNDS = 4, 400
_MIXING_WEIGHT = 0.25
_EVEN_ENOUGH = 0.01  # the standard deviation of the rows' trained tokens, over their mean
_SHARE_GOAL, _SHARE_TOLERANCE = 0.008, 0.005  # prices rise beyond the tolerance
_PRICE_STEP, _HIGHEST_PRICE, _PRICE_UNIT = 10, 4, 1024
# Work is counted, not timed. It grows with the tokens, as the time to tokenise them does.
_TOKENS_PER_WORK, _WORK_FOR_ANY_SET, _WORK_PER_PAIR = 6, 10_000_000, 16


class Pieces(NamedTuple):
    """Whole samples, and the parts of documents that are longer than a row."""

    size: IntVector
    trained: IntVector
    source: IntVector

    def at(self, numbers: IntVector) -> "Pieces":
        return Pieces(*(column[numbers] for column in self))


def balanced_bins(pieces: Pieces, capacity: int, slots: int, seed: int) -> IntVector:
    """Each piece's bin. As with best fit, those that fill a bin come first, and in their order."""
    random = random_state(seed, "balance")
    shuffled = random.permutation(len(pieces.size))
    start = best_fit_decreasing(pieces.size[shuffled], capacity, slots)
    # Best fit opens its bins from long to short, so every nth of them is a fair part of the set.
    blocks = int(start.max()) // _ROWS_PER_BLOCK + 1
    first_row, block = np.divmod(start, blocks)
    bins, used = np.empty_like(shuffled), 0
    for own in np.split(block.argsort(kind="stable"), np.bincount(block).cumsum()[:-1]):
        search = _Search(pieces.at(shuffled[own]), first_row[own], capacity, slots, random)
        bins[shuffled[own]] = used + search.run(_WORK_FOR_ANY_SET // blocks)
        used += search.rows
    is_full = pieces.size == capacity
    bins[is_full] = np.arange(is_full.sum())
    bins[~is_full] += is_full.sum()
    without_gaps: IntVector = ((np.bincount(bins) > 0).cumsum() - 1)[bins]
    return without_gaps


class _Search:
    def __init__(
        self,
        pieces: Pieces,
        best_fit: IntVector,
        capacity: int,
        slots: int,
        random: "np.random.RandomState",
    ) -> None:
        self._pieces, self._capacity, self._slots, self._random = pieces, capacity, slots, random
        needed, full = int(best_fit.max()) + 1, int((pieces.size == capacity).sum())
        self.rows = needed + (needed - full) // _ROWS_PER_SPARE
        dealt = dealt_bins(pieces.size, pieces.trained, self.rows, capacity, slots)
        self._row = (best_fit if dealt is None else dealt).astype(np.int16)  # sorts in linear time
        self._total = int(pieces.trained.sum())  # every sample trains something
        self._mean = self._total / self.rows
        self._shares = np.bincount(pieces.source, pieces.trained) / self._total
        # By source: what a division pays for giving it more of the loss.
        self._prices: FloatVector = np.zeros(len(self._shares))

    def run(self, extra_work: int) -> IntVector:
        """Each piece's row, from the evenest of the rounds that got the shares right."""
        work = extra_work + int(self._pieces.size.sum()) // _TOKENS_PER_WORK
        for number in range(_MIXING_ROUNDS if self.rows > 1 else 0):
            work -= self._divide(self._pairs(self._trained(), number), is_mixing=True)
        best, least = self._row, (math.inf, math.inf)
        for number in range(_MOST_ROUNDS):
            trained = self._trained()
            spread = math.sqrt(self.rows * int(trained @ trained) - self._total**2) / self._total
            parts = self._pieces.trained / trained.clip(1)[self._row]
            errors = np.bincount(self._pieces.source, parts) / self.rows - self._shares
            if (score := (max(np.abs(errors).max(), _SHARE_GOAL), spread)) < least:
                best, least = self._row.copy(), score
            if work <= 0 or spread <= _EVEN_ENOUGH:
                break
            self._adjust_prices(errors)
            pairs = self._pairs(trained, number)
            # The half that is furthest apart has most to gain.
            apart = np.abs(trained[pairs[:, 0]] - trained[pairs[:, 1]])
            work -= self._divide(pairs[apart.argsort(kind="stable")[len(pairs) // 2 :]])
        return best.astype(np.int64)

    def _trained(self) -> IntVector:
        return np.bincount(self._row, self._pieces.trained, self.rows).astype(np.int64)

    def _adjust_prices(self, errors: FloatVector) -> None:
        """Long samples can keep rows unequal. A source that gains by that moves to fuller rows."""
        excess = errors - errors.clip(-_SHARE_TOLERANCE, _SHARE_TOLERANCE)
        self._prices = (self._prices + _PRICE_STEP * excess).clip(-_HIGHEST_PRICE, _HIGHEST_PRICE)

    def _pairs(self, trained: IntVector, number: int) -> IntMatrix:
        """At random. In every other round, a row above the mean meets one below it."""
        order, half = self._random.permutation(self.rows), self.rows // 2
        if number % 2 == 0:
            order = order[(trained[order] > self._mean).argsort(kind="stable")]
        return np.column_stack([order[:half], order[::-1][:half]])

    def _divide(self, pairs: IntMatrix, is_mixing: bool = False) -> int:
        """Gives each pair of rows its best division. Returns the work that this took."""
        seat_of_row = np.zeros(self.rows, np.int16)  # 0 for a row that sits out
        seat_of_row[pairs.ravel()] = np.arange(pairs.size) + 1
        seats = seat_of_row[self._row]
        counts = np.bincount(seats, minlength=pairs.size + 1)
        numbers, counts = seats.argsort(kind="stable")[counts[0] :], counts[1:].reshape(-1, 2)
        pieces = self._pieces.at(numbers)
        divisions = Divisions(counts, pieces.size, self._capacity, self._random)
        costs = self._costs(divisions, pieces, is_mixing)
        if counts.sum(axis=1).max() > self._slots:
            costs[np.maximum(*divisions.sums(np.ones_like(numbers))) > self._slots] = np.inf
        self._row[numbers] = pairs.ravel()[divisions.cheapest(costs)]
        return len(numbers) + len(costs) + _WORK_PER_PAIR * len(pairs)

    def _costs(self, divisions: Divisions, pieces: Pieces, is_mixing: bool) -> FloatVector:
        first, second = divisions.sums(pieces.trained)
        costs: FloatVector = np.square((first - second) / self._mean)
        if is_mixing:  # with random signs, one sum tells how unlike the rows' sources are
            signs = self._random.choice([-1, 1], len(self._shares))
            unlike = np.subtract(*divisions.sums(pieces.trained * signs[pieces.source]))
            costs += _MIXING_WEIGHT * np.square(unlike / self._mean)
        elif (prices := (self._prices * _PRICE_UNIT).astype(np.int64)).any():
            paid = divisions.sums(pieces.trained * prices[pieces.source])
            costs += (paid[0] / first.clip(1) + paid[1] / second.clip(1)) / _PRICE_UNIT
        return costs
