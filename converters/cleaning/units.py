"""Texts as runs of units that can be compared across spacing, punctuation and letter case.

A character of a script without spaces, such as Chinese, is one unit. Any other word is two.
"""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

from converters.cleaning.texts import HASH_FACTOR, Hashes, code_points, scrambled
from converters.core.arrays import IntVector

_OTHER, _IN_WORD, _ALONE, _MARK = range(4)
_WITHOUT_SPACES = [
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # kana
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x323AF),
]


@cache
def _kinds() -> NDArray[np.uint8]:
    """By code point. The last entry stands for all higher ones."""
    points = np.arange(_WITHOUT_SPACES[-1][1] + 2, dtype="<u4")
    kinds = np.char.isalnum(points.view("<U1")).astype(np.uint8)
    for first, last in _WITHOUT_SPACES:
        kinds[first : last + 1] *= _ALONE
    marks = [n for n in range(0x20000) if unicodedata.category(chr(n)) in ("Mn", "Mc")]
    kinds[marks] = _MARK
    kinds[0xFE00:0xFE10] = _OTHER  # these only choose a glyph
    return kinds


def _kinds_of(points: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """A combining mark, such as a vowel sign of Hindi, is a part of the word that it follows."""
    kinds = _kinds().take(points, mode="clip")
    marks = np.flatnonzero(kinds == _MARK)
    bases = np.maximum.accumulate(np.where(np.diff(marks, prepend=-2) > 1, marks - 1, -1))
    kinds[marks] = np.where((bases >= 0) & (kinds[bases] == _IN_WORD), _IN_WORD, _OTHER)
    return kinds


class _RunHasher:
    """Gives a run of values the same hash wherever it stands."""

    def __init__(self, values: Hashes) -> None:
        powers, self._inverses = (
            np.full(len(values) + 1, factor, np.uint64).cumprod()
            for factor in (HASH_FACTOR, pow(int(HASH_FACTOR), -1, 2**64))
        )
        self._sums = np.append(np.uint64(0), (values * powers[:-1]).cumsum())

    def __call__(self, starts: IntVector, lengths: IntVector | int) -> Hashes:
        return scrambled(
            (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]
        )


class Units:
    """Those of several texts, end to end."""

    def __init__(self, texts: list[str]) -> None:
        folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
        self._text = " ".join(folded)
        points = code_points(self._text)
        kinds = _kinds_of(points)
        goes_on = (kinds[1:] == _IN_WORD) & (kinds[:-1] == _IN_WORD)
        starts = np.flatnonzero((kinds != _OTHER) & np.append(True, ~goes_on))
        ends = np.flatnonzero((kinds != _OTHER) & np.append(~goes_on, True)) + 1
        words = _RunHasher(scrambled(points.astype(np.uint64)))(starts, ends - starts)
        weights = 1 + (kinds[starts] == _IN_WORD)
        self._starts, self._ends = starts.repeat(weights), ends.repeat(weights)
        self.hash_runs = _RunHasher(words.repeat(weights))
        text_ends = np.cumsum([len(text) + 1 for text in folded], dtype=np.int64)
        self.text_of: IntVector = text_ends.searchsorted(self._starts, "right")  # by unit
        self.lengths: IntVector = np.bincount(self.text_of, minlength=len(texts))  # by text
        # How many units its text has from each one on.
        self.remaining: IntVector = self.lengths.cumsum()[self.text_of] - np.arange(
            len(self.text_of)
        )

    def quote(self, start: int, length: int) -> str:
        return self._text[self._starts[start] : self._ends[start + length - 1]]
