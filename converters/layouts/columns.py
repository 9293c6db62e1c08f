"""The kinds of column. Each says how it is stored, what it holds, and how it is trimmed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from converters.core import limits
from converters.core.arrays import IGNORE, IntVector, TokenPairs
from converters.layouts.base import Layout
from converters.layouts.rows import Rows, RowSettings, RowValues
from converters.layouts.stored import PartRole, resized
from converters.mindrecord.padded import PaddedColumn

SIDES: tuple[PartRole, ...] = ("chosen", "rejected")


@dataclass(frozen=True)
class Dimensions:
    """What the stored form of a column depends on."""

    row_length: int
    label_length: int
    pack_slots: int
    pad: int
    vocab_size: int

    @classmethod
    def of(cls, layout: Layout, settings: RowSettings, pad: int, vocab_size: int) -> "Dimensions":
        lengths = layout.row_length(settings), layout.label_length(settings)
        return cls(*lengths, settings.pack_slots, pad, vocab_size)


@dataclass
class Block:
    """Some rows that are being laid out. Sizes alone need no `pairs`."""

    layout: Layout
    rows: Rows
    pad: int
    pairs: TokenPairs | None = None

    @cached_property
    def input_counts(self) -> IntVector:
        return self.layout.input_counts(self.rows)

    @cached_property
    def label_counts(self) -> IntVector:
        return self.layout.label_counts(self.rows)

    @cached_property
    def inputs_and_labels(self) -> tuple[RowValues, RowValues]:
        assert self.pairs is not None
        return self.layout.inputs_and_labels(self.rows, self.pairs, self.pad)

    @cached_property
    def sides(self) -> list["Block"]:
        numbers = range(self.layout.sequences_per_sample)
        sides = (self.layout.side(number, self.rows, self.pairs) for number in numbers)
        return [Block(layout, rows, self.pad, pairs) for layout, rows, pairs in sides]


class AnyColumn:
    """All that is known of a column from another writer, or from a later release."""

    def fill(self, pad: int) -> int:
        return 0

    def resized(self, values: Any, shape: tuple[int, ...], width: int, pad: int) -> Any:
        """Its values in a batch whose input ids go from `shape` to `width` positions."""
        if isinstance(values, np.ndarray) and values.shape == shape:
            return resized(values, width, self.fill(pad))
        return values


class ColumnKind(AnyColumn, ABC):
    argument: str  # of a model's forward pass
    batch_dimensions: ClassVar[int] = 2
    longest_row: ClassVar[int] = limits.SEQ_LENGTH

    def shape(self, sizes: Dimensions) -> tuple[int, ...]:
        return (-1,)

    @abstractmethod
    def stored_form(self, sizes: Dimensions) -> PaddedColumn: ...

    @abstractmethod
    def counts(self, block: Block) -> IntVector:
        """How many values of each row come before the padding at its end."""

    @abstractmethod
    def values(self, block: Block) -> RowValues: ...


class Tokens(ColumnKind):
    argument = "input_ids"

    def fill(self, pad: int) -> int:
        return pad

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.row_length, sizes.pad, 0, sizes.vocab_size - 1)

    def counts(self, block: Block) -> IntVector:
        return block.input_counts

    def values(self, block: Block) -> RowValues:
        return block.inputs_and_labels[0]


class Labels(ColumnKind):
    argument = "labels"

    def fill(self, pad: int) -> int:
        return IGNORE

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.label_length, IGNORE, IGNORE, sizes.vocab_size - 1)

    def counts(self, block: Block) -> IntVector:
        return block.label_counts

    def values(self, block: Block) -> RowValues:
        return block.inputs_and_labels[1]


class LossMask(ColumnKind):
    argument = "loss_mask"

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.label_length, 0, 0, 1)

    def counts(self, block: Block) -> IntVector:
        return block.label_counts

    def values(self, block: Block) -> RowValues:
        labels, starts = block.inputs_and_labels[1]
        return RowValues(labels != IGNORE, starts)


class Positions(ColumnKind):
    argument = "position_ids"

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.row_length, 0, 0, sizes.row_length)

    def counts(self, block: Block) -> IntVector:
        return np.full(len(block.rows), block.rows.width)

    def values(self, block: Block) -> RowValues:
        return block.layout.positions(block.rows)


class AttentionMask(ColumnKind):
    argument = "attention_mask"

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.row_length, 0, 0, 1)

    def counts(self, block: Block) -> IntVector:
        return block.input_counts

    def values(self, block: Block) -> RowValues:
        """Each row is a window on one run of zeros and ones."""
        width = block.rows.width
        return RowValues(np.arange(2 * width) >= width, width - block.rows.first_positions)


class SampleEnds(ColumnKind):
    argument = "actual_seq_len"

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.pack_slots, sizes.row_length, 0, sizes.row_length)

    def counts(self, block: Block) -> IntVector:
        return block.rows.segment_counts

    def values(self, block: Block) -> RowValues:
        starts, sizes = block.layout.placement(block.rows)
        return RowValues(starts + sizes, block.rows.bounds[:-1])

    def resized(self, values: Any, shape: tuple[int, ...], width: int, pad: int) -> Any:
        return np.where(values == shape[1], width, values)


class CausalMask(ColumnKind):
    """A square in which 1 means blocked."""

    argument = "attention_mask"
    batch_dimensions = 4
    longest_row = limits.MASKED_SEQ_LENGTH

    def shape(self, sizes: Dimensions) -> tuple[int, ...]:
        return 1, sizes.row_length, sizes.row_length

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return PaddedColumn(sizes.row_length**2, 0, 0, 1)

    def counts(self, block: Block) -> IntVector:
        return np.full(len(block.rows), block.rows.width**2)

    def values(self, block: Block) -> RowValues:
        is_blocked = ~np.tri(block.rows.width, dtype=np.bool_)
        return RowValues(is_blocked.ravel(), np.zeros(len(block.rows), np.int64))

    def resized(self, values: Any, shape: tuple[int, ...], width: int, pad: int) -> Any:
        return np.tile(1 - np.tri(width, dtype=values.dtype), (len(values), 1, 1, 1))


class UnmaskedLabels(Tokens):
    """A copy of the tokens, for a model that goes by the loss mask alone."""

    argument = "labels"

    def values(self, block: Block) -> RowValues:
        (ids, starts), (labels, _) = block.inputs_and_labels
        return RowValues(np.where(labels == IGNORE, ids, labels), starts)


class OfSide(ColumnKind):
    """A column of the chosen or of the rejected sequence."""

    def __init__(self, side: int, column: ColumnKind) -> None:
        self._side, self._column = side, column
        self.argument = f"{SIDES[side]}_{column.argument}"

    def fill(self, pad: int) -> int:
        return self._column.fill(pad)

    def stored_form(self, sizes: Dimensions) -> PaddedColumn:
        return self._column.stored_form(sizes)

    def counts(self, block: Block) -> IntVector:
        return self._column.counts(block.sides[self._side])

    def values(self, block: Block) -> RowValues:
        return self._column.values(block.sides[self._side])


_OF_EACH_SIDE = {
    "tokens": Tokens(),
    "labels": UnmaskedLabels(),
    "attention_mask": AttentionMask(),
    "loss_mask": LossMask(),
}
COLUMNS: dict[str, ColumnKind] = {
    "tokens": Tokens(),
    "labels": Labels(),
    "loss_mask": LossMask(),
    "positions": Positions(),
    "attention_mask": AttentionMask(),
    "sample_ends": SampleEnds(),
    "causal_mask": CausalMask(),
} | {
    f"{side}_{kind}": OfSide(number, column)
    for number, side in enumerate(SIDES)
    for kind, column in _OF_EACH_SIDE.items()
}


def column_of_kind(kind: str | None) -> AnyColumn:
    return COLUMNS.get(kind or "", AnyColumn())
