"""Stored rows on their way back to aligned tokens: a batch for a model, or one row to be shown."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from converters.core.arrays import IGNORE, Batch, BoolMatrix, BoolVector, IntMatrix, IntVector

# An encoder's row has input and labels, and a pair has chosen and rejected.
PartRole = Literal["sample", "input", "labels", "chosen", "rejected", "padding"]


@dataclass(frozen=True)
class RowBatch:
    columns: Batch
    names: dict[str, str]  # the column of each kind
    is_real: BoolMatrix  # not padding; by position, since the pad id may be a real token too

    def __getitem__(self, kind: str) -> IntMatrix:
        values: IntMatrix = self.columns[self.names[kind]]
        return values


def counted_labels(columns: Batch, names: dict[str, str]) -> IntMatrix:
    """The labels that the loss sees. Without a column of labels, the tokens are their own."""
    labels: IntMatrix = columns[names.get("labels", names["tokens"])]
    if "loss_mask" in names:
        return np.where(columns[names["loss_mask"]] != 0, labels, IGNORE)
    return labels


def trained_end(labels: IntVector) -> int:
    """The place after the last trained token, or 0."""
    return int(np.flatnonzero(labels != IGNORE).max(initial=-1)) + 1


@dataclass(slots=True)
class RowPart:
    """A sample or padding in a row. `labels[t]` is what the model should say for `ids[t]`."""

    role: PartRole
    start: int
    ids: IntVector
    labels: IntVector
    is_first_predicted: bool = True  # nothing comes before a row's first token
    last_target: int | None = None  # one more token, which the row holds only as a label
    file: str | None = None
    record: int | None = None

    @property
    def is_trained(self) -> BoolVector:
        flags: BoolVector = self.labels != IGNORE
        flags[:1] &= self.is_first_predicted
        return flags

    @property
    def trained_tokens(self) -> int:
        return int(self.is_trained.sum()) + (self.last_target is not None)

    def with_last_target(self) -> tuple[IntVector, IntVector]:
        """The ids and the labels."""
        if self.last_target is None:
            return self.ids, self.labels
        last = [self.last_target]
        return np.concatenate([self.ids, last]), np.concatenate([self.labels, last])


def rounded_width(is_needed: BoolMatrix, multiple: int) -> int:
    longest = int(np.flatnonzero(is_needed.any(axis=0)).max(initial=0)) + 1
    return -(-longest // multiple) * multiple


def resized(values: IntMatrix, width: int, fill: int) -> IntMatrix:
    missing = max(0, width - values.shape[1])
    return np.pad(values[:, :width], ((0, 0), (0, missing)), constant_values=fill)
