"""The differences between two samples, each with the words for its kind."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from converters.checks.diff.hunks import Hunk, token_hunks
from converters.checks.diff.sample import Sample
from converters.checks.diff.texts import Texts
from converters.core.arrays import IGNORE, TokenIds

_NAMES = "AB"
_NOTHING: TokenIds = np.zeros(0, np.int32)
_LONGEST_ENDING = 2  # tokens that a template writes after its stop token


class Mismatch(NamedTuple):
    in_tokens: bool  # or only in what is trained
    where: Hunk
    kind: str
    exact_kind: str | None = None  # for tokens that recur, with the gaps {a} and {b}
    a: TokenIds = _NOTHING
    b: TokenIds = _NOTHING


class Pair:
    def __init__(self, a: Sample, b: Sample, texts: tuple[Texts, Texts]) -> None:
        self.samples, self._texts = (a.closed_like(b), b.closed_like(a)), texts

    def mismatches(self) -> Iterator[Mismatch]:
        a, b = self.samples
        ends = Hunk(slice(len(a.ids), len(a.ids)), slice(len(b.ids), len(b.ids)))
        i = j = 0
        for hunk in [*token_hunks(a, b), ends]:
            skip = int(0 in (i, j))  # a first token has no label
            yield from self._in_labels(i + skip, j + skip, hunk.a.start - i - skip)
            if hunk is not ends:
                yield self._in_tokens(hunk)
            i, j = hunk.a.stop, hunk.b.stop
        if a.images != b.images:
            yield Mismatch(True, ends, "The images differ")
        if a.trains_padding != b.trains_padding:
            yield Mismatch(False, ends, f"{_NAMES[b.trains_padding]} also trains its padding")

    def _is_trained(self, side: int, place: int) -> bool:
        labels = self.samples[side].labels
        return 0 <= place < len(labels) and bool(labels[place] != IGNORE)

    def _follows_stop(self, side: int, place: int) -> bool:
        is_control = self.samples[side].ids[place - 1] in self._texts[side].controls
        return is_control and self._is_trained(side, place - 1)

    def _in_labels(self, i: int, j: int, length: int) -> Iterator[Mismatch]:
        if length <= 0:
            return
        a, b = self.samples
        first, second = a.labels[i : i + length], b.labels[j : j + length]
        differs = first != second
        if not differs.any():
            return
        # 1 where only A trains the token, 2 where only B does, and 3 for any other label.
        is_own = np.maximum(first, second) == a.ids[i : i + length]
        is_mask_only = is_own & (np.minimum(first, second) == IGNORE)
        cases = differs * np.where(is_mask_only, 1 + (first == IGNORE), 3)
        changes = (cases[1:] != cases[:-1]).nonzero()[0] + 1
        for start, stop in pairwise([0, *changes.tolist(), length]):
            where = Hunk(slice(i + start, i + stop), slice(j + start, j + stop))
            if cases[start] == 3:
                exact = "A has {a} as the label where B has {b}"
                yield Mismatch(
                    False, where, "The labels differ", exact, a.labels[where.a], b.labels[where.b]
                )
            elif cases[start]:
                yield self._trained_by(int(cases[start]) - 1, where)

    def _trained_by(self, side: int, where: Hunk) -> Mismatch:
        name, other, span = _NAMES[side], 1 - side, where[1 - side]
        before, after = self._is_trained(other, span.start - 1), self._is_trained(other, span.stop)
        follows_stop = self._follows_stop(other, span.start)
        if after and (follows_stop or 1 in (where.a.start, where.b.start)):
            return Mismatch(False, where, f"{name} also trains the prompt")
        if before and after:
            place = "between trained tokens"
        elif before:
            place = "after the stop token" if follows_stop else "at the end of an answer"
        elif after:
            place = "before an answer"
        else:
            place = f"in a turn that {_NAMES[other]} does not train"
        kind, exact = (f"{name} also trains {what} {place}" for what in ("tokens", _gap(side)))
        return Mismatch(False, where, kind, exact, *self._only(side, where))

    def _only(self, side: int, where: Hunk) -> tuple[TokenIds, TokenIds]:
        ids = self.samples[side].ids[where[side]]
        return (_NOTHING, ids) if side else (ids, _NOTHING)

    def _in_tokens(self, where: Hunk) -> Mismatch:
        a, b = (sample.ids[span] for sample, span in zip(self.samples, where, strict=True))
        labels = (sample.labels[span] for sample, span in zip(self.samples, where, strict=True))
        is_trained = any(own.max(initial=IGNORE) != IGNORE for own in labels)
        place = "in an answer" if is_trained else "in a prompt"
        if not (len(a) and len(b)):
            return self._added_by(int(len(b) > 0), where, place)
        if (text := self._texts[0].spelling(a)) and text == self._texts[1].spelling(b):
            in_a, in_b = self._texts[0].count_controls(a), self._texts[1].count_controls(b)
            if in_a == in_b:
                return Mismatch(True, where, "The same text is cut into other tokens")
            name, other = _NAMES[in_b > in_a], _NAMES[in_b < in_a]
            return Mismatch(True, where, f"{name} has a control token where {other} has its text")
        exact = f"A has {{a}} where B has {{b}}, {place}"
        return Mismatch(True, where, f"The tokens differ {place}", exact, a, b)

    def _added_by(self, side: int, where: Hunk, place: str) -> Mismatch:
        name, span, exact_place = _NAMES[side], where[side], place
        if span.start == 0:
            place = exact_place = "at the start"
        elif span.stop - span.start <= _LONGEST_ENDING and self._follows_stop(side, span.start):
            place = exact_place = "after the stop token"
        elif span.stop == len(self.samples[side].ids):
            place = exact_place = "at the end"
        elif self._is_trained(side, span.stop) and not self._is_trained(side, span.start - 1):
            exact_place = "before an answer"
        state = "trained" if self._is_trained(side, span.stop - 1) else "untrained"
        exact = f"{name} also has {_gap(side)} {exact_place}, {state}"
        return Mismatch(
            True, where, f"{name} has more tokens {place}", exact, *self._only(side, where)
        )


def _gap(side: int) -> str:
    return "{b}" if side else "{a}"
