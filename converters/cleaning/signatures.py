"""MinHash over character 5-grams. The share of equal bytes in two signatures estimates Jaccard.

Each 5-gram is hashed once, and its hash falls into one of 128 bins, which keeps its least (one
permutation hashing). An empty bin copies the first full one in an order of its own.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray

from converters.cleaning.texts import HASH_FACTOR, Hashes, code_points, scrambled, texts_of
from converters.core.conversation import Conversation, Item

Signatures = NDArray[np.uint8]  # [items, WIDTH]
BINS, PART_BINS = 128, 32
WIDTH = BINS + 2 * PART_BINS
_GRAM = 5
_EMPTY = np.uint64(2**64 - 1)
_GRAMS_AT_ONCE = 1 << 15  # so that the arrays stay in the processor's cache


def signatures_of(items: list[Item]) -> Signatures:
    """The bins of all the messages, then those of two parts: the last answer, and a `_detail`.

    The bins of a part that an item lacks are 0.
    """
    salts = np.array([_salt(item) for item in items], np.uint64)[:, None]
    wholes = [_normalized(texts_of(item, with_system=False)).ljust(_GRAM) for item in items]
    signatures = np.zeros((len(items), WIDTH), np.uint8)
    signatures[:, :BINS] = _bytes(wholes, BINS, salts)
    edge = " " * (_GRAM - 1)  # so that even a short part has several 5-grams
    for start, part in ((BINS, _last_answer), (BINS + PART_BINS, _detail)):
        texts = {
            n: edge + text + edge
            for n, item in enumerate(items)
            if (text := _normalized(part(item)))
        }
        values = _bytes([*texts.values()], PART_BINS, salts[[*texts]])
        signatures[[*texts], start : start + PART_BINS] = values
    return signatures


def _bytes(texts: list[str], bins: int, salts: Hashes) -> Signatures:
    # With its bin's number mixed in, a copied value gives another byte in each bin.
    by_bin = np.arange(bins, dtype=np.uint64) * HASH_FACTOR
    return scrambled(_without_gaps(_least_by_bin(texts, bins)) + salts + by_bin).astype(np.uint8)


def _normalized(texts: list[str]) -> str:
    """Letter case and the kind of white space make no difference."""
    return " ".join(" ".join(texts).lower().split())


def _last_answer(item: Item) -> list[str]:
    if not isinstance(item, Conversation):
        return []
    answers = [message for message in item.messages if message.role == "assistant"]
    return texts_of(Conversation(answers[-1:]), with_system=False)


def _detail(item: Item) -> list[str]:
    """A pair's rejected answer, or else the input of an instruction."""
    if not isinstance(item, Conversation):
        return []
    if item.rejected:
        return texts_of(Conversation([item.rejected]), with_system=False)
    return [message.task[1] for message in item.messages if message.task]


def _salt(item: Item) -> int:
    """The same words about other images are another sample."""
    messages = item.messages if isinstance(item, Conversation) else []
    images = [image for message in messages for image in message.images]
    return int(hashlib.sha256(b"".join(images)).hexdigest()[:16], 16) if images else 0


def _least_by_bin(texts: list[str], bins: int) -> Hashes:
    points, lengths = code_points("".join(texts)), np.array([*map(len, texts)], np.int64)
    # The 5-grams that run on into the next text go to a spare row.
    first_cells = np.arange(len(texts), dtype=np.int32) * bins
    rows = np.column_stack([first_cells, np.full_like(first_cells, len(texts) * bins)])
    counts = np.column_stack([lengths - _GRAM + 1, np.full_like(lengths, _GRAM - 1)])
    cells, least = rows.ravel().repeat(counts.ravel()), np.full((len(texts) + 1) * bins, _EMPTY)
    for start in range(0, len(points) - _GRAM + 1, _GRAMS_AT_ONCE):
        window = points[start : start + _GRAMS_AT_ONCE + _GRAM - 1].astype(np.uint64)
        count = len(window) - _GRAM + 1
        grams = window[:count].copy()
        for offset in range(1, _GRAM):
            grams *= HASH_FACTOR
            grams += window[offset : offset + count]
        grams = scrambled(grams)
        own_bins = (grams >> np.uint64(65 - bins.bit_length())).astype(np.intp)
        np.minimum.at(least, cells[start : start + count] + own_bins, grams)
    return least.reshape(-1, bins)[:-1]


def _without_gaps(least: Hashes) -> Hashes:
    filled, (rows, bins) = least.copy(), np.nonzero(least == _EMPTY)
    for donors in _donor_orders(least.shape[1]):
        if not len(rows):
            break
        filled[rows, bins] = values = least[rows, donors[bins]]
        rows, bins = rows[values == _EMPTY], bins[values == _EMPTY]
    return filled


@cache
def _donor_orders(bins: int) -> NDArray[np.intp]:
    """Column b lists all bins, in the order in which bin b asks them."""
    return scrambled(np.arange(bins * bins, dtype=np.uint64)).reshape(bins, bins).argsort(axis=0)
