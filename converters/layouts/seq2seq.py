"""For encoder-decoder models. For the sample Q Q A A, with S = 4 and a target length of 3:

input_ids       Q  Q  pad  pad
attention_mask  1  1  0    0
labels          A  A  -
"""

from dataclasses import replace

import numpy as np

from converters.core.arrays import IGNORE, Batch, IntVector, TokenPairs
from converters.core.errors import MindshardError
from converters.layouts.base import Layout
from converters.layouts.rows import Rows, RowSettings, RowValues, SampleSizes
from converters.layouts.stored import (
    PartRole,
    RowBatch,
    RowPart,
    resized,
    rounded_width,
    trained_end,
)
from converters.layouts.targets import SEQ2SEQ
from converters.layouts.token_limits import TokenLimits


class Seq2Seq(Layout):
    name = SEQ2SEQ
    options = frozenset({"target_length"})
    default_template = SEQ2SEQ

    def objective(self, train: str) -> str:
        if train == "everything":
            raise MindshardError("--train everything leaves no prompt to give an encoder.")
        return "each alone" if train == "each" else "last"

    def label_length(self, settings: RowSettings) -> int:
        return settings.target_length or settings.seq_length

    def positions_per_row(self, settings: RowSettings) -> int:
        return settings.seq_length + self.label_length(settings)

    def token_limits(self, settings: RowSettings) -> TokenLimits:
        return TokenLimits(None, settings.seq_length, self.label_length(settings), keeps_eos=True)

    def lengths_to_fit(
        self, longest: IntVector, prompts: IntVector, lost: IntVector, settings: RowSettings
    ) -> list[tuple[IntVector, int]]:
        answers = longest + lost - prompts
        return [(prompts, settings.seq_length), (answers, self.label_length(settings))]

    def arrange(self, samples: SampleSizes, settings: RowSettings) -> Rows:
        rows = Rows.one_for_each(settings.seq_length, samples)
        return replace(rows, first_length=samples.prompt_length.astype(np.int64))

    def placement(self, rows: Rows) -> tuple[IntVector, IntVector]:
        assert rows.first_length is not None
        return rows.first_positions, rows.first_length

    def stored_tokens(self, rows: Rows) -> IntVector:
        return rows.length

    def label_counts(self, rows: Rows) -> IntVector:
        return rows.length - self.input_counts(rows)

    def inputs_and_labels(
        self, rows: Rows, pairs: TokenPairs, pad: int
    ) -> tuple[RowValues, RowValues]:
        starts = rows.row_starts(rows.length)
        label_starts = starts + self.input_counts(rows)
        return RowValues(pairs[:, 0], starts), RowValues(pairs[:, 1], label_starts)

    def for_transformers(self, batch: RowBatch, pad: int) -> RowBatch:
        return batch

    def trimmed(self, batch: RowBatch, multiple: int, pad: int) -> Batch:
        source = rounded_width(batch.is_real, multiple)
        target = rounded_width(batch["labels"] != IGNORE, multiple)
        return {
            "attention_mask": resized(batch["attention_mask"], source, 0),
            "input_ids": resized(batch["tokens"], source, pad),
            "labels": resized(batch["labels"], target, IGNORE),
        }

    def parts(self, ids: IntVector, labels: IntVector, bounds: list[int]) -> list[RowPart]:
        return [
            *_between_padding("input", ids, np.full(len(ids), IGNORE), bounds[0], bounds[-1]),
            *_between_padding("labels", labels, labels, 0, trained_end(labels)),
        ]

    def sample_parts(self, ids: IntVector, labels: IntVector, sizes: SampleSizes) -> list[RowPart]:
        cut = int(sizes.prompt_length[0])
        return [
            RowPart("input", 0, ids[:cut], np.full(cut, IGNORE)),
            RowPart("labels", 0, ids[cut:], labels[cut:]),
        ]


def _between_padding(
    role: PartRole, ids: IntVector, labels: IntVector, start: int, end: int
) -> list[RowPart]:
    return [
        RowPart("padding", 0, ids[:start], labels[:start]),
        RowPart(role, start, ids[start:end], labels[start:end]),
        RowPart("padding", end, ids[end:], labels[end:]),
    ]
