"""The ways in which two rows can divide their samples, for many pairs of rows at once.

A pair's samples are tied into ten bundles. A division is a number whose bit b says which row gets
bundle b. The last bundle always goes to the first row, since the rows are alike.
"""

import numpy as np

from converters.core.arrays import FloatVector, IntMatrix, IntVector, places_within, starts_of

_HALF = 5
_BUNDLES, _LOW_BITS = 2 * _HALF, 2**_HALF - 1
_SIGNS = 1 - 2 * (np.arange(2**_HALF) >> np.arange(_HALF)[:, None] & 1)


class Divisions:
    """Those that overfill neither row. The present division is always among them."""

    def __init__(
        self, counts: IntMatrix, sizes: IntVector, capacity: int, random: "np.random.RandomState"
    ) -> None:
        """`counts` has the samples of each pair's two rows. `sizes` lists them in that order."""
        self._bundle, self._pairs = _bundled(counts, random), len(counts)
        by_bundle = self._by_bundle(sizes)
        room = 2 * capacity - by_bundle.sum(axis=1, keepdims=True)
        low, high = _half_sums(by_bundle)
        differences = high.astype(np.int32)[:, :, None] + (low + room).astype(np.int32)[:, None]
        # A negative number wraps round, so one comparison tests both rows.
        fits = differences.view(np.uint32) <= (2 * room[:, None]).astype(np.uint32)
        self._found = np.flatnonzero(fits)
        self.pair: IntVector = self._found >> (_BUNDLES - 1)  # of each division
        self._low, self._high = self.pair << _HALF | self._found & _LOW_BITS, self._found >> _HALF

    def sums(self, values: IntVector) -> tuple[IntVector, IntVector]:
        """For each division, what the samples' `values` add up to in either row."""
        by_bundle = self._by_bundle(values)
        low, high = _half_sums(by_bundle)
        low += by_bundle.sum(axis=1, keepdims=True)
        first = (low.ravel()[self._low] + high.ravel()[self._high]) >> 1
        return first, by_bundle.sum(axis=1)[self.pair] - first

    def cheapest(self, costs: FloatVector) -> IntVector:
        """Each sample's new row, as a place in `counts.ravel()`."""
        starts = np.flatnonzero(np.diff(self.pair, prepend=-1))
        least = np.flatnonzero(costs == np.minimum.reduceat(costs, starts)[self.pair])
        best = self._found[least[least.searchsorted(starts)]] % 2 ** (_BUNDLES - 1)
        seats = 2 * np.arange(self._pairs)[:, None] + (best[:, None] >> np.arange(_BUNDLES) & 1)
        chosen: IntVector = seats.ravel()[self._bundle]
        return chosen

    def _by_bundle(self, values: IntVector) -> IntMatrix:
        sums = np.bincount(self._bundle, values, self._pairs * _BUNDLES)
        return sums.astype(np.int64).reshape(-1, _BUNDLES)


def _bundled(counts: IntMatrix, random: "np.random.RandomState") -> IntVector:
    """Each sample's bundle. A row of few samples leaves its spare bundles to the other."""
    first = np.minimum(counts[:, 0], np.maximum(_HALF, _BUNDLES - counts[:, 1]))
    bundles, samples = np.column_stack([first, _BUNDLES - first]).ravel(), counts.ravel()
    choices, place = bundles.repeat(samples), places_within(samples)
    # The square makes some bundles small, and those allow fine corrections.
    drawn = random.randint(0, 256, len(place), np.int32) ** 2 * choices >> 16
    bundle: IntVector = starts_of(bundles).repeat(samples) + np.where(place < choices, place, drawn)
    return bundle


def _half_sums(by_bundle: IntMatrix) -> tuple[IntMatrix, IntMatrix]:
    """The first row's sum less the second's: by a division's low bits, and by its high bits."""
    return by_bundle[:, :_HALF] @ _SIGNS, by_bundle[:, _HALF:] @ _SIGNS[:, : 2 ** (_HALF - 1)]
