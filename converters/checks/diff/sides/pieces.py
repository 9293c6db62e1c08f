"""Samples that go on from row to row, joined again: documents, and any under `--pack-split`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from converters.checks.diff.sample import Sample
from converters.core.arrays import IGNORE, BoolVector, IntVector
from converters.export.documents import document_end, has_only_text
from converters.export.segments import Origin, StoredSplit, origin_key

_SHORTEST_START = 8


class Joiner:
    def __init__(
        self, split: StoredSplit, segments: Callable[[IntVector], Iterator[Sample]]
    ) -> None:
        self._split, self._table, self._segments = split, split.table, segments
        self._recipe, self._end = split.manifest.recipe, document_end(split.manifest)
        self._cuts = len(split.table) - split.manifest.splits[split.name].samples
        self._rows = np.arange(len(split.shards), dtype=np.int32)

    def samples(self) -> Iterator[Sample]:
        if not self._split.shards.is_packed:
            return self._documents_in_order()
        if not self._cuts:
            return self._segments(self._rows)
        return self._split_in_order() if self._recipe.pack_split else self._scattered()

    def _is_unfinished(self, segment: Sample) -> bool:
        """Whether it looks like a document before its end. One token may be both BOS and EOS."""
        has_end = segment.ids[-1] == self._end
        return not has_end and np.array_equal(segment.ids[1:], segment.labels[1:])

    def _is_last_of_record(self) -> BoolVector:
        is_last = np.ones(len(self._table), np.bool_)
        if self._cuts:
            origins = self._split.origin_keys()
            order = origins.argsort(kind="stable")
            origins.sort()
            is_last[order[:-1]] = origins[1:] != origins[:-1]
        return is_last

    def _documents_in_order(self) -> Iterator[Sample]:
        """Rows of dialogues may stand between the pieces of a document."""
        is_text, is_last = has_only_text(self._split.manifest), self._is_last_of_record()
        unfinished: dict[Origin, list[Sample]] = {}
        row, used = -1, 0
        for entry, segment in enumerate(self._segments(self._rows)):
            row, used = segment.row, len(segment.ids) + used * (segment.row == row)
            pieces = unfinished.pop(origin := (segment.input, segment.record), [])
            if pieces and not is_text and np.array_equal(pieces[0].ids, segment.ids):
                yield _joined(pieces)  # it was a dialogue that is all trained, and this is a copy
                pieces = []
            pieces.append(segment)
            is_only_begun = len(pieces) == 1 == len(segment.ids)
            if used > self._recipe.seq_length and (is_only_begun or self._is_unfinished(segment)):
                if not is_last[entry]:
                    unfinished[origin] = pieces
                    continue
                is_document = is_text or len(pieces) > 1 or used > len(segment.ids)
                if is_document and self._end is not None:
                    # A row of one token would have no target, so a split's last may be in none.
                    pieces.append(replace(segment, ids=np.array([self._end], np.int32)))
            yield _joined(pieces)

    def _split_in_order(self) -> Iterator[Sample]:
        """A sample can also end just where its row does, and the next be of the same record."""
        table, width = self._table, self._recipe.seq_length
        may_go_on = table["start"][:-1] + table["length"][:-1] == width
        for field in ("file", "record"):
            may_go_on &= table[field][1:] == table[field][:-1]
        is_certain = may_go_on.sum() == self._cuts
        pieces: list[Sample] = []
        for entry, segment in enumerate(self._segments(self._rows)):
            if pieces and not (
                may_go_on[entry - 1] and (is_certain or self._goes_on(pieces, segment))
            ):
                yield _overlapped(pieces)
                pieces = []
            pieces.append(segment)
        yield _overlapped(pieces)

    def _goes_on(self, pieces: list[Sample], segment: Sample) -> bool:
        last = pieces[-1]
        # Some templates train a stop token where the next turn begins, so that one settles nothing.
        if not last.is_open and last.ids[-1] != self._end:
            return bool(last.ids[-1] == segment.ids[0])
        so_far = _overlapped(pieces)
        trained = np.flatnonzero(so_far.labels != IGNORE)
        if not len(trained):
            return True
        if len(trained) + 1 == len(so_far.ids):  # all is trained, so there is no prompt to go by
            start = min(len(segment.ids), len(so_far.ids), _SHORTEST_START) - 1 or 1
            return not np.array_equal(so_far.ids[:start], segment.ids[:start])
        # The samples of one record begin with the same prompt.
        prompt = min(int(trained[0]), self._recipe.seq_length)
        return not np.array_equal(so_far.ids[:prompt], segment.ids[:prompt])

    def _scattered(self) -> Iterator[Sample]:
        """A long document's earlier pieces fill a row each, in the order of the packer's bins."""
        rows, count = self._split.full_packs(), len(self._rows)
        rows = rows[np.fromiter(map(self._is_unfinished, self._segments(rows)), np.bool_)]
        origins = self._split.origin_keys()
        owners = origins[self._split.shards.sample_bounds[rows]]
        order = owners.argsort(kind="stable")
        rows, owners = rows[order], owners[order]
        origins.sort()
        is_earlier, is_used = np.zeros(count, np.bool_), np.zeros(len(rows), np.bool_)
        is_earlier[rows] = True
        for segment in self._segments(self._rows[~is_earlier]):
            span = origin_key(segment.input, segment.record) + np.arange(2)
            first, last = owners.searchsorted(span).tolist()
            if first == last:
                yield segment
                continue
            copies = int(np.diff(origins.searchsorted(span))[0]) - (last - first)
            start = first + int(is_used[first:last].sum())
            own = slice(start, start + (last - first) // copies)
            is_used[own] = True
            yield _overlapped([*self._segments(rows[own]), segment])
        yield from self._segments(rows[~is_used])


def _joined(pieces: list[Sample]) -> Sample:
    """Of a document. That nothing predicts a row's first token is a matter of the layout."""
    if len(pieces) == 1:
        return pieces[0]
    ids = np.concatenate([piece.ids for piece in pieces])
    labels = ids.copy()
    labels[0] = IGNORE
    return replace(pieces[0], ids=ids, labels=labels, is_open=False)


def _overlapped(pieces: list[Sample]) -> Sample:
    """Each piece begins with the token that the one before it has only as its last target."""
    if len(pieces) == 1:
        return pieces[0]
    ids, labels = [], [pieces[0].labels]
    for before, piece in pairwise(pieces):
        ids.append(before.ids if before.is_open else before.ids[:-1])
        labels.append(piece.labels if before.is_open else piece.labels[1:])
    whole = np.concatenate([*ids, pieces[-1].ids])
    return replace(pieces[-1], ids=whole, labels=np.concatenate(labels), row=pieces[0].row)
