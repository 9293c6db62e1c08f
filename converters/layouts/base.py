"""What every layout answers: how samples become rows, and how stored rows are read back."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from converters.core.arrays import Batch, IntVector, TokenPairs
from converters.layouts.rows import Rows, RowSettings, RowValues, SampleSizes
from converters.layouts.stored import PartRole, RowBatch, RowPart
from converters.layouts.token_limits import TokenLimits


class Layout(ABC):
    """It holds no settings, so that it can also read a set that has no manifest."""

    name: ClassVar[str]
    labels_shifted: ClassVar[bool] = False
    overlap: ClassVar[int] = 0  # tokens that a sample's piece shares with its next
    options: ClassVar[frozenset[str]]  # of the `RowSettings` that only some layouts take
    holds: ClassVar[frozenset[Literal["documents", "images"]]] = frozenset()  # beside dialogues
    sequences_per_sample: ClassVar[int] = 1
    required_columns: ClassVar[tuple[str, ...]] = ("tokens",)
    default_template: ClassVar[str | None] = None  # in place of the model's own

    @property
    def is_packed(self) -> bool:
        return "sample_ends" in self.required_columns

    def objective(self, train: str) -> str:
        """The name of the objective that gives this layout its samples, under `--train`."""
        return train

    def row_length(self, settings: RowSettings) -> int:
        return settings.seq_length

    def label_length(self, settings: RowSettings) -> int:
        return self.row_length(settings)

    def positions_per_row(self, settings: RowSettings) -> int:
        return self.row_length(settings)

    def token_limits(self, settings: RowSettings) -> TokenLimits:
        whole = settings.seq_length + 1  # the last token is only a target
        return TokenLimits(whole, settings.max_prompt_tokens, settings.max_answer_tokens)

    def lengths_to_fit(
        self, longest: IntVector, prompts: IntVector, lost: IntVector, settings: RowSettings
    ) -> list[tuple[IntVector, int]]:
        """For each part of a sample that has a limit of its own: its lengths, and that limit."""
        return [(longest, settings.seq_length + 1)]

    @abstractmethod
    def arrange(self, samples: SampleSizes, settings: RowSettings) -> Rows: ...

    @abstractmethod
    def placement(self, rows: Rows) -> tuple[IntVector, IntVector]:
        """Where each segment starts in the column of input ids, and how much of it it fills."""

    def stored_tokens(self, rows: Rows) -> IntVector:
        """How many positions each segment takes."""
        return self.placement(rows)[1]

    def predicted_tokens(self, rows: Rows) -> IntVector:
        """How many tokens of each segment have a position before them that could predict them."""
        predicted: IntVector = rows.length - (rows.start_in_row(rows.length) == 0)
        return predicted

    def input_counts(self, rows: Rows) -> IntVector:
        """How many input ids of each row come before the padding at its end."""
        return rows.first_positions + rows.sum_by_row(self.placement(rows)[1])

    def label_counts(self, rows: Rows) -> IntVector:
        return self.input_counts(rows)

    @abstractmethod
    def inputs_and_labels(
        self, rows: Rows, pairs: TokenPairs, pad: int
    ) -> tuple[RowValues, RowValues]:
        """From the segments' tokens, end to end and aligned with their labels."""

    def side(
        self, number: int, rows: Rows, pairs: TokenPairs | None
    ) -> tuple["Layout", Rows, TokenPairs | None]:
        """One of the sequences of each row, as if it were all of that row."""
        return self, rows, pairs

    def sides(self, names: dict[str, str]) -> dict[PartRole, dict[str, str]]:
        """For each sequence of a row, by its role: the column of each kind."""
        return {"sample": names}

    def positions(self, rows: Rows) -> RowValues:
        return RowValues(np.arange(rows.width), np.zeros(len(rows), np.int64))

    @abstractmethod
    def for_transformers(self, batch: RowBatch, pad: int) -> RowBatch:
        """What `model(**columns)` takes, with the same positions trained."""

    @abstractmethod
    def trimmed(self, batch: RowBatch, multiple: int, pad: int) -> Batch:
        """Cut or padded to the least multiple that holds the longest row."""

    @abstractmethod
    def parts(self, ids: IntVector, labels: IntVector, bounds: list[int]) -> list[RowPart]:
        """One stored row, whose samples lie between consecutive `bounds`."""

    @abstractmethod
    def sample_parts(self, ids: IntVector, labels: IntVector, sizes: SampleSizes) -> list[RowPart]:
        """A sample that is in no row yet, parted as its row will be, if at all."""
