"""One pass over every row, counting what the model would make of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from converters.core.arrays import IGNORE, BoolMatrix, BoolVector, IntMatrix, IntVector
from converters.layouts.foreign import causal_layout, first_to_last, up_to_last
from converters.layouts.targets import trainers_of
from converters.mindrecord.reader import RaggedRows
from converters.readers.shards import Shards
from converters.trainers.job import TrainingJob
from converters.trainers.rules import PADDING_RUN, holds_integers

_VALUES_AT_ONCE = 1 << 20
_LARGEST_VOCABULARY = 1 << 20


@dataclass
class Hits:
    """How many rows show something, and the first that does."""

    rows: int = 0
    first: int = 0

    def add(self, rows: IntVector) -> None:
        if len(rows):
            self.rows, self.first = self.rows + len(rows), self.first if self else int(rows[0])

    def __bool__(self) -> bool:
        return self.rows > 0

    def __str__(self) -> str:
        if self.rows == 1:
            return f"row {self.first}"
        return f"{self.rows:,} rows (the first is row {self.first})"


class Survey:
    """`shift` says how the stored labels stand to the tokens, whatever the YAML believes."""

    def __init__(self, job: TrainingJob, shards: Shards, shift: int | None) -> None:
        self._job, self._shards = job, shards
        self._layout = causal_layout(not job.shifts if shift is None else shift > 0, shards.names)
        self.hits: defaultdict[str, Hits] = defaultdict(Hits)
        self.lengths: Counter[int] = Counter()
        self.seen = np.zeros(_LARGEST_VOCABULARY, bool)
        self.highest_id = self.boundaries = self.crossings = self.mask_size = 0
        self.negative_labels: set[int] = set()
        self.trained_fill: int | None = None
        for rows, batch in row_batches(shards):
            self._rows = rows
            self._add(batch)

    def _note(self, what: str, where: BoolVector | BoolMatrix) -> None:
        self.hits[what].add(self._rows[where.any(axis=1) if where.ndim > 1 else where])

    def _add(self, batch: dict[str, Any]) -> None:
        columns: dict[str, IntMatrix] = {
            kind: batch[name].reshape(len(self._rows), batch[name][0].size)
            for kind, name in self._shards.names.items()
            if isinstance(batch[name], np.ndarray)
        }
        ids = columns["tokens"]
        labels = columns.get("labels", ids)
        self.lengths[ids.shape[1]] += len(ids)
        self.seen[ids.clip(0, _LARGEST_VOCABULARY - 1)] = True
        self.highest_id = int(max(ids.max(initial=self.highest_id), labels.max(initial=0)))
        self._note("negative-id", ids < 0)
        if "labels" in columns:
            stray = (labels < 0) & (labels != self._job.ignore_label)
            self.negative_labels.update(np.unique(labels[stray])[:3].tolist())
        if labels.shape != ids.shape or ids.shape[1] < 2 or feeds_encoder(self._shards):
            self._note("labels-length", np.full(len(ids), labels.shape != ids.shape))
            self._note("nothing-trained", ((labels >= 0).sum(axis=1) == 0) | (ids.shape[1] == 0))
            return
        is_text, aligned = self._text_positions(ids), self._layout.aligned_labels(labels)
        self._add_targets(ids, aligned, columns.get("loss_mask"), is_text)
        if "sample_ends" in columns:
            self._add_packing(ids, aligned, columns, is_text)
        if (mask := columns.get("causal_mask", columns.get("attention_mask"))) is not None:
            self._add_attention(mask, ids.shape[1])

    def _text_positions(self, ids: IntMatrix) -> BoolMatrix:
        """From the sample table or, without one, between the runs of the pad id at either end."""
        if self._shards.samples is None:
            return first_to_last(ids != self._job.model.pad_token_id)
        return self._shards.real_positions(self._rows, ids.shape[1])

    def _add_targets(
        self, ids: IntMatrix, aligned: IntMatrix, mask: IntMatrix | None, is_text: BoolMatrix
    ) -> None:
        job, width = self._job, aligned.shape[1] - 1
        if mask is not None and mask.shape != ids.shape:
            self._note("mask-length", np.ones(len(ids), bool))
            mask = None
        inputs, targets = ids[:, :width], aligned[:, 1:]
        counted = targets >= 0
        if "labels" not in job.arguments and not self._layout.labels_shifted:
            self._note("prompt-trained", ~counted & is_text[:, 1:])
            targets, counted = ids[:, 1:], np.ones_like(counted)
        if mask is not None:
            is_on = mask[:, :width] != 0
            if job.acts_on("loss_mask"):
                self._note("mask-over-ignored", is_on & (targets == IGNORE))
                counted &= is_on
            else:
                self._note("mask-unused", counted & ~is_on & is_text[:, :width])
        is_pad = inputs == job.model.pad_token_id
        # A pad id after the last target, such as a final EOS, affects nothing.
        matters = is_text[:, :width] & up_to_last(counted)
        self._note("pad-in-text", is_pad & matters)
        self._note("zero-in-text", (inputs == 0) & ~is_pad & matters)
        if job.drops_loss_at_pad:
            counted &= ~is_pad
        self._note("nothing-trained", counted.sum(axis=1) == 0)
        is_run = (inputs[:, -PADDING_RUN:] == targets[:, -1:]).all(axis=1) & counted[:, -1]
        if self._shards.samples is not None:
            is_run &= ~is_text[:, -1]
        if is_run.any() and width >= PADDING_RUN:
            self.trained_fill = int(targets[is_run, -1][0])
            self._note("padding-trained", is_run)

    def _add_packing(
        self, ids: IntMatrix, aligned: IntMatrix, columns: dict[str, IntMatrix], is_text: BoolMatrix
    ) -> None:
        ends, width = columns["sample_ends"], aligned.shape[1] - 1
        is_whole = ends.max(axis=1, initial=0) == width
        self._note("bad-ends", ~is_whole | (np.diff(ends, prepend=0) < 0).any(axis=1))
        rows, slots = np.nonzero((ends > 0) & (ends < width))
        starts = ends[rows, slots].astype(np.int64)
        follows = is_text[rows, starts] & (ids[rows, starts] != ids[rows, -1])  # not the padding
        crosses = aligned[rows, starts] == ids[rows, starts]
        self.boundaries += int(follows.sum())
        self.crossings += int((crosses & follows).sum())
        positions = columns.get("positions")
        if positions is not None and positions.shape == ids.shape:
            running_on = rows[positions[rows, starts] != 0]
            self._note("positions-run-on", np.isin(np.arange(len(ids)), running_on))

    def _add_attention(self, mask: IntMatrix, width: int) -> None:
        self.mask_size = mask.shape[1]
        if self.mask_size > width:  # a matrix: its first entry is the first token seeing itself
            self._note("mask-inverted", (mask[:, 0] != 0) & (mask[:, 1] == 0))


def feeds_encoder(shards: Shards) -> bool:
    return bool(shards.output and "encoder-decoder" in trainers_of(shards.layout or ""))


def can_survey(shards: Shards) -> bool:
    names = shards.names
    tokens = names.get("tokens", "")
    return holds_integers(shards, tokens) and holds_integers(shards, names.get("labels", tokens))


def row_batches(shards: Shards) -> Iterator[tuple[IntVector, dict[str, Any]]]:
    usual = sum(len(v) if isinstance(v, bytes | str) else np.size(v) for v in shards[0].values())
    step = max(1, min(1024, _VALUES_AT_ONCE // max(1, usual)))
    for start in range(0, len(shards), step):
        rows = np.arange(start, min(start + step, len(shards)))
        try:
            yield rows, shards.batch(rows)
        except RaggedRows:
            yield from shards.batches(rows, 1)
