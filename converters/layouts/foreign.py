"""What the rows of another writer show by themselves, with no manifest and no sample table."""

from collections.abc import Collection, Iterable

import numpy as np

from converters.core.arrays import IGNORE, BoolMatrix, IntVector
from converters.layouts.aligned import Aligned
from converters.layouts.causal import CausalLayout
from converters.layouts.columns import COLUMNS
from converters.layouts.packed import Packed
from converters.layouts.paired import Paired
from converters.layouts.seq2seq import Seq2Seq
from converters.layouts.shifted import Shifted

# Column names, and the kind of each. Of two kinds with one argument, the first is the usual one.
USUAL_KINDS = {"target_ids": "labels"} | {
    column.argument: kind for kind, column in reversed(COLUMNS.items())
}
UNRELATED_LABELS = Seq2Seq()  # shows inputs and labels apart, and so suits any row
PAIRS = Paired()


def label_shift(rows: Iterable[tuple[IntVector, IntVector]]) -> int | None:
    """The k, up to 2, for which `labels[t]` is mostly `ids[t + k]`."""
    matches, trained = np.zeros(3), 0
    for ids, labels in rows:
        if len(ids) != len(labels):
            return None
        # Runs of one id, such as labelled padding, fit every shift.
        telling = (labels != IGNORE) & (np.diff(labels, append=labels[-1:]) != 0)
        trained += int(telling.sum())
        matches += [
            np.sum((labels[: len(ids[k:])] == ids[k:])[telling[: len(ids[k:])]]) for k in range(3)
        ]
    return int(matches.argmax()) if matches.max() > trained / 3 else None


def causal_layout(labels_shifted: bool, kinds: Collection[str]) -> CausalLayout:
    if not labels_shifted:
        return Aligned()
    return Packed() if "sample_ends" in kinds else Shifted()


def up_to_last(marks: BoolMatrix) -> BoolMatrix:
    """True in each row up to its last mark."""
    return np.logical_or.accumulate(marks[:, ::-1], axis=1)[:, ::-1]


def first_to_last(marks: BoolMatrix) -> BoolMatrix:
    return np.logical_or.accumulate(marks, axis=1) & up_to_last(marks)


def guessed_bounds(columns: dict[str, IntVector], labels: IntVector, eos: int | None) -> list[int]:
    """For one row's columns, by kind. With no mask, padding is one id that repeats at an end.

    This must find trained padding too, and removes nothing. So it is bolder than `unpack`, which
    removes only what cannot change the loss.
    """
    ids = columns["tokens"]
    mask = columns.get("attention_mask", ids[:0])
    changes = np.flatnonzero(np.diff(ids)) + 1
    start, end = 0, len(ids)
    if len(mask) == len(ids) and mask.any():
        start, end = (np.flatnonzero(mask)[[0, -1]] + [0, 1]).tolist()
    elif len(changes):
        first, last = changes[[0, -1]].tolist()
        start = first if first > 1 else 0
        is_last_trained = "labels" in columns and labels[-1] != IGNORE
        if last < len(ids) - 1 or (ids[-1] == 0 and not is_last_trained):
            end = last + int(ids[last] == eos)  # where EOS pads, the first is the real one
        if start >= end:
            start = 0
    inner = [e for e in np.unique(columns.get("sample_ends", ids[:0])).tolist() if start < e < end]
    return [start, *map(int, inner), end]
