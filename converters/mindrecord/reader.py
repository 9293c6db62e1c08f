"""Random access to the rows of a set of shards."""

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.errors import MindshardError
from converters.core.open_files import OpenFiles
from converters.mindrecord import index, records
from converters.mindrecord.header import Header, ShardError, check_pages, read_header
from converters.mindrecord.integers import UnequalCells


def members_of(path: Path) -> list[Path]:
    """Every data file of the set that `path` belongs to, in row order."""
    members = [path.with_name(name) for name in member_names(path, read_header(path))]
    for member in members:
        if not member.exists():
            raise ShardError(member, f"is missing, but {path.name} lists it as part of its set.")
    return members


def member_names(path: Path, header: Header) -> list[str]:
    check_pages(path, header)
    # Early releases stored whole paths.
    names = [Path(address).name or "_" for address in header.shard_addresses]
    if names[header.shard_id] != path.name:
        raise ShardError(
            path,
            f"was renamed: it was written as {names[header.shard_id]!r}, and MindSpore opens it "
            "under no other name. Rename it back; `mindshard reshard` can then give it a new one.",
        )
    return names


RowFinder = Callable[[Path, Header], NDArray[np.int64]]


class Shard:
    """One checked data file: its schema, and the offset and size of each record."""

    def __init__(self, path: Path, find_rows: RowFinder) -> None:
        self.path = path
        self.location = os.path.abspath(path)  # stays right if a worker changes directory
        header = read_header(path)
        member_names(path, header)
        table = find_rows(path, header)
        self.schema, self.version, self.rows = header.schema, header.version, header.row_count
        self.blobs = _extents(header, table, index.BLOB_PAGE)
        self.raws = _extents(header, table if self.schema.scalars else table[:0], index.RAW_PAGE)


def _extents(header: Header, table: NDArray[np.int64], page_column: int) -> NDArray[np.int64]:
    page, start, end = table[:, page_column : page_column + 3].T
    return np.column_stack([header.page_start(page) + start, end - start])


class ShardSet:
    """Rows of the given data files, numbered through in that order. Needs only NumPy.

    Arrays and numbers come as NumPy arrays, `string` columns as `str`, `bytes` columns as `bytes`.
    """

    def __init__(self, paths: Sequence[Path], find_rows: RowFinder = index.read_index) -> None:
        self.shards = [Shard(path, find_rows) for path in paths]
        first = self.shards[0]
        for shard in self.shards:
            if shard.schema.columns != first.schema.columns or shard.version != first.version:
                raise ShardError(
                    shard.path, f"has other columns or another version than {first.path.name}."
                )
        self.schema = first.schema
        self._blobs, self._scalars = self.schema.blobs, self.schema.scalars
        self._starts = [0, *accumulate(shard.rows for shard in self.shards)]
        self._files = OpenFiles()

    @property
    def paths(self) -> list[Path]:
        return [shard.path for shard in self.shards]

    @property
    def columns(self) -> list[str]:
        return sorted(self.schema.columns)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> dict[str, Any]:
        batch = self.batch([row])
        return {
            name: values[0] if isinstance(values, list) else values[0, ...]
            for name, values in batch.items()
        }

    def batch(self, rows: Iterable[int], integer_type: Any = None) -> dict[str, Any]:
        """Each column stacked over `rows`; strings and bytes as lists."""
        places = [self._place(row) for row in rows]
        if not places:
            raise MindshardError("A batch needs at least one row.")
        try:
            return self._decode(places, integer_type)
        except (ValueError, OverflowError, RecursionError) as error:
            if len(places) == 1:
                shard, row = places[0]
                raise ShardError(shard.path, f"is damaged at its row {row}: {error}.") from error
            for shard, row in places:  # alone, a damaged row names itself
                self[self._starts[self.shards.index(shard)] + row]
            if isinstance(error, UnequalCells):
                raise MindshardError(
                    f"{self.paths[0]}: these rows differ in length, so they cannot be stacked. "
                    "Use a batch size of 1, or a collate function that pads."
                ) from error
            raise

    def _place(self, row: int) -> tuple[Shard, int]:
        row, total = operator.index(row), self._starts[-1]
        if not -total <= row < total:
            raise IndexError(f"row {row} is outside a set of {total} rows")
        row %= total
        number = bisect_right(self._starts, row) - 1
        return self.shards[number], row - self._starts[number]

    def _decode(self, places: list[tuple[Shard, int]], integer_type: Any) -> dict[str, Any]:
        read, batch = self._files.read, dict[str, Any]()
        if self._blobs:
            count, packed = len(self._blobs), self.shards[0].version == "3.0"
            rows = [
                records.split_cells(read(shard.location, *shard.blobs[row].tolist()), count)
                for shard, row in places
            ]
            for number, (name, column) in enumerate(self._blobs.items()):
                cells = [row[number] for row in rows]
                if column.type == "bytes":
                    batch[name] = [bytes(cell) for cell in cells]
                else:
                    batch[name] = records.decode_arrays(column, cells, packed, integer_type)
        if self._scalars:
            scalars = [
                records.decode_scalars(self._scalars, read(shard.location, *shard.raws[row]))
                for shard, row in places
            ]
            for name, column in self._scalars.items():
                values = [row[name] for row in scalars]
                dtype = integer_type if column.type.startswith("int") else None
                batch[name] = values if column.type == "string" else np.array(values, dtype)
            batch = dict(sorted(batch.items()))
        return batch
