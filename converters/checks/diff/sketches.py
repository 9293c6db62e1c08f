"""A few numbers for each sample, most of which it shares with a sample that is nearly the same.

They are weighted MinHash values of its runs of three tokens. A run weighs the less the more samples
have it, so that a template or a long system prompt makes no two samples alike.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from converters.checks.diff.sample import Sample
from converters.cleaning.texts import HASH_FACTOR, Hashes
from converters.core.arrays import IGNORE, FloatVector, TokenIds

# The columns of a sketch. A value of 0 means that the sample has none.
MIN_HASHES = range(8)
FIRST_RUN, LAST_RUN, ANSWERS, PROMPTS, IDS, OPEN_IDS, IDS_BUT_LAST, ORIGIN, SPLIT = range(8, 17)
COLUMNS = 17

_BITS = 20  # of a place in the tables, which have a fixed size
_SURVEYED_TOKENS, _TOKENS_AT_AN_END = 1 << 16, 1024
_RARE_SHARE, _LEAST_SHARED = 0.01, 0.5
_MULTIPLIERS = np.random.RandomState(0).randint(
    0, 2**64, (len(MIN_HASHES), 1), np.uint64
) | np.uint64(1)
_TO_PLACE, _HALF = np.uint64(64 - _BITS), np.uint64(32)


def _runs(ids: TokenIds, length: int) -> Hashes:
    wide = ids.astype(np.uint64)
    hashes = (wide + HASH_FACTOR) * HASH_FACTOR
    for step in range(1, min(length, len(ids))):
        hashes = ((hashes ^ hashes >> _HALF)[:-1] + wide[step:]) * HASH_FACTOR
    return hashes


def _ends(ids: TokenIds) -> TokenIds:
    if len(ids) <= 2 * _TOKENS_AT_AN_END:
        return ids
    return np.concatenate([ids[:_TOKENS_AT_AN_END], ids[-_TOKENS_AT_AN_END:]])


def _places(hashes: Hashes) -> NDArray[np.int64]:
    return (hashes >> _TO_PLACE).view(np.int64)


class Runs:
    """Of one side: how common each run is, and which occur in its unpaired samples."""

    def __init__(self, samples: int, tokens: int) -> None:
        self._counts = np.zeros(1 << _BITS, np.uint16)
        self.is_unpaired = np.zeros(1 << _BITS, np.bool_)
        self._step = 1 + min(tokens, 2 * _TOKENS_AT_AN_END * samples) // _SURVEYED_TOKENS
        self._surveyed: set[int] = set()

    def add(self, sample: Sample, is_unpaired: bool) -> None:
        ids = _ends(sample.ids)
        if is_unpaired:
            self.is_unpaired[_places(_runs(ids, 3))] = True
        # Chosen by content, so that neither order nor repeats mislead.
        if (key := zlib.crc32(ids.data)) % self._step == 0 and key not in self._surveyed:
            self._surveyed.add(key)
            places = _places(np.concatenate([_runs(ids, 2), _runs(ids, 3)]))
            self._counts[places] += 1

    def commonness(self) -> NDArray[np.uint8]:
        """Among rare runs, chance would decide, and favour those that an edit has made."""
        unit = max(1, int(_RARE_SHARE * len(self._surveyed)))
        return np.minimum(self._counts // unit, 255).astype(np.uint8)


class Sketcher:
    def __init__(self, a: Runs, b: Runs) -> None:
        self._counts = np.maximum(a.commonness(), b.commonness())
        self._in_other = b.is_unpaired, a.is_unpaired
        self._costs = np.arange(256.0).clip(1) ** 2

    def _cost(self, hashes: Hashes) -> FloatVector:
        """The inverse of each run's weight."""
        costs: FloatVector = self._costs[self._counts[_places(hashes)]]
        return costs

    def sketch(self, side: int, sample: Sample, split: int, origin: bytes) -> NDArray[np.uint32]:
        ids, is_trained, sketch = sample.ids, sample.labels != IGNORE, np.zeros(COLUMNS, np.uint32)
        hashes = _runs(_ends(ids), 3)
        hashes = hashes[self._in_other[side][_places(hashes)]]  # no other can lead to a partner
        if len(hashes):
            costs = self._cost(hashes)
            draws = ((hashes * _MULTIPLIERS) >> _HALF).view(np.int64) * costs
            sketch[:FIRST_RUN] = hashes[draws.argmin(axis=1)] >> _HALF
            sketch[FIRST_RUN] = hashes[costs.argmin()] >> _HALF
            sketch[LAST_RUN] = hashes[-1 - costs[::-1].argmin()] >> _HALF
        but_last = zlib.crc32(ids[:-1].data)
        whole = zlib.crc32(ids[-1:].data, but_last) or 1
        sketch[ANSWERS:] = (
            zlib.crc32(ids[is_trained].data),
            zlib.crc32(ids[~is_trained].data),
            whole,
            whole * sample.is_open,
            but_last or 1,
            zlib.crc32(origin),
            split + 1,
        )
        return sketch

    def are_alike(self, a: Sample, b: Sample) -> bool:
        """Short texts share more runs of two tokens. In a small vocabulary, three say more."""
        return self._share_runs(a, b, 3) or self._share_runs(a, b, 2)

    def _share_runs(self, a: Sample, b: Sample, length: int) -> bool:
        """Whether one has half of what is special to the other, or all but one token's runs."""
        first, second = _distinct(_runs(a.ids, length)), _distinct(_runs(b.ids, length))
        is_shared = second.take(second.searchsorted(first), mode="clip") == first
        if (shared := np.count_nonzero(is_shared)) >= max(len(first), len(second)) - length:
            return bool(shared)
        weights = 1 / self._cost(first)
        smaller = min(weights.sum(), (1 / self._cost(second)).sum())
        return bool(weights[is_shared].sum() >= _LEAST_SHARED * smaller)


def _distinct(hashes: Hashes) -> Hashes:
    hashes.sort()
    is_first = np.ones(len(hashes), np.bool_)
    is_first[1:] = hashes[1:] != hashes[:-1]
    return hashes[is_first]
