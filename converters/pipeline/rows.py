"""Which tokens go into which row: a pure function of the samples' lengths and the recipe."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.recipe import Recipe
from converters.core.target import Layout
from converters.pipeline.packing import best_fit_decreasing

Numbers = NDArray[Any]


@dataclass
class Rows:
    """A segment is `length` tokens of a sample, from `skip` on. Row r starts at `bounds[r]`."""

    sample: Numbers
    skip: Numbers
    length: Numbers
    bounds: Numbers

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, rows: slice) -> "Rows":
        bounds = self.bounds[rows.start : rows.stop + 1]
        part = slice(bounds[0], bounds[-1])
        return Rows(self.sample[part], self.skip[part], self.length[part], bounds - bounds[0])

    @property
    def row_of_segment(self) -> Numbers:
        return np.arange(len(self), dtype=np.int32).repeat(np.diff(self.bounds))

    def sum_by_row(self, values: Numbers) -> Numbers:
        return np.diff(np.concatenate([[0], values.cumsum()])[self.bounds])

    def start_in_row(self, sizes: Numbers) -> Numbers:
        starts = sizes.cumsum() - sizes
        return starts - starts[self.bounds[:-1]].repeat(np.diff(self.bounds))  # type: ignore[no-any-return]


def _grouped(sample: Numbers, skip: Numbers, length: Numbers, row_key: Numbers) -> Rows:
    """Segments with the same key share a row, and rows follow their keys."""
    order = row_key.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(row_key[order], prepend=-1))
    return Rows(sample[order], skip[order], length[order], np.append(firsts, len(order)))


def arrange(table: NDArray[np.void], chosen: Numbers, layout: Layout, recipe: Recipe) -> Rows:
    """Rows for the `chosen` samples of the table, in that order unless they are packed."""
    lengths = table["length"][chosen].astype(np.int64)
    if layout == "packed":
        return _packed(chosen, lengths, recipe)
    is_document = table["is_document"][chosen]
    if not is_document.any():
        return Rows(chosen, np.zeros(len(chosen), np.int32), lengths, np.arange(len(chosen) + 1))
    return _with_text(chosen, lengths, is_document, recipe.seq_length + 1)


def _with_text(chosen: Numbers, lengths: Numbers, is_document: Numbers, width: int) -> Rows:
    """Documents run on from row to row. Each row stands where its first sample does."""
    documents, dialogues = np.flatnonzero(is_document), np.flatnonzero(~is_document)
    ends = lengths[documents].cumsum()
    total = ends[-1] - (ends[-1] % width == 1)  # a row of one token would have no target
    starts = ends - lengths[documents]
    cuts = np.union1d(starts, np.arange(0, total, width))
    owner = ends.searchsorted(cuts, "right")
    place = np.concatenate([dialogues, documents[owner]])
    skip = np.concatenate([dialogues * 0, cuts - starts[owner]])
    length = np.concatenate([lengths[dialogues], np.diff(cuts, append=total)])

    leaders = np.concatenate([dialogues, documents[owner][cuts % width == 0]])
    rank = leaders.argsort(kind="stable").argsort()
    key = np.concatenate([rank[: len(dialogues)], rank[len(dialogues) + cuts // width]])
    return _grouped(chosen[place], skip, length, key)


def _packed(chosen: Numbers, lengths: Numbers, recipe: Recipe) -> Rows:
    """A segment of n tokens fills n - 1 positions, since it is shifted on its own."""
    capacity = recipe.seq_length
    # Only documents outgrow a row. Their pieces overlap by a token, so that no target is lost.
    pieces = np.maximum(1, -(-(lengths - 1) // capacity))
    skip = (np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)) * capacity
    length = np.minimum(lengths.repeat(pieces) - skip, capacity + 1)
    bins = best_fit_decreasing(length - 1, capacity, recipe.pack_slots - 1)  # one ends the row
    # RandomState, unlike Generator, promises the same numbers in every NumPy release.
    shuffled = np.random.RandomState(recipe.seed).permutation(bins.max() + 1)
    return _grouped(chosen.repeat(pieces), skip, length, shuffled[bins])
