"""The differences of all pairs, counted by kind.

A kind names its tokens if they recur, or are markup. A survey of some pairs settles which recur,
so the number of kinds has a bound, and every count is exact.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec.structs import replace

from converters.checks.diff.findings import Finding, Pair
from converters.checks.diff.result import Difference, Example
from converters.checks.diff.texts import Texts

SURVEYED_PAIRS = 400
_LEAST_REPEATS, _LEAST_SHARE, _MOST_KINDS = 3, 0.05, 200

_Key = tuple[str, bytes, bytes]


def _exact_key(finding: Finding) -> _Key:
    return finding.exact_kind or "", finding.a.tobytes(), finding.b.tobytes()


class Kinds:
    def __init__(self, survey: Iterable[Pair], texts: tuple[Texts, Texts]) -> None:
        self._texts, self._kinds, self._samples = texts, dict[_Key, Difference](), Counter[_Key]()
        exact, general = Counter[tuple[str, int]](), Counter[str]()
        for pair in survey:
            findings = [finding for finding in pair.findings() if finding.exact_kind]
            exact.update({(finding.kind, hash(_exact_key(finding))) for finding in findings})
            general.update({finding.kind for finding in findings})
        self._recurring = {
            key
            for (kind, key), count in exact.items()
            if count
            >= max(min(_LEAST_REPEATS, max(2, general[kind])), _LEAST_SHARE * general[kind])
        }

    def _key(self, finding: Finding) -> _Key:
        if finding.exact_kind:
            key = _exact_key(finding)
            if key in self._kinds or hash(key) in self._recurring:
                return key
            a, b = self._texts
            if len(self._kinds) < _MOST_KINDS and a.is_markup(finding.a) and b.is_markup(finding.b):
                return key
        return finding.kind, b"", b""

    def add(self, findings: list[Finding], example: Callable[[Finding], Example]) -> None:
        """Of one pair, which counts once for each kind."""
        for key, finding in {self._key(one): one for one in reversed(findings)}.items():
            if key not in self._kinds:
                a, b = self._texts
                title = key[0].format(a=a.quoted(finding.a), b=b.quoted(finding.b))
                of: Literal["tokens", "mask"] = "tokens" if finding.in_tokens else "mask"
                self._kinds[key] = Difference(title, of, 0, example(finding))
            self._samples[key] += 1

    def commonest_first(self) -> list[Difference]:
        kinds = (replace(kind, samples=self._samples[key]) for key, kind in self._kinds.items())
        return sorted(kinds, key=lambda kind: (-kind.samples, kind.kind))
