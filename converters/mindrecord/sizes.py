"""Each record's size, read from a shard's index a block at a time and held against its header."""

import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.mindrecord import index
from converters.mindrecord.header import LENGTH_BYTES, ShardHeader

RecordSizes = tuple[NDArray[Any], NDArray[Any]]  # of the raw records, and of the blob records

OFFSETS = [index.RAW_START, index.RAW_END, index.BLOB_START, index.BLOB_END]
_GROUP_COLUMNS = [index.RAW_PAGE, index.GROUP, index.BLOB_PAGE]
_OF_ONE_GROUP = f"""
    SELECT {index.as_texts(OFFSETS)} FROM INDEXES NOT INDEXED
    WHERE rowid BETWEEN ? AND ? AND ROW_ID = rowid - 1
        AND PAGE_ID_RAW = ? AND ROW_GROUP_ID = ? AND PAGE_ID_BLOB = ?
"""


def sizes_in(table: NDArray[np.int64]) -> RecordSizes:
    raw_starts, raw_ends, blob_starts, blob_ends = (table[:, column] for column in OFFSETS)
    return raw_ends - raw_starts, blob_ends - blob_starts


def read_sizes(shard: Path, header: ShardHeader) -> RecordSizes:
    """Refuses an index that disagrees with the header, on which MindSpore would crash."""
    groups = index.row_groups(header)
    # A row for each of `OFFSETS`, and a column for each of the shard's rows.
    offsets = np.zeros((4, header.row_count), np.uint32 if header.page_size < 2**32 else np.int64)
    with index.opened_index(shard) as database:
        index.check_name(shard, database)
        is_read = _read_in_order(database, groups, offsets)
        is_read = is_read or _read_in_any_order(shard, database, groups, offsets)
    if not (is_read and fills_pages(header, groups, offsets)):
        cause = f"disagrees with its shard about where rows lie. {index.REBUILD_HINT}"
        raise index.MisplacedRows(index.index_path(shard), cause)
    return offsets[1] - offsets[0], offsets[3] - offsets[2]


def _read_in_order(
    database: sqlite3.Connection, groups: list[index.RowGroup], offsets: NDArray[Any]
) -> bool:
    """For the usual index, whose rows were inserted in order. False for any other.

    SQLite compares half of the columns itself, which is faster than handing them over.
    """
    limits = "SELECT (SELECT min(rowid) FROM INDEXES), (SELECT max(rowid) FROM INDEXES)"
    if database.execute(limits).fetchone() != (1, offsets.shape[1]):
        return False
    for group in groups:
        for start in range(group.start, group.end, index.ROWS_PER_SELECT):
            end = min(start + index.ROWS_PER_SELECT, group.end)
            wanted = [start + 1, end, group.raw_page, group.number, group.blob_page]
            for line, text in enumerate(database.execute(_OF_ONE_GROUP, wanted).fetchone()):
                values = np.fromstring(text or "", np.int64, sep=",")
                if len(values) != end - start or not _can_hold(offsets, values):
                    return False
                offsets[line, start:end] = values
    return True


def _read_in_any_order(
    shard: Path, database: sqlite3.Connection, groups: list[index.RowGroup], offsets: NDArray[Any]
) -> bool:
    """False if a row is not in its group. A row that is not listed is left with no size."""
    rows, is_sound = offsets.shape[1], True
    ends = np.array([group.end for group in groups])
    expected = np.array([(group.raw_page, group.number, group.blob_page) for group in groups])
    offsets.fill(0)
    for block in index.stored_blocks(shard, database, rows):
        numbers, values = block[:, index.ROW], block[:, OFFSETS]
        is_sound = (  # read on in any case: a wrong count of rows is the plainer fault
            is_sound
            and 0 <= numbers.min() <= numbers.max() < rows
            and _can_hold(offsets, values)
            and (block[:, _GROUP_COLUMNS] == expected[ends.searchsorted(numbers, "right")]).all()
        )
        if is_sound:
            offsets[:, numbers] = values.T
    return is_sound


def _can_hold(offsets: NDArray[Any], values: NDArray[np.int64]) -> bool:
    return bool(0 <= values.min() <= values.max() <= np.iinfo(offsets.dtype).max)


def fills_pages(header: ShardHeader, groups: list[index.RowGroup], offsets: NDArray[Any]) -> bool:
    """Whether each group's records lie back to back, and each page ends with its last record."""
    used = [0] * len(header.pages)
    for group in groups:
        raw, blob = offsets[:, group.start : group.end].reshape(2, 2, -1)
        places = (raw, group.raw_page, group.raw_offset), (blob, group.blob_page, 0)
        for (starts, ends), page, offset in places:
            if int(starts[0]) != offset or (starts[1:] != ends[:-1]).any():
                return False
            if (ends < starts).any() or (ends - starts).min() < LENGTH_BYTES:
                return False
            used[page] = max(used[page], int(ends[-1]))
    return used == [page.page_size for page in header.pages]
