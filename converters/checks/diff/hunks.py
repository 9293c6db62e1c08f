"""Where two samples have other tokens, in linear time. difflib's can be quadratic."""

from typing import NamedTuple

from converters.checks.diff.sample import Sample
from converters.core.arrays import IGNORE, TokenIds

# So many equal tokens end a hunk. An answer often quotes a few tokens of its prompt.
_IF_TRAINED_ALIKE, _IN_ANY_CASE = 3, 8

_TokenRun = tuple[int, ...]


class Hunk(NamedTuple):
    """What each side has in the same place. One of the two may be empty."""

    a: slice
    b: slice


class _TokenRuns:
    def __init__(self, sample: Sample) -> None:
        self.ids: list[int] = sample.ids.tolist()
        self._labels = sample.labels

    def runs_at(self, place: int) -> tuple[_TokenRun, _TokenRun]:
        short = self.ids[place : place + _IF_TRAINED_ALIKE]
        state = IGNORE - bool(self._labels[place + len(short) - 1] == IGNORE)  # no id is so low
        return (*short, state), tuple(self.ids[place : place + _IN_ANY_CASE])


def token_hunks(a: Sample, b: Sample) -> list[Hunk]:
    i = j = _same_at_start(a.ids, b.ids)
    tail = _same_at_start(a.ids[i:][::-1], b.ids[j:][::-1])
    end_a, end_b = len(a.ids) - tail, len(b.ids) - tail
    if i == end_a and j == end_b:
        return []
    left, right = _TokenRuns(a), _TokenRuns(b)
    hunks: list[Hunk] = []
    while i < end_a or j < end_b:
        if i < end_a and j < end_b and left.ids[i] == right.ids[j]:
            i, j = i + 1, j + 1
            continue
        next_i, next_j = _resumed(left, right, range(i, end_a), range(j, end_b))
        hunk = Hunk(slice(i, next_i), slice(j, next_j))
        hunks.append(_slid_back(a, b, hunk, hunks[-1].a.stop if hunks else 0))
        i, j = next_i, next_j
    return hunks


def _same_at_start(a: TokenIds, b: TokenIds) -> int:
    shorter = min(len(a), len(b))
    others = (a[:shorter] != b[:shorter]).nonzero()[0]
    return int(others[0]) if len(others) else shorter


def _resumed(left: _TokenRuns, right: _TokenRuns, in_a: range, in_b: range) -> tuple[int, int]:
    """The nearest places from which both go on alike, or else the ends of the ranges."""
    best = len(in_a), len(in_b)
    seen: tuple[dict[_TokenRun, int], dict[_TokenRun, int]] = {}, {}
    for step in range(max(best) if min(best) else 0):
        if step >= sum(best):
            break
        for side, (tokens, places) in enumerate(((left, in_a), (right, in_b))):
            for run in tokens.runs_at(places[step]) if step < len(places) else ():
                seen[side].setdefault(run, step)
                if run in seen[1 - side]:
                    best = min(best, (seen[0][run], seen[1][run]), key=sum)
    return in_a.start + best[0], in_b.start + best[1]


def _slid_back(a: Sample, b: Sample, hunk: Hunk, limit: int) -> Hunk:
    """An added turn begins like the turn after it, so at first it is found a token late."""
    is_addition = hunk.a.start == hunk.a.stop or hunk.b.start == hunk.b.stop
    if not is_addition or hunk.a.stop == len(a.ids):
        return hunk
    steps = 0
    while hunk.a.start - steps > limit:
        i, j = hunk.a.stop - steps - 1, hunk.b.stop - steps - 1
        has_same_state = (a.labels[i] == IGNORE) == (b.labels[j] == IGNORE)
        if a.ids[i] != b.ids[j] or not (has_same_state or 0 in (i, j)):
            break
        steps += 1
    return Hunk(*(slice(span.start - steps, span.stop - steps) for span in hunk))
