"""Where each record of a set lies, in eight bytes a record."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.arrays import IntVector


class RecordLocations:
    """The records of a row group lie back to back, so only each group needs a place of its own.

    `sizes` has an array for each shard. `groups` has the first row, the shard and the file offset
    of each row group, in row order.
    """

    def __init__(self, sizes: list[NDArray[Any]], groups: list[tuple[int, int, int]]) -> None:
        # As if all records lay in one run.
        self._bounds = np.concatenate([[0], *sizes], dtype=np.int64)
        self._bounds.cumsum(out=self._bounds)
        first_rows, self._shards, offsets = np.array(groups, np.int64).reshape(-1, 3).T
        self._group_starts = self._bounds[first_rows]
        self._shifts = offsets - self._group_starts

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def of(self, rows: Any) -> tuple[IntVector, IntVector, IntVector]:
        """The shard, offset and size of each record. `rows` is a slice or row numbers."""
        starts, ends = self._bounds[:-1][rows], self._bounds[1:][rows]
        groups = self._group_starts.searchsorted(starts, "right") - 1
        return self._shards[groups], starts + self._shifts[groups], ends - starts

    @cached_property
    def sizes(self) -> IntVector:
        return np.diff(self._bounds)
