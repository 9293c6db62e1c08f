"""Checks of one shard that go further than opening it does, and the repair of its index."""

import math
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.mindrecord import index
from converters.mindrecord.header import ColumnType, ShardError, ShardHeader
from converters.mindrecord.reader import ShardSet
from converters.mindrecord.records import decode_scalars
from converters.mindrecord.scan import scan_rows


def indexed_values(shards: ShardSet, names: Sequence[str], rows: range) -> Iterator[list[Any]]:
    """For each row, what an index holds of the named scalar columns."""
    columns = {name: shards.schema.columns[name] for name in names}
    for row in rows if names else ():
        values = decode_scalars(columns, shards.stored_records([row], raw=True)[0])
        ordered = (values[name] for name in names)
        yield [value if isinstance(value, str) else value.item() for value in ordered]


def check_rows(shards: ShardSet) -> None:
    """Decode every row: a damaged one raises."""
    deque(shards, maxlen=0)


class ScannedShard:
    """A data file whose rows were located without its index."""

    def __init__(self, path: Path, header: ShardHeader) -> None:
        self._path, self._header = path, header
        self._table: NDArray[np.int64] = scan_rows(path, header)
        self.rows = ShardSet([path], lambda *_: self._table)

    def _copies(self) -> Iterator[list[Any]]:
        return indexed_values(self.rows, self._header.indexed_columns, range(len(self.rows)))

    def check_index(self) -> None:
        fault = None
        misplaced = index.stored_table(self._path, self._header) != self._table
        if misplaced.any():
            fault = f"where row {misplaced.any(axis=1).argmax():,} lies"
        with index.opened_index(self._path) as database:
            # MindSpore looks rows up through the primary key, which nothing above has read.
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
            fault = fault or self._wrong_copy(database)
        if fault:
            cause = f"disagrees with its shard about {fault}. {index.REBUILD_HINT}"
            raise ShardError(index.index_path(self._path), cause)

    def _wrong_copy(self, database: sqlite3.Connection) -> str | None:
        names, columns = self._header.indexed_columns, self._header.schema.columns
        if not names:
            return None
        query = f"SELECT {', '.join(map(index.copy_column, names))} FROM INDEXES ORDER BY ROW_ID"
        for row, both in enumerate(zip(database.execute(query), self._copies(), strict=True)):
            for name, copy, value in zip(names, *both, strict=True):
                if not _is_copy(columns[name], copy, value):
                    return f"the value of {name!r} in row {row:,}"
        return None

    def rebuild_index(self) -> None:
        path = index.index_path(self._path)
        partial = path.with_name(f".{path.name}.partial")
        partial.unlink(missing_ok=True)
        try:
            index.write_index(partial, self._header, self._table, self._copies())
            partial.chmod(self._path.stat().st_mode & 0o666)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _is_copy(column: ColumnType, copy: Any, value: Any) -> bool:
    if column.type == "string":  # FileWriter's copy ends at the first NUL
        return copy in (value, value.partition("\0")[0])
    if column.type.startswith("int"):
        return bool(copy == value)
    if not math.isfinite(value):  # which FileWriter has no one way to store
        return True
    # MindSpore reads 15 digits of a copy, and FileWriter does not round one to float32.
    tolerance = 1e-14 if column.type == "float64" else float(np.finfo(np.float32).eps)
    smallest = float(np.finfo(column.type).smallest_subnormal)
    return isinstance(copy, int | float) and math.isclose(
        copy, value, rel_tol=tolerance, abs_tol=smallest
    )
