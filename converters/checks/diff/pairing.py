"""Partners for the samples that differ a little.

Each round groups the samples that are still free by some columns of their sketches, the surest
first. A sample is tried once in a round, so the work is linear.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray

from converters.checks.diff import sketches as s
from converters.checks.diff.matching import UNPAIRED
from converters.checks.diff.sample import Sample
from converters.checks.diff.sides.base import Side
from converters.checks.diff.spool import SampleSpool
from converters.core.arrays import IntVector

_LARGEST_GROUP = 64
_ENDS: tuple[Literal["left", "right"], ...] = ("left", "right")
_SKETCHES_AT_ONCE, _SKETCH_BYTES = 1 << 12, 4 * s.COLUMNS
_BANDS = [
    *(s.MIN_HASHES[start : start + size] for size in (8, 4, 2) for start in s.MIN_HASHES[::size]),
    [s.FIRST_RUN], [s.LAST_RUN], [s.ANSWERS], [s.PROMPTS],
    *([column] for column in s.MIN_HASHES[:4]),
]  # fmt: skip


class Rest:
    """The samples of one side that have no exact partner."""

    def __init__(self, side: Side, samples: IO[bytes], sketches: IO[bytes]) -> None:
        self.samples, self._sketches = SampleSpool(samples), sketches
        self._inputs = [one.sha256 for one in side.output.manifest.inputs] if side.output else []
        self.partner: IntVector = np.zeros(0, np.int32)

    def source(self, sample: Sample) -> str:
        """The hash of the file that the sample was made of, if that is known."""
        return self._inputs[sample.input] if sample.record else ""

    def write_sketches(self, sketcher: s.Sketcher, side: int, splits: IntVector) -> None:
        for number in range(len(self.samples)):
            sample = self.samples[number]
            origin = f"{source}{sample.record}" if (source := self.source(sample)) else ""
            sketch = sketcher.sketch(side, sample, int(splits[number]), origin.encode())
            self._sketches.write(sketch.data)
        self._sketches.flush()

    def sketches(self, first: int, count: int = 1) -> NDArray[np.uint32]:
        data = os.pread(self._sketches.fileno(), count * _SKETCH_BYTES, first * _SKETCH_BYTES)
        return np.frombuffer(data, np.uint32).reshape(-1, s.COLUMNS)

    def sorted_keys(self, columns: Sequence[int]) -> tuple[NDArray[np.uint32], IntVector]:
        """A key for each free sample that has these columns, and that sample's number."""
        entries = np.empty(int((self.partner == UNPAIRED).sum()), "<u8")
        count = 0
        for first in range(0, len(self.partner), _SKETCHES_AT_ONCE):
            values = self.sketches(first, _SKETCHES_AT_ONCE)[:, list(columns)]
            is_free = self.partner[first : first + len(values)] == UNPAIRED
            chosen = np.flatnonzero(is_free & values.all(axis=1))
            keys = np.zeros(len(chosen), np.uint32)
            for column in values[chosen].T:
                keys = keys * np.uint32(0x01000193) + column
            own = entries[count : count + len(chosen)]
            own[:] = keys.astype(np.uint64) << np.uint64(32) | (chosen + first).astype(np.uint64)
            count += len(chosen)
        entries[:count].sort()
        return entries[:count].view("<u4")[1::2].copy(), entries[:count].view("<i4")[::2].copy()


def pair_nearly_same(a: Rest, b: Rest, sketcher: s.Sketcher) -> None:
    def have_same_ids(one: Sample, other: Sample) -> bool:
        return np.array_equal(one.closed_like(other).ids, other.closed_like(one).ids)

    def have_same_file(one: Sample, other: Sample) -> bool:
        return a.source(one) == b.source(other) != ""

    def have_same_record(one: Sample, other: Sample) -> bool:
        return have_same_file(one, other) and one.record == other.record

    def are_alike(one: Sample, other: Sample) -> bool:
        if have_same_file(one, other):
            return one.record == other.record
        return sketcher.are_alike(one, other)

    _round(a, b, [s.IDS], [s.IDS], have_same_ids)
    _round(a, b, [s.OPEN_IDS], [s.IDS_BUT_LAST], have_same_ids)
    _round(a, b, [s.IDS_BUT_LAST], [s.OPEN_IDS], have_same_ids)
    for columns in ([s.ORIGIN, s.FIRST_RUN, s.LAST_RUN], [s.ORIGIN]):
        _round(a, b, columns, columns, have_same_record)
    for band in _BANDS:
        _round(a, b, band, band, are_alike)


def _round(
    a: Rest,
    b: Rest,
    in_a: Sequence[int],
    in_b: Sequence[int],
    accepts: Callable[[Sample, Sample], bool],
) -> None:
    for left, right in _groups(*a.sorted_keys(in_a), *b.sorted_keys(in_b)):
        is_unique = len(left) == 1 == len(right)
        for one, other in [(left[0], right[0])] if is_unique else _likeliest(a, b, left, right):
            if accepts(a.samples[one], b.samples[other]):
                a.partner[one], b.partner[other] = other, one


def _groups(
    keys: NDArray[np.uint32], numbers: IntVector, others: NDArray[np.uint32], theirs: IntVector
) -> Iterator[tuple[list[int], list[int]]]:
    """The samples of both sides that share a key. A crowd is taken in parts."""
    for first in range(0, len(keys), _SKETCHES_AT_ONCE):
        distinct = np.unique(keys[first : first + _SKETCHES_AT_ONCE])
        edges = [own.searchsorted(distinct, end) for own in (keys, others) for end in _ENDS]
        is_wanted = (edges[0] >= first) & (edges[2] < edges[3])
        for start, stop, their_start, their_stop in np.column_stack(edges)[is_wanted].tolist():
            left, right = numbers[start:stop], theirs[their_start:their_stop]
            for place in range(0, min(len(left), len(right)), _LARGEST_GROUP):
                part = slice(place, place + _LARGEST_GROUP)
                yield left[part].tolist(), right[part].tolist()


def _likeliest(a: Rest, b: Rest, left: list[int], right: list[int]) -> Iterator[tuple[int, int]]:
    """Each sample at most once, beginning with the pair whose sketches agree the most."""
    own, other = (
        np.concatenate([side.sketches(number) for number in numbers])
        for side, numbers in ((a, left), (b, right))
    )
    scores = ((own[:, None] == other) & (other != 0)).sum(axis=2)
    for _ in range(min(scores.shape)):
        row, column = divmod(int(scores.argmax()), len(right))
        scores[row], scores[:, column] = -1, -1
        yield left[row], right[column]
