"""The SQLite index beside each data file, which says where every row lies."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converters.mindrecord.header import ShardError, ShardHeader

INDEX_COLUMNS = (
    "ROW_ID",
    "PAGE_ID_RAW",
    "PAGE_OFFSET_RAW",
    "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID",
    "PAGE_ID_BLOB",
    "PAGE_OFFSET_BLOB",
    "PAGE_OFFSET_BLOB_END",
)
ROW, RAW_PAGE, RAW_START, RAW_END, GROUP, BLOB_PAGE, BLOB_START, BLOB_END = range(8)
REBUILD_HINT = "Copy it again, or run `mindshard verify --rebuild-index` on the set."
ROWS_PER_SELECT = 1 << 13
_SQL_TYPES = {"int": "INTEGER", "flo": "REAL", "str": "TEXT"}
_ROWS_PER_INSERT = 100  # 800 variables: old SQLite builds allow 999 a statement


def index_path(shard: Path) -> Path:
    return shard.with_name(shard.name + ".db")


class RowGroup(NamedTuple):
    """A row group: its range of rows, and where their records start."""

    start: int
    end: int
    number: int
    raw_page: int
    raw_offset: int
    blob_page: int


def row_groups(header: ShardHeader) -> list[RowGroup]:
    """Those that have rows, in row order."""
    raw_places = {
        group.id: (page.page_id, group.offset)
        for page in header.pages
        if page.page_type == "RAW_DATA"
        for group in page.row_group_ids
    }
    return [
        RowGroup(
            p.start_row_id, p.end_row_id, p.page_type_id, *raw_places[p.page_type_id], p.page_id
        )
        for p in header.blob_pages
        if p.start_row_id < p.end_row_id
    ]


def locate_rows(
    header: ShardHeader, raw_sizes: NDArray[np.int64], blob_sizes: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The index table that follows from the page table and each record's size."""
    table = np.empty((len(blob_sizes), len(INDEX_COLUMNS)), np.int64)
    table[:, ROW] = np.arange(len(table))
    for group in row_groups(header):
        rows = slice(group.start, group.end)
        table[rows, [RAW_PAGE, GROUP, BLOB_PAGE]] = group.raw_page, group.number, group.blob_page
        table[rows, RAW_END] = group.raw_offset + raw_sizes[rows].cumsum()
        table[rows, BLOB_END] = blob_sizes[rows].cumsum()
    table[:, RAW_START] = table[:, RAW_END] - raw_sizes
    table[:, BLOB_START] = table[:, BLOB_END] - blob_sizes
    return table


def write_index(
    path: Path,
    header: ShardHeader,
    table: NDArray[np.int64],
    copies: Iterable[Sequence[Any]] = (),
) -> None:
    """`copies` yields each row's values of the columns that the header's `index_fields` names."""
    declarations = [f"{name} INT NOT NULL" for name in INDEX_COLUMNS]
    key = ["ROW_ID"]
    for number, name in enumerate(header.indexed_columns):
        sql_type = _SQL_TYPES[header.schema.columns[name].type[:3]]
        declarations += [f"INC_{number} INT", f"{copy_column(name)} {sql_type}"]
        key.append(f"INC_{number}")

    path.touch()  # SQLite would create it with mode 0644, whatever the umask allows
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                f"CREATE TABLE INDEXES({', '.join(declarations)}, PRIMARY KEY({', '.join(key)}))"
            )
            database.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
            database.execute("INSERT INTO SHARD_NAME VALUES (?)", [header.own_name])
            one_row = f"({','.join('?' * table.shape[1])}{',0,?' * len(header.indexed_columns)})"
            if header.indexed_columns:
                whole = ([*row.tolist(), *copy] for row, copy in zip(table, copies, strict=True))
                database.executemany(f"INSERT INTO INDEXES VALUES {one_row}", whole)
                return
            for start in range(0, len(table), _ROWS_PER_INSERT):
                rows = table[start : start + _ROWS_PER_INSERT]
                statement = f"INSERT INTO INDEXES VALUES {','.join([one_row] * len(rows))}"
                database.execute(statement, rows.ravel().tolist())
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(path)) from error


def copy_column(name: str) -> str:
    """The quoted SQL name of an indexed column's copy."""
    return "`" + name.replace("`", "``") + "_0`"


class MisplacedRows(ShardError):
    """An index has the right number of rows, but not where the shard has them."""


@contextmanager
def opened_index(shard: Path) -> Iterator[sqlite3.Connection]:
    """Whatever goes wrong while it is read names the file."""
    path = index_path(shard)
    if not os.path.isfile(path):
        raise ShardError(path, f"is missing: every shard needs its index. {REBUILD_HINT}")
    try:
        _check_length(path)
        uri = f"{path.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            yield database
    except ShardError:
        raise
    except OSError as error:
        raise ShardError(path, f"cannot be read: {error.strerror}.") from error
    except (sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError) as error:
        raise ShardError(path, f"is cut short or damaged ({error}). {REBUILD_HINT}") from error


def _check_length(path: Path) -> None:
    """SQLite reads zeros for the lost end of a page, and does not say why it cannot open a file."""
    with path.open("rb") as file:
        start, size = file.read(32), os.fstat(file.fileno()).st_size
    page_size, pages = int.from_bytes(start[16:18], "big"), int.from_bytes(start[28:32], "big")
    if start.startswith(b"SQLite") and size < page_size * pages:
        raise sqlite3.DatabaseError(f"it has {size:,} of {page_size * pages:,} bytes")


def stored_table(shard: Path, header: ShardHeader) -> NDArray[np.int64]:
    """The whole index in row order, whether or not it agrees with the header."""
    with opened_index(shard) as database:
        check_name(shard, database)
        blocks = list(stored_blocks(shard, database, header.row_count))
    table = np.concatenate([np.empty((0, len(INDEX_COLUMNS)), np.int64), *blocks])
    return table[table[:, ROW].argsort(kind="stable")]


def stored_blocks(
    shard: Path, database: sqlite3.Connection, rows: int
) -> Iterator[NDArray[np.int64]]:
    """The index table in stored order. Raises at the end unless it has that many rows."""
    joined = as_texts(range(len(INDEX_COLUMNS)))
    query = f"SELECT max(n), {joined} FROM (SELECT rowid AS n, * FROM INDEXES WHERE n > ? LIMIT ?)"
    found, last = 0, -1
    while found <= rows:
        wanted = min(ROWS_PER_SELECT, rows + 1 - found)
        last, *texts = database.execute(query, [last, wanted]).fetchone()
        if last is None:
            break
        block = np.column_stack([np.fromstring(text, np.int64, sep=",") for text in texts])
        found += len(block)
        yield block
    if found != rows:
        listed = f"{found:,}" if found < rows else "more"
        cause = f"lists {listed} rows, but its shard has {rows:,}. {REBUILD_HINT}"
        raise ShardError(index_path(shard), cause)


def as_texts(columns: Iterable[int]) -> str:
    """SQL for each column as one text, several times faster than a Python object a value."""
    return ", ".join(f"group_concat(CAST({INDEX_COLUMNS[column]} AS INT))" for column in columns)


def check_name(shard: Path, database: sqlite3.Connection) -> None:
    if (names := _stored_names(database)) != [shard.name]:
        cause = f"is the index of {names}, not of {shard.name!r}. {REBUILD_HINT}"
        raise ShardError(index_path(shard), cause)


def _stored_names(database: sqlite3.Connection) -> list[str]:
    # A view in place of a table could run without end.
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE rootpage")}
    if not {"INDEXES", "SHARD_NAME"} <= tables:
        raise sqlite3.DatabaseError("its tables are missing")
    return [name for (name,) in database.execute("SELECT NAME FROM SHARD_NAME LIMIT 2")]
