"""Rows of tokens to a target's columns. Padding and the label shift happen only here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.manifest import Conventions
from converters.core.target import IGNORE, Content, Target
from converters.mindrecord.header import Column, Schema
from converters.mindrecord.padded import PaddedColumn, join_records, record_sizes
from converters.pipeline.rows import Numbers, Rows


@dataclass(frozen=True)
class RowFormat:
    target: Target
    seq_length: int
    pad: int
    vocab_size: int
    slots: int

    @property
    def row_length(self) -> int:
        return self.seq_length + (self.target.layout == "aligned")

    def conventions(self) -> Conventions:
        layout = self.target.layout
        return Conventions(
            layout, self.target.columns, self.row_length, layout != "aligned", IGNORE
        )

    def schema(self, description: str) -> Schema:
        return Schema.of(dict.fromkeys(self.target.columns, Column("int32", (-1,))), description)

    @cached_property
    def _columns(self) -> dict[str, tuple[Content, PaddedColumn]]:
        """In stored order."""
        length, top = self.row_length, self.vocab_size - 1
        kinds = {
            "tokens": PaddedColumn(length, self.pad, 0, top),
            "labels": PaddedColumn(length, IGNORE, IGNORE, top),
            "attention_mask": PaddedColumn(length, 0, 0, 1),
            "loss_mask": PaddedColumn(length, 0, 0, 1),
            "positions": PaddedColumn(length, 0, 0, length),
            "sample_ends": PaddedColumn(self.slots, length, 0, length),
        }
        return {name: (kind, kinds[kind]) for name, kind in sorted(self.target.columns.items())}

    def positions_filled(self, rows: Rows) -> Numbers:
        """By each segment, in the column of input ids."""
        if self.target.layout == "packed":
            return rows.length - 1
        return rows.length.clip(max=self.row_length - rows.start_in_row(rows.length))

    def _heads(self, rows: Rows) -> dict[Content, Numbers]:
        """How many elements of each row come before the padding."""
        inputs = rows.sum_by_row(self.positions_filled(rows))
        labels = rows.sum_by_row(rows.length) - 1 if self.target.layout == "shifted" else inputs
        return {
            "tokens": inputs,
            "attention_mask": inputs,
            "labels": labels,
            "loss_mask": labels,
            "positions": np.full(len(rows), self.row_length),
            "sample_ends": np.diff(rows.bounds),
        }

    def _values(self, rows: Rows, pairs: NDArray[np.int32]) -> dict[Content, tuple[Any, Numbers]]:
        """For each column, values and where each row's start among them."""
        ids, labels = pairs.T
        layout, zeros = self.target.layout, np.zeros(len(rows), np.int64)
        values: dict[Content, tuple[Any, Numbers]] = {
            "attention_mask": (np.ones(self.row_length, np.int8), zeros),
            "positions": (np.arange(self.row_length), zeros),
        }
        sizes = rows.length
        if layout == "packed":
            ends = sizes.cumsum()
            ids, labels, sizes = (
                np.delete(ids, ends - 1),
                np.delete(labels, ends - sizes),
                sizes - 1,
            )
            values["sample_ends"] = (rows.start_in_row(sizes) + sizes, rows.bounds[:-1])
            values["positions"] = self._restarting_positions(rows, sizes)
        starts = (sizes.cumsum() - sizes)[rows.bounds[:-1]]
        label_starts = starts + (layout == "shifted")
        values["tokens"], values["labels"] = (ids, starts), (labels, label_starts)
        if "loss_mask" in self.target.columns.values():
            values["loss_mask"] = (labels != IGNORE, label_starts)
        return values

    def _restarting_positions(self, rows: Rows, sizes: Numbers) -> tuple[Any, Numbers]:
        """From 0 in each sample, and again in the padding."""
        runs = np.insert(sizes, rows.bounds[1:], self.row_length - rows.sum_by_row(sizes))
        positions = np.arange(runs.sum()) - (runs.cumsum() - runs).repeat(runs)
        return positions, np.arange(len(rows)) * self.row_length

    def record_sizes(self, rows: Rows) -> Numbers:
        heads = self._heads(rows)
        return record_sizes([form.cell_sizes(heads[kind]) for kind, form in self._columns.values()])

    def records(self, rows: Rows, pairs: NDArray[np.int32]) -> bytes:
        heads, values, columns = (
            self._heads(rows),
            self._values(rows, pairs),
            self._columns.values(),
        )
        return join_records(
            [form.cells(*values[kind], heads[kind]) for kind, form in columns],
            [form.cell_sizes(heads[kind]) for kind, form in columns],
        )

    def arrays(self, rows: Rows, pairs: NDArray[np.int32]) -> list[dict[str, Any]]:
        """The same rows as plain arrays, for MindSpore's own writer."""
        heads, values = self._heads(rows), self._values(rows, pairs)
        result: list[dict[str, Any]] = [{} for _ in range(len(rows))]
        for name, (kind, form) in self._columns.items():
            flat, starts = values[kind]
            for row, start, head in zip(result, starts, heads[kind], strict=True):
                row[name] = np.full(form.length, form.fill, np.int32)
                row[name][:head] = flat[start : start + head]
        return result
