"""A preference pair, as MindFormers 1.5's DPO reads it. The model shifts.

For the prompt Q Q, the chosen answer A A and the rejected answer B, with S = 4:

                  chosen_              rejected_
input_ids         Q  Q  A  A  pad      Q  Q  B  pad  pad
labels            Q  Q  A  A  pad      Q  Q  B  pad  pad
attention_mask    1  1  1  1  0        1  1  1  0    0
loss_mask         0  0  1  1  0        0  0  1  0    0
"""

from dataclasses import replace

import numpy as np

from converters.core.arrays import Batch, IntVector, TokenPairs
from converters.core.errors import MindshardError
from converters.layouts.aligned import Aligned
from converters.layouts.causal import SIDE_LIMITS
from converters.layouts.columns import SIDES, column_of_kind
from converters.layouts.rows import Rows, RowSettings, SampleSizes
from converters.layouts.stored import PartRole, RowBatch, RowPart, resized, rounded_width
from converters.layouts.targets import PAIRED

_AS_IN_TRL = {
    "input_ids": "tokens",
    "attention_mask": "attention_mask",
    "completion_mask": "loss_mask",
}


class Paired(Aligned):
    """Each side is an aligned row."""

    name = PAIRED
    options = SIDE_LIMITS
    holds = frozenset()
    sequences_per_sample = 2
    required_columns = tuple(f"{side}_{kind}" for side in SIDES for kind in _AS_IN_TRL.values())

    def objective(self, train: str) -> str:
        if train in ("each", "everything"):
            raise MindshardError(
                f"A pair scores only its last answers, so it takes no --train {train}."
            )
        return "pair"

    def positions_per_row(self, settings: RowSettings) -> int:
        return 2 * self.row_length(settings)

    def arrange(self, samples: SampleSizes, settings: RowSettings) -> Rows:
        rows = Rows.one_for_each(self.row_length(settings), samples)
        return replace(rows, first_length=samples.sequence_lengths[:, 0].astype(np.int64))

    def placement(self, rows: Rows) -> tuple[IntVector, IntVector]:
        """That of the longer side."""
        assert rows.first_length is not None
        return rows.first_positions, np.maximum(rows.first_length, rows.length - rows.first_length)

    def stored_tokens(self, rows: Rows) -> IntVector:
        return rows.length

    def side(
        self, number: int, rows: Rows, pairs: TokenPairs | None
    ) -> tuple[Aligned, Rows, TokenPairs | None]:
        assert rows.first_length is not None
        lengths = np.column_stack([rows.first_length, rows.length - rows.first_length])
        if pairs is not None:
            pairs = pairs[np.tile([number == 0, number == 1], len(rows)).repeat(lengths.ravel())]
        return Aligned(), replace(rows, length=lengths[:, number], first_length=None), pairs

    def sides(self, names: dict[str, str]) -> dict[PartRole, dict[str, str]]:
        return {
            side: {
                kind.removeprefix(f"{side}_"): name
                for kind, name in names.items()
                if kind.startswith(f"{side}_")
            }
            for side in SIDES
        }

    def for_transformers(self, batch: RowBatch, pad: int) -> RowBatch:
        """As TRL's DataCollatorForPreference has it: all chosen rows, then all rejected rows."""
        columns = {
            name: np.concatenate([batch[f"{side}_{kind}"] for side in SIDES])
            for name, kind in _AS_IN_TRL.items()
        }
        names = {kind: name for name, kind in _AS_IN_TRL.items()}
        return RowBatch(columns, names, columns["attention_mask"] != 0)

    def trimmed(self, batch: RowBatch, multiple: int, pad: int) -> Batch:
        """Both sides get one width, since they go through the model together."""
        width = rounded_width(batch.is_real, multiple)
        return batch.columns | {
            name: resized(batch[kind], width, column_of_kind(kind).fill(pad))
            for kind, name in batch.names.items()
        }

    def sample_parts(self, ids: IntVector, labels: IntVector, sizes: SampleSizes) -> list[RowPart]:
        cut = sizes.sequence_lengths[:, 0]
        halves = zip(np.split(ids, cut), np.split(labels, cut), strict=True)
        return [RowPart(side, 0, *half, False) for side, half in zip(SIDES, halves, strict=True)]
