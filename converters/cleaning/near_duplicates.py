"""Finds the items that resemble an earlier one that is kept, in about linear time.

A band is four bytes of a signature. Each item is compared, as a whole, only with the first item
that has the same band, for each of 48 bands. So ten thousand copies cost ten thousand comparisons.
An exact copy can share each band with some earlier, unlike item, so it is looked up as a whole.
"""

import numpy as np

from converters.cleaning.signatures import BINS, PART_BINS, Signatures
from converters.cleaning.texts import scrambled
from converters.core.arrays import IntVector

_PAIRS_AT_ONCE = 1 << 16
_MOST_ROUNDS = 32
# Other questions about one long text, other inputs for one instruction, or other branches of one
# dialogue share most of their 5-grams, but teach something else.
_LEAST_EQUAL_IN_PART = PART_BINS // 4
_BY_CHANCE = 1 / 256  # that two different values give the same byte


def find_originals(signatures: Signatures, order: IntVector, threshold: float) -> IntVector:
    """For each item in `order`, the place there of the item that it copies. Its own, if none."""
    least_equal = BINS * (threshold + (1 - threshold) * _BY_CHANCE)
    originals, pool = np.arange(len(order)), np.arange(len(order))
    for remaining in reversed(range(_MOST_ROUNDS)):
        matches = _first_matches(signatures, order[pool], least_equal)
        is_first = matches == np.arange(len(pool))
        # What resembles only a dropped item may be new, so it is looked at again without that one.
        # Only a chain of very many small steps outlasts the rounds. Its rest counts as one cluster.
        is_copy = ~is_first & (is_first[matches] | (remaining == 0))
        originals[pool[is_copy]] = pool[matches[is_copy]]
        if (is_first | is_copy).all():
            break
        is_in_cluster = ~is_first
        is_in_cluster[matches[~is_first]] = True
        pool = pool[is_in_cluster & ~is_copy]
    return originals


def similarity(signatures: Signatures, these: IntVector, those: IntVector) -> IntVector:
    """In percent."""
    shares = (_equal_bytes(signatures, these, those) / BINS - _BY_CHANCE) / (1 - _BY_CHANCE)
    return np.asarray(np.rint(100 * shares), np.int64)


def _first_matches(signatures: Signatures, items: IntVector, least_equal: float) -> IntVector:
    matches, places = _first_equals(signatures, items), np.arange(len(items), dtype=np.uint64)
    for band in signatures.view("<u4").T:
        keys = band[items].astype(np.uint64)
        keyed = np.sort((keys << np.uint64(32) | places)[keys != 0])
        if not len(keyed):  # no item has this part
            continue
        keys, members = keyed >> np.uint64(32), keyed.astype(np.uint32)
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        leaders = members[starts].repeat(np.diff(starts, append=len(keys)))
        is_earlier = leaders < matches[members]
        members, leaders = members[is_earlier], leaders[is_earlier]
        is_alike = _equal_bytes(signatures, items[members], items[leaders]) >= least_equal
        matches[members[is_alike]] = leaders[is_alike]
    return matches


def _first_equals(signatures: Signatures, items: IntVector) -> IntVector:
    keys = np.zeros(len(items), np.uint64)
    for column in signatures.view("<u8").T:
        keys = scrambled(keys ^ column[items])
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups]


def _equal_bytes(signatures: Signatures, these: IntVector, those: IntVector) -> IntVector:
    """Over all messages, or 0 where a part that both have is unlike."""
    counts = np.empty(len(these), np.int64)
    for start in range(0, len(these), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        one, other = signatures[these[part]], signatures[those[part]]
        own, others = (both[:, BINS:].reshape(len(one), -1, PART_BINS) for both in (one, other))
        is_unlike = (own == others).sum(axis=2) < _LEAST_EQUAL_IN_PART
        is_unlike &= own.any(axis=2) & others.any(axis=2)
        counts[part] = (one[:, :BINS] == other[:, :BINS]).sum(axis=1) * ~is_unlike.any(axis=1)
    return counts
