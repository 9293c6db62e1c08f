"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.core.extras import is_older, needs_extra
from converters.sources.containers.arrow import (
    MOST_ROWS,
    records_of,
    refuse_hidden_json,
    refuse_old_pyarrow,
    refuse_twin_columns,
    rows_per_batch,
)
from converters.sources.containers.chunks import Parsed
from converters.sources.containers.extents import MOST_BYTES, Extent, ExtentRecords
from converters.sources.containers.reading import Reading
from converters.sources.containers.text import BLOCK_BYTES
from converters.sources.fields import Unread

_ROWS_AT_ONCE = 64  # the file stores a repeated value once, so its sizes can be far too low
# Whoever reads a part of a row group must decode all of the group before that part.
_SHARE_BYTES, _LARGEST_SHARED = 3 * BLOCK_BYTES, 32 * BLOCK_BYTES


def parquet_chunks(path: Path, name: str, reading: Reading) -> Iterator[tuple[Parsed, float]]:
    """Each chunk with the share of the file read so far."""
    with _opened(path, name) as file:
        yield from _chunks(file, name, reading)


@dataclass(frozen=True)
class RowGroups(Extent):
    path: Path
    groups: list[int]
    rows: range  # within those
    wanted: list[str]
    blank: dict[str, Any]

    def read(self) -> ExtentRecords | None:
        records, first, size = list[Any](), 0, 0
        with suppress(MindshardError), _opened(self.path, "") as file:
            for batch in file.iter_batches(
                _ROWS_AT_ONCE, self.groups, self.wanted, use_threads=False
            ):
                own = batch[max(0, self.rows.start - first) : self.rows.stop - first]
                first, size = first + batch.num_rows, size + own.nbytes
                if size > MOST_BYTES:
                    return None
                if own.num_rows:
                    records += [self.blank | record for record in records_of(own, "")]
                if first >= self.rows.stop:
                    return ExtentRecords(records)
        return None


def parquet_extents(
    path: Path, name: str, reading: Reading
) -> Iterator[tuple[Extent, float]] | None:
    """Small row groups are taken together. A larger one is shared by a few workers."""
    with _opened(path, name) as file:
        groups, wanted, blank = _contents(file, name, reading)
        is_consistent = sum(group.num_rows for group in groups) == file.metadata.num_rows
    if not (is_consistent and wanted) or any(g.total_byte_size > _LARGEST_SHARED for g in groups):
        return None
    extents: list[tuple[Extent, float]] = []
    numbers, rows, size = list[int](), 0, 0
    for number, group in enumerate(groups):
        numbers.append(number)
        rows, size = rows + group.num_rows, size + group.total_byte_size
        if rows and (size >= BLOCK_BYTES or rows >= MOST_ROWS or number + 1 == len(groups)):
            step = -(-rows // (1 + size // _SHARE_BYTES))
            for start in range(0, rows, step):
                own = range(start, min(rows, start + step))
                extents.append(
                    (RowGroups(path, numbers, own, wanted, blank), (number + 1) / len(groups))
                )
            numbers, rows, size = [], 0, 0
    return iter(extents)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    with needs_extra("hf", "Reading Parquet"):
        import pyarrow
        import pyarrow.parquet
    try:
        with pyarrow.parquet.ParquetFile(
            path, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (pyarrow.ArrowException, OSError, UnicodeError, EOFError) as error:
        refuse_old_pyarrow(name, error)
        raise MindshardError(
            f"{name}: is a damaged Parquet file ({error}). Copy it again."
        ) from error


def _contents(
    file: Any, name: str, reading: Reading
) -> tuple[list[Any], list[str], dict[str, Any]]:
    """The row groups, the columns to decode, and a record in which none is decoded."""
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    columns, empty = file.schema_arrow.names, _empty_columns(file, groups)
    refuse_twin_columns(name, columns)
    blank = {column: None if column in empty else Unread.VALUE for column in columns}
    wanted = reading.needed(columns)
    refuse_hidden_json(name, file, wanted)
    return groups, wanted, blank


def _chunks(file: Any, name: str, reading: Reading) -> Iterator[tuple[Parsed, float]]:
    rows = file.metadata.num_rows
    groups, wanted, blank = _contents(file, name, reading)
    usual = sum(group.total_byte_size for group in groups) // max(1, rows)
    records: list[Any] = []
    done = size = 0
    step = min(_ROWS_AT_ONCE, rows_per_batch(usual))
    for batch in file.iter_batches(step, columns=wanted, use_threads=False):
        records += [blank | record for record in records_of(batch, name)]
        done, size = done + batch.num_rows, size + batch.nbytes
        if size >= BLOCK_BYTES or len(records) >= MOST_ROWS or done == rows:
            yield Parsed(records), done / max(1, rows)
            records, size = [], 0
    if done != rows:
        raise EOFError(f"it has {done:,} rows, and says that it has {rows:,}")


def _empty_columns(file: Any, groups: list[Any]) -> set[str]:
    """Those that are null in every row, as far as the file says so. Null is absent, not unread."""
    empty = {field.name for field in file.schema_arrow if field.type == "null"}
    if is_older("pyarrow", "19.0.1"):  # 19.0.0 aborts the process on a later writer's statistics
        return empty
    for number in range(file.metadata.num_columns):
        counts = ((group.column(number).statistics, group.num_rows) for group in groups)
        if all(known and known.null_count == rows for known, rows in counts):
            empty.add(file.schema.column(number).path)
    return empty
