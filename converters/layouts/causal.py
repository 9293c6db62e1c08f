"""What the layouts for decoder-only models share: each position predicts the next token."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from converters.core.arrays import IGNORE, Batch, IntMatrix, IntVector, TokenPairs, starts_of
from converters.core.seeds import random_state
from converters.layouts.base import Layout
from converters.layouts.columns import column_of_kind
from converters.layouts.rows import Rows, RowSettings, RowValues, SampleSizes
from converters.layouts.stored import RowBatch, RowPart, counted_labels, rounded_width

SIDE_LIMITS = frozenset({"max_prompt_tokens", "max_answer_tokens"})


class CausalLayout(Layout):
    options = SIDE_LIMITS | {"pads_randomly"}
    holds = frozenset({"documents", "images"})

    def arrange(self, samples: SampleSizes, settings: RowSettings) -> Rows:
        """A row for each sample, in order. Documents are joined, and cut into rows."""
        width, capacity = self.row_length(settings), settings.seq_length + 1
        if samples.is_splittable.any():
            rows = _with_documents(width, samples, capacity)
        else:
            rows = Rows.one_for_each(width, samples)
        if not settings.pads_randomly:
            return rows
        spare = capacity - rows.sum_by_row(rows.length)
        left_padding = random_state(settings.seed, "padding").randint(0, spare + 1)
        return replace(rows, left_padding=left_padding)

    def placement(self, rows: Rows) -> tuple[IntVector, IntVector]:
        starts = rows.start_in_row(rows.length) + rows.first_positions.repeat(rows.segment_counts)
        return starts, rows.length.clip(max=rows.width - starts)

    def label_counts(self, rows: Rows) -> IntVector:
        return rows.first_positions + rows.sum_by_row(rows.length) - self.labels_shifted

    def inputs_and_labels(
        self, rows: Rows, pairs: TokenPairs, pad: int
    ) -> tuple[RowValues, RowValues]:
        ids, labels = pairs.T
        starts, padding = rows.row_starts(rows.length), rows.first_positions
        if padding.any():
            labels = labels.copy()
            labels[starts[padding > 0]] = IGNORE  # padding must not learn to predict it
            places = starts.repeat(padding)
            ids, labels = np.insert(ids, places, pad), np.insert(labels, places, IGNORE)
            starts = starts + starts_of(padding)
        return RowValues(ids, starts), RowValues(labels, starts + self.labels_shifted)

    def aligned_labels(self, labels: IntMatrix) -> IntMatrix:
        """Each label at the position of its own token. Shifted ones need one position more."""
        if not self.labels_shifted:
            return labels
        return np.column_stack([np.full(len(labels), IGNORE), labels])

    def aligned(self, batch: RowBatch, pad: int) -> RowBatch:
        ids, is_real = batch["tokens"], batch.is_real
        labels = self.aligned_labels(counted_labels(batch.columns, batch.names))
        if self.labels_shifted:  # the last target is stored only as a label
            has_last = labels[:, -1] != IGNORE
            ids = np.column_stack([ids, np.where(has_last, labels[:, -1], pad)])
            is_real = np.column_stack([is_real, has_last])
        names = {"tokens": "input_ids", "labels": "labels"}
        return RowBatch({"input_ids": ids, "labels": labels}, names, is_real)

    def for_transformers(self, batch: RowBatch, pad: int) -> RowBatch:
        aligned = self.aligned(batch, pad)
        attention = self._attention_inputs(batch, aligned)
        columns = {"input_ids": aligned["tokens"], **attention, "labels": aligned["labels"]}
        return replace(aligned, columns=columns)

    def _attention_inputs(self, stored: RowBatch, aligned: RowBatch) -> Batch:
        return {"attention_mask": aligned.is_real.astype(np.int64)}

    def trimmed(self, batch: RowBatch, multiple: int, pad: int) -> Batch:
        is_needed = batch.is_real
        if "labels" in batch.names:
            is_needed = is_needed | (batch["labels"] != IGNORE)
        width = rounded_width(is_needed, multiple)
        kinds = {name: kind for kind, name in batch.names.items()}
        return {
            name: column_of_kind(kinds.get(name)).resized(values, is_needed.shape, width, pad)
            for name, values in batch.columns.items()
        }

    def parts(self, ids: IntVector, labels: IntVector, bounds: list[int]) -> list[RowPart]:
        labels, first, last = self.aligned_labels(labels[None])[0], bounds[0], bounds[-1]
        parts = [RowPart("padding", 0, ids[:first], labels[:first], False)]
        for number, (start, end) in enumerate(pairwise(bounds), 1):
            sample = RowPart("sample", start, ids[start:end], labels[start:end].copy(), start > 0)
            # Not `end == last`: a document can begin with the token that is only a label.
            has_own_target = self.labels_shifted and (self.overlap or number == len(bounds) - 1)
            if has_own_target and labels[end] != IGNORE:
                sample.last_target, labels[end] = int(labels[end]), IGNORE
            parts.append(sample)
        return [*parts, RowPart("padding", last, ids[last:], labels[last : len(ids)])]

    def sample_parts(self, ids: IntVector, labels: IntVector, sizes: SampleSizes) -> list[RowPart]:
        return [RowPart("sample", 0, ids, labels, is_first_predicted=False)]


def _with_documents(width: int, samples: SampleSizes, capacity: int) -> Rows:
    """Documents go on from row to row. Each row stands where its first sample does."""
    lengths, is_document = samples.length, samples.is_splittable
    documents, dialogues = np.flatnonzero(is_document), np.flatnonzero(~is_document)
    ends = lengths[documents].cumsum()
    total = ends[-1] - (ends[-1] % capacity == 1)  # a row of one token would have no target
    starts = ends - lengths[documents]
    cuts = np.union1d(starts, np.arange(0, total, capacity))
    owner = ends.searchsorted(cuts, "right")
    place = np.concatenate([dialogues, documents[owner]])
    skip = np.concatenate([dialogues * 0, cuts - starts[owner]])
    length = np.concatenate([lengths[dialogues], np.diff(cuts, append=total)])

    leaders = np.concatenate([dialogues, documents[owner][cuts % capacity == 0]])
    rank = leaders.argsort(kind="stable").argsort()
    key = np.concatenate([rank[: len(dialogues)], rank[len(dialogues) + cuts // capacity]])
    return Rows.grouped(width, samples.number[place], skip, length, key)
