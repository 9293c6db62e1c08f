"""The samples that are exactly the same, found by their hashes. A repeat counts each time."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.checks.diff.sample import Sample
from converters.core.arrays import IGNORE, BoolVector, IntVector

UNPAIRED = -1
# A digest has 128 bits, of which the first half stands for the ids alone.
_ENTRY = np.dtype([("whole", "V16"), ("but_last", "V16"), ("is_open", "?"), ("split", "<u2")])
_NO_DIGEST = bytes(16)
_MATCHES = (("whole", "whole"), ("whole", "but_last"), ("but_last", "whole"))
_SLICES = 16  # of the hashes, which are matched in turn to save memory


class Digests:
    """One side's samples, in 39 bytes each."""

    def __init__(self, samples: Iterable[tuple[int, Sample]]) -> None:
        entries, self.tokens = bytearray(), 0
        for split, sample in samples:
            ends_untrained = sample.labels[-1] == IGNORE
            entries += _digest(sample, None)
            entries += _digest(sample, -1) if ends_untrained else _NO_DIGEST
            entries.append(sample.is_open)
            entries += split.to_bytes(2, "little")
            self.tokens += len(sample.ids)
        self.table = np.frombuffer(entries, _ENTRY)
        self.partner = np.full(len(self.table), UNPAIRED, np.int32)

    def halves(self, field: str) -> NDArray[np.uint64]:
        """[samples, 2], without a copy."""
        offset = 16 * (field == "but_last")
        kind = {
            "names": ["h"],
            "formats": [("<u8", 2)],
            "offsets": [offset],
            "itemsize": _ENTRY.itemsize,
        }
        halves: NDArray[np.uint64] = self.table.view(np.dtype(kind))["h"]  # type: ignore[call-overload]
        return halves


def _digest(sample: Sample, end: int | None) -> bytes:
    hasher = hashlib.sha256(sample.images.ljust(32))
    hasher.update(sample.ids[:end].data)
    of_ids = hasher.digest()
    hasher.update(sample.labels[:end].data)
    hasher.update(b"1" if sample.trains_padding else b"0")
    return of_ids[:8] + hasher.digest()[:8]


def match_exactly(a: Digests, b: Digests) -> int:
    """Sets the partners, within a split first. Returns how many lack a last, untrained token."""
    lacking = 0
    for within_split in (True, False):
        for fields in _MATCHES:
            count = _match(a, b, fields, within_split)
            lacking += count * ("but_last" in fields)
    return lacking


def _match(a: Digests, b: Digests, fields: tuple[str, str], within_split: bool) -> int:
    free = [side.partner == UNPAIRED for side in (a, b)]
    slices = []
    for side, field, is_free in zip((a, b), fields, free, strict=True):
        halves = side.halves(field)
        if field == "but_last":
            is_free &= halves[:, 0] != 0
        elif "but_last" in fields:
            is_free &= side.table["is_open"]
        slices.append(halves[:, 0].astype(np.uint8) % _SLICES)
    if not (free[0].any() and free[1].any()):
        return 0
    count = 0
    for number in range(_SLICES):
        own, other = (np.flatnonzero(f & (s == number)) for f, s in zip(free, slices, strict=True))
        left, right = _same_keys(
            _keys(a, fields[0], own, within_split), _keys(b, fields[1], other, within_split)
        )
        a.partner[own[left]], b.partner[other[right]] = other[right], own[left]
        count += len(left)
    return count


def _keys(side: Digests, field: str, chosen: IntVector, with_split: bool) -> NDArray[np.bytes_]:
    keys = np.zeros(len(chosen), [("digest", "V16"), ("split", "<u2")])
    keys["digest"] = side.table[field][chosen]
    keys["split"] = side.table["split"][chosen] * with_split
    return keys.view("S18")


def _same_keys(left: NDArray[Any], right: NDArray[Any]) -> tuple[IntVector, IntVector]:
    """The nth place of a key on the left with its nth place on the right."""
    left_order, right_order = left.argsort(kind="stable"), right.argsort(kind="stable")
    left, right = left[left_order], right[right_order]
    place = right.searchsorted(left) + np.arange(len(left)) - left.searchsorted(left)
    is_found = place < right.searchsorted(left, "right")
    return left_order[is_found], right_order[place[is_found]]


def has_ids_of(side: Digests, chosen: BoolVector, other: Digests, among: BoolVector) -> BoolVector:
    """Which of the `chosen` samples have the ids of one `among` the other side's, paired or not."""
    found = np.zeros(len(chosen), np.bool_)
    if not (chosen.any() and among.any()):
        return found
    for own, theirs in _MATCHES:
        asked = chosen & side.table["is_open"] if theirs == "but_last" else chosen
        known = among & other.table["is_open"] if own == "but_last" else among
        hashes, wanted = other.halves(theirs)[:, 0][known], side.halves(own)[:, 0][asked]
        hashes.sort()
        if len(hashes):
            nearest = hashes[hashes.searchsorted(wanted).clip(max=len(hashes) - 1)]
            found[asked] |= (nearest == wanted) & (wanted != 0)
    return found
