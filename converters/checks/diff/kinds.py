"""The differences of all pairs, counted by kind.

A kind names its tokens if they recur, or are markup. A survey of some pairs settles which recur,
so the number of kinds has a bound, and every count is exact.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec.structs import replace

from converters.checks.diff.mismatches import Mismatch, Pair
from converters.checks.diff.result import Difference, ExcerptPair
from converters.checks.diff.texts import Texts

SURVEYED_PAIRS = 400
_LEAST_REPEATS, _LEAST_SHARE, _MOST_KINDS = 3, 0.05, 200

_Key = tuple[str, bytes, bytes]


def _exact_key(mismatch: Mismatch) -> _Key:
    return mismatch.exact_kind or "", mismatch.a.tobytes(), mismatch.b.tobytes()


class Kinds:
    def __init__(self, survey: Iterable[Pair], texts: tuple[Texts, Texts]) -> None:
        self._texts, self._kinds, self._samples = texts, dict[_Key, Difference](), Counter[_Key]()
        exact, general = Counter[tuple[str, int]](), Counter[str]()
        for pair in survey:
            mismatches = [mismatch for mismatch in pair.mismatches() if mismatch.exact_kind]
            exact.update({(mismatch.kind, hash(_exact_key(mismatch))) for mismatch in mismatches})
            general.update({mismatch.kind for mismatch in mismatches})
        self._recurring = {
            key
            for (kind, key), count in exact.items()
            if count
            >= max(min(_LEAST_REPEATS, max(2, general[kind])), _LEAST_SHARE * general[kind])
        }

    def _key(self, mismatch: Mismatch) -> _Key:
        if mismatch.exact_kind:
            key = _exact_key(mismatch)
            if key in self._kinds or hash(key) in self._recurring:
                return key
            a, b = self._texts
            if (
                len(self._kinds) < _MOST_KINDS
                and a.is_markup(mismatch.a)
                and b.is_markup(mismatch.b)
            ):
                return key
        return mismatch.kind, b"", b""

    def add(self, mismatches: list[Mismatch], example: Callable[[Mismatch], ExcerptPair]) -> None:
        """Of one pair, which counts once for each kind."""
        for key, mismatch in {self._key(one): one for one in reversed(mismatches)}.items():
            if key not in self._kinds:
                a, b = self._texts
                title = key[0].format(a=a.quoted(mismatch.a), b=b.quoted(mismatch.b))
                of: Literal["tokens", "mask"] = "tokens" if mismatch.in_tokens else "mask"
                self._kinds[key] = Difference(title, of, 0, example(mismatch))
            self._samples[key] += 1

    def commonest_first(self) -> list[Difference]:
        kinds = (replace(kind, samples=self._samples[key]) for key, kind in self._kinds.items())
        return sorted(kinds, key=lambda kind: (-kind.samples, kind.kind))
