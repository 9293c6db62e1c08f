"""The segments of some rows, with the source and the trained tokens of each."""

from dataclasses import dataclass

import numpy as np

from converters.core.arrays import IGNORE, FloatVector, IntVector, places_within
from converters.layouts.causal import CausalLayout
from converters.layouts.stored import counted_labels
from converters.pipeline.plan.planner import Plan
from converters.readers.shards import Shards

_BYTES_AT_ONCE = 4 << 20


@dataclass(frozen=True)
class Segments:
    row: IntVector  # counted among these rows
    source: IntVector
    size: IntVector
    trained: IntVector
    sources: int

    @property
    def trained_by_row(self) -> IntVector:
        return np.bincount(self.row, self.trained).astype(np.int64)

    def shares(self, row_weights: FloatVector | IntVector) -> FloatVector:
        """By source, if each trained token counts as much as its row's weight says."""
        sums = np.bincount(self.source, self.trained * row_weights[self.row], self.sources)
        shares: FloatVector = sums / (sums.sum() or 1)
        return shares


def planned_segments(plan: Plan, rows: IntVector) -> Segments:
    planned = plan.splits["train"]
    row, entries = _entries_of(planned.bounds, rows)
    sizes, trained = plan.settings.layout.placement(planned)[1], plan.trained_tokens("train")
    sources, count = plan.samples.source[planned.sample], len(plan.settings.source_names)
    return Segments(row, sources[entries], sizes[entries], trained[entries], count)


def stored_segments(shards: Shards, rows: IntVector) -> Segments:
    """Trained tokens are counted in the labels: the sample table does not have them."""
    assert shards.output and shards.samples is not None
    row, entries = _entries_of(shards.sample_bounds, rows)
    table = shards.samples[entries]
    starts, sizes = table["start"].astype(np.int64), table["length"].astype(np.int64)
    layout, counts, done = shards.row_layout, [], 0
    at_once = max(1, int(_BYTES_AT_ONCE / shards.stored_sizes().mean()))
    for numbers, batch in shards.batches(rows, at_once):
        own = slice(*row.searchsorted([done, done + len(numbers)]))
        labels = counted_labels(batch, shards.names)
        if isinstance(layout, CausalLayout) and not layout.overlap:
            labels = layout.aligned_labels(labels)  # a token counts for the sample that it is in
            labels = np.column_stack([np.full(len(labels), IGNORE), labels[:, 1:]])
        firsts = (row[own] - done) * labels.shape[1] + starts[own]
        # A segment reaches to the next, and what lies between them is padding.
        counts.append(np.add.reduceat(labels.ravel() != IGNORE, firsts, dtype=np.int64))
        done += len(numbers)
    sources, count = shards.sample_sources[entries], len(shards.output.manifest.counts.sources)
    return Segments(row, sources, sizes, np.concatenate(counts), count)


def _entries_of(bounds: IntVector, rows: IntVector) -> tuple[IntVector, IntVector]:
    """For each segment of `rows`: its row among those, and its number in the split."""
    counts = bounds[rows + 1] - bounds[rows]
    return np.arange(len(rows)).repeat(counts), bounds[rows].repeat(counts) + places_within(counts)
