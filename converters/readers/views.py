"""Stored rows as `transformers` takes them, and batches trimmed to their longest row."""

from functools import reduce
from typing import Literal

import numpy as np

from converters.core.arrays import IGNORE, Batch, BoolMatrix
from converters.core.errors import MindshardError
from converters.layouts.foreign import up_to_last
from converters.layouts.stored import RowBatch, counted_labels
from converters.mindrecord.reader import RowNumbers
from converters.readers.shards import Shards

View = Literal["stored", "transformers"]


class Viewer:
    def __init__(self, shards: Shards, view: View, trim: bool, multiple: int | None) -> None:
        if view not in ("stored", "transformers"):
            raise MindshardError(f"view is 'stored' or 'transformers', not {view!r}.")
        if multiple is not None and multiple < 1:
            raise MindshardError(f"pad_to_multiple_of must be at least 1, not {multiple}.")
        self._shards, self._view = shards, view
        self._multiple = multiple or (1 if trim else None)
        self.isolates_samples = self.stacks_sides = False
        self.changes_nothing = view == "stored" and not self._multiple
        if self.changes_nothing:
            return
        if shards.row_layout is None:
            raise MindshardError(
                f"{shards.paths[0]}: its labels are not its input_ids, in place or shifted by one, "
                "so only the stored view, untrimmed, can be given."
            )
        if shards.samples is not None:
            _ = shards.sample_bounds  # loaded here, so that workers share it
        self._layout = shards.row_layout
        self.isolates_samples = view == "transformers" and shards.is_packed
        self.stacks_sides = view == "transformers" and len(shards.sides) > 1

    def of(self, rows: RowNumbers, stored: Batch) -> Batch:
        if self.changes_nothing:
            return stored
        sides = (self._real_positions(rows, stored, names) for names in self._shards.sides.values())
        batch = RowBatch(stored, self._shards.names, reduce(np.logical_or, sides))
        if self._view == "transformers":
            batch = self._layout.for_transformers(batch, self._shards.pad)
        if self._multiple:
            return self._layout.trimmed(batch, self._multiple, self._shards.pad)
        return batch.columns

    def _real_positions(self, rows: RowNumbers, stored: Batch, names: dict[str, str]) -> BoolMatrix:
        shape = stored[names["tokens"]].shape
        if "attention_mask" in names and stored[names["attention_mask"]].shape == shape:
            is_attended: BoolMatrix = stored[names["attention_mask"]] != 0
            return is_attended
        if self._shards.samples is not None:
            return self._shards.real_positions(rows, shape[1])
        is_trained = counted_labels(stored, names) != IGNORE
        is_trained[:, 0] = True
        return up_to_last(is_trained)  # whatever follows the last label cannot affect the loss
