"""Stored rows as `transformers` takes them, and batches trimmed to their longest row."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from converters.core.errors import MindshardError
from converters.core.target import IGNORE
from converters.mindrecord.reader import RowNumbers
from converters.readers.shards import Shards

Batch = dict[str, Any]
View = Literal["stored", "transformers"]


class Viewer:
    def __init__(self, shards: Shards, view: View, trim: bool, multiple: int | None) -> None:
        if view not in ("stored", "transformers"):
            raise MindshardError(f"view is 'stored' or 'transformers', not {view!r}.")
        if multiple is not None and multiple < 1:
            raise MindshardError(f"pad_to_multiple_of must be at least 1, not {multiple}.")
        self._shards, self._view = shards, view
        self._multiple = multiple or (1 if trim else None)
        self._pad = shards.output.manifest.special_ids.pad if shards.output else 0
        self.isolates_samples = False
        if view == "stored" and not self._multiple:
            return
        if shards.layout is None:
            raise MindshardError(
                f"{shards.paths[0]}: its labels are not its input_ids, in place or shifted by one, "
                "so only the stored view, untrimmed, can be given."
            )
        if shards.samples is not None:
            self._bounds = shards.sample_bounds  # loaded here, so that workers share it
        self.isolates_samples = view == "transformers" and shards.layout == "packed"

    def of(self, rows: RowNumbers, batch: Batch) -> Batch:
        if self._view == "stored" and not self._multiple:
            return batch
        if self._shards.layout == "seq2seq":
            return self._sides_trimmed(batch) if self._multiple else batch
        is_real = self._real_positions(rows, batch)
        if self._view == "transformers":
            batch, is_real = self._for_transformers(batch, is_real)
        return self._trimmed(batch, is_real) if self._multiple else batch

    def _labels(self, batch: Batch) -> NDArray[np.int64]:
        names = self._shards.names
        labels: NDArray[np.int64] = batch[names.get("labels", names["tokens"])]
        if "loss_mask" in names:
            return np.where(batch[names["loss_mask"]] != 0, labels, IGNORE)
        return labels

    def _real_positions(self, rows: RowNumbers, batch: Batch) -> NDArray[np.bool_]:
        """By position, never by id: the pad id may be a real token too."""
        names, table = self._shards.names, self._shards.samples
        shape = batch[names["tokens"]].shape
        if "attention_mask" in names and batch[names["attention_mask"]].shape == shape:
            return np.asarray(batch[names["attention_mask"]] != 0)
        if table is None:  # whatever follows the last label cannot affect the loss
            trained = self._labels(batch) != IGNORE
            trained[:, 0] = True
            return np.logical_or.accumulate(trained[:, ::-1], axis=1)[:, ::-1]
        numbers = np.asarray(rows) % len(self._shards)
        first, last = table[self._bounds[numbers]], table[self._bounds[numbers + 1] - 1]
        places = np.arange(shape[1])
        ends = last["start"] + last["length"]
        return np.asarray((places >= first["start"][:, None]) & (places < ends[:, None]))

    def _for_transformers(
        self, batch: Batch, is_real: NDArray[np.bool_]
    ) -> tuple[Batch, NDArray[np.bool_]]:
        shards = self._shards
        ids, labels = batch[shards.names["tokens"]], self._labels(batch)
        if shards.layout in ("shifted", "packed"):
            # The model will shift, so move the labels back. The last needs a position of its own.
            has_last = labels[:, -1] != IGNORE
            ids = np.column_stack([ids, np.where(has_last, labels[:, -1], self._pad)])
            labels = np.column_stack([np.full(len(ids), IGNORE), labels])
            is_real = np.column_stack([is_real, has_last])
        if shards.layout != "packed":
            mask = is_real.astype(np.int64)
            return {"input_ids": ids, "attention_mask": mask, "labels": labels}, is_real
        ends = batch[shards.names["sample_ends"]]
        starts = np.zeros(ids.shape, np.int64)
        inner = np.where((ends > 0) & (ends < ids.shape[1] - 1), ends, 0)
        np.put_along_axis(starts, inner, inner, axis=1)
        positions = np.arange(ids.shape[1]) - np.maximum.accumulate(starts, axis=1)
        return {"input_ids": ids, "position_ids": positions, "labels": labels}, is_real

    def _sides_trimmed(self, batch: Batch) -> Batch:
        source = _rounded_width(batch["attention_mask"] != 0, self._multiple or 1)
        target = _rounded_width(batch["labels"] != IGNORE, self._multiple or 1)
        return {
            "attention_mask": _resized(batch["attention_mask"], source, 0),
            "input_ids": _resized(batch["input_ids"], source, self._pad),
            "labels": _resized(batch["labels"], target, IGNORE),
        }

    def _trimmed(self, batch: Batch, is_real: NDArray[np.bool_]) -> Batch:
        assert self._multiple
        names = self._shards.names if self._view == "stored" else _TRANSFORMERS_NAMES
        labels = names.get("labels")
        needed = is_real | (batch[labels] != IGNORE) if labels else is_real
        width = _rounded_width(needed, self._multiple)
        fills = {names["tokens"]: self._pad, labels: IGNORE}
        for name, values in batch.items():
            if name == names.get("sample_ends"):
                batch[name] = np.where(values == is_real.shape[1], width, values)
            elif name == names.get("causal_mask"):
                batch[name] = np.tile(1 - np.tri(width, dtype=values.dtype), (len(values), 1, 1, 1))
            elif isinstance(values, np.ndarray) and values.shape == is_real.shape:
                batch[name] = _resized(values, width, fills.get(name, 0))
        return batch


_TRANSFORMERS_NAMES: dict[Any, str] = {"tokens": "input_ids", "labels": "labels"}


def _rounded_width(needed: NDArray[np.bool_], multiple: int) -> int:
    longest = int(np.flatnonzero(needed.any(axis=0)).max(initial=0)) + 1
    return -(-longest // multiple) * multiple


def _resized(values: NDArray[Any], width: int, fill: int) -> NDArray[Any]:
    missing = max(0, width - values.shape[1])
    return np.pad(values[:, :width], ((0, 0), (0, missing)), constant_values=fill)
