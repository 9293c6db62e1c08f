"""Random access to the rows of a set of shards."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.files.open_files import OpenFiles
from converters.core.memory import keep_freed_memory
from converters.mindrecord import index, records
from converters.mindrecord.header import (
    ShardError,
    ShardHeader,
    base_name,
    check_pages,
    read_header,
)
from converters.mindrecord.integers import UnequalCells
from converters.mindrecord.locations import RecordLocations
from converters.mindrecord.mapped import LONGEST_RECORD, MappedFiles, map_files
from converters.mindrecord.sizes import read_sizes, sizes_in


def members_of(path: Path) -> list[Path]:
    """Every data file of the set that `path` belongs to, in row order."""
    members = listed_members(path, checked_header(path))
    for member in members:
        if not os.path.exists(member):
            raise ShardError(member, f"is missing, but {path.name} lists it as part of its set.")
    return members


def listed_members(path: Path, header: ShardHeader) -> list[Path]:
    return [path.parent / base_name(address) for address in header.shard_addresses]


def checked_header(path: Path, any_name: bool = False) -> ShardHeader:
    header = read_header(path)
    check_pages(path, header)
    if header.own_name != path.name and not any_name:
        raise ShardError(
            path,
            f"was renamed: it was written as {header.own_name!r}, and MindSpore opens it under no "
            "other name. Rename it back, or rewrite it under a new one with `mindshard reshard`.",
        )
    return header


RowNumbers = Sequence[int] | IntVector
RowFinder = Callable[[Path, ShardHeader], NDArray[np.int64]]
_BYTES_AT_ONCE = 3 << 19
_UNDECODABLE = (ValueError, OverflowError, RecursionError)
_ROWS_AT_ONCE = 512
_ROWS_WIDENED = 32  # smaller batches are widened together


class RaggedRows(MindshardError):
    """Rows of different lengths were asked for as one batch."""


class ShardSet:
    """Rows of the given data files, numbered through in that order. Needs only NumPy.

    Arrays and numbers come as NumPy arrays, `string` columns as `str`, `bytes` columns as `bytes`.
    `find_rows` gives a shard's index table, in place of the stored one.
    """

    def __init__(
        self, paths: Sequence[Path], find_rows: RowFinder | None = None, any_name: bool = False
    ) -> None:
        self.paths = list(paths)
        self.locations = [os.path.abspath(path) for path in paths]  # in case of a later chdir
        first = read_header(paths[0])
        self.schema, self.version = first.schema, first.version
        self._blob_columns, self._scalar_columns = self.schema.blobs, self.schema.scalars
        raw_sizes, raw_groups, blob_sizes, blob_groups, rows = [], [], [], [], 0
        for number, path in enumerate(paths):
            header = checked_header(path, any_name)
            if (header.schema.columns, header.version) != (self.schema.columns, self.version):
                raise ShardError(path, f"has other columns or another version than {paths[0]}.")
            raw, blob = sizes_in(find_rows(path, header)) if find_rows else read_sizes(path, header)
            groups, start_of = index.row_groups(header), header.page_start
            blob_sizes.append(blob)
            blob_groups += [(rows + g.start, number, start_of(g.blob_page)) for g in groups]
            if self._scalar_columns:
                raw_sizes.append(raw)
                raw_groups += [
                    (rows + g.start, number, start_of(g.raw_page) + g.raw_offset) for g in groups
                ]
            rows += len(blob)
        self._blobs, self._raws = (
            RecordLocations(blob_sizes, blob_groups),
            RecordLocations(raw_sizes, raw_groups),
        )
        self._files = OpenFiles()
        keep_freed_memory()

    @property
    def columns(self) -> list[str]:
        return sorted(self.schema.columns)

    def __len__(self) -> int:
        return len(self._blobs)

    def __getitem__(self, row: int) -> dict[str, Any]:
        return unstacked(self.batch([operator.index(row)]))[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (unstacked(batch)[0] for _, batch in self.batches(np.arange(len(self)), 1))

    def batches(
        self, rows: IntVector, size: int, integer_type: Any = None
    ) -> Iterator[tuple[IntVector, dict[str, Any]]]:
        """Consecutive batches of `rows`, each with its row numbers.

        Several are decoded at once: for short rows, NumPy's cost per call outweighs the copying.
        """
        usual_bytes = self._blobs.of(rows[:100])[2].mean() if len(rows) else 1
        together = size * max(1, min(_ROWS_AT_ONCE, int(_BYTES_AT_ONCE // usual_bytes)) // size)
        # A map pays only for short records, out of order, and if most of its pages get used.
        is_shuffled = bool((np.diff(rows[:100]) < 0).sum() > 10)
        pays = is_shuffled and usual_bytes <= LONGEST_RECORD and 8 * len(rows) >= len(self)
        maps = map_files(self.locations) if pays else None
        try:
            for group in _slices(len(rows), together):
                yield from self._batches_of(rows[group], size, integer_type, maps)
        finally:
            if maps:
                maps.close()

    def _batches_of(
        self, group: IntVector, size: int, integer_type: Any, maps: MappedFiles | None
    ) -> Iterator[tuple[IntVector, dict[str, Any]]]:
        try:
            parsed = self._decode(group, integer_type, maps)
        except _UNDECODABLE:  # ragged or damaged: each batch is then read, and judged, alone
            parsed = {}
        for part in _slices(len(group), size * max(1, _ROWS_WIDENED // size)):
            numbers, decoded = group[part], _sliced(parsed, part)
            if len(numbers) <= size:
                yield numbers, decoded or self.batch(numbers, integer_type)
                continue
            for few in _slices(len(numbers), size):
                batch = _sliced(decoded, few)
                yield numbers[few], batch or self.batch(numbers[few], integer_type)

    def batch(self, rows: RowNumbers, integer_type: Any = None) -> dict[str, Any]:
        """Each column stacked over `rows`; strings and bytes as lists."""
        if not len(rows):
            raise MindshardError("A batch needs at least one row.")
        try:
            columns = self._decode(np.asarray(rows), integer_type, None)
        except _UNDECODABLE as error:
            if len(rows) == 1:
                shards, _, _ = self._blobs.of([rows[0]])
                path = self.paths[shards[0]]
                raise ShardError(path, f"is damaged at row {rows[0]}: {error}.") from error
            for row in rows:  # alone, a damaged row names itself
                self.batch([int(row)])
            if isinstance(error, UnequalCells):
                raise RaggedRows(
                    f"{self.paths[0]}: these rows differ in length, so they cannot be stacked. "
                    "Use a batch size of 1, or a collate function that pads."
                ) from error
            raise
        return _sliced(columns, slice(None))

    def stored_records(self, rows: Any, raw: bool = False) -> list[bytes]:
        """The rows' blob records, or their raw ones, as they lie in the file."""
        extents = (self._raws if raw else self._blobs).of(rows)
        return self._files.read_many(self.locations, *extents)

    def stored_sizes(self, raw: bool = False) -> NDArray[np.int64]:
        """The size of each row's blob record, or of its raw one if there are scalar columns."""
        return (self._raws if raw else self._blobs).sizes

    def _joined_blobs(self, rows: IntVector, maps: MappedFiles | None) -> tuple[bytes, IntVector]:
        if maps:
            shards, offsets, sizes = self._blobs.of(rows)
            if data := maps.joined(shards, offsets, sizes, records.margin_for(sizes)):
                return data, sizes
        return records.joined(self.stored_records(rows))

    def _decode(
        self, rows: NDArray[np.int64], integer_type: Any, maps: MappedFiles | None
    ) -> dict[str, Any]:
        """The checked columns, from which `_sliced` takes batches."""
        batch = {}
        if self._blob_columns:
            blobs, has_widths = self._joined_blobs(rows, maps), self.version == "3.0"
            batch = records.parse_blobs(self._blob_columns, *blobs, has_widths, integer_type)
        if not self._scalar_columns:
            return batch
        raws = self.stored_records(rows, raw=True)
        scalars = [records.decode_scalars(self._scalar_columns, raw) for raw in raws]
        for name, column in self._scalar_columns.items():
            values = [row[name] for row in scalars]
            dtype = integer_type if column.type.startswith("int") else None
            batch[name] = values if column.type == "string" else np.array(values, dtype)
        return dict(sorted(batch.items()))


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def _sliced(columns: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {name: values[rows] for name, values in columns.items()}


def unstacked(batch: dict[str, Any]) -> list[dict[str, Any]]:
    count = len(next(iter(batch.values()), ()))
    return [
        {
            k: values[row] if isinstance(values, list) else values[row, ...]
            for k, values in batch.items()
        }
        for row in range(count)
    ]
