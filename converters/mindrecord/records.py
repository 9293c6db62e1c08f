"""One row's two records: its scalars as MessagePack ("raw"), its arrays and bytes as a "blob"."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from converters.mindrecord import integers
from converters.mindrecord.header import LENGTH_BYTES, ColumnType, with_length
from converters.mindrecord.integers import Offsets

NO_SCALARS = with_length(msgspec.msgpack.encode({"id": 0}))  # MindSpore's placeholder
_NO_BLOBS = bytes(4)
_WRONG_LENGTH = "a record's length disagrees with the index"


def encode_blob(columns: Mapping[str, ColumnType], row: Mapping[str, Any]) -> bytes:
    cells = [_encode_cell(column, row[name]) for name, column in columns.items()]
    if len(cells) > 1:
        cells = [len(cell).to_bytes(LENGTH_BYTES, "big") + cell for cell in cells]
    return with_length(b"".join(cells) if cells else _NO_BLOBS)


def _encode_cell(column: ColumnType, value: Any) -> bytes:
    if column.type == "bytes":
        return bytes(value)
    array = np.asarray(value, column.type)
    return integers.encode_integers(array) if array.dtype.kind == "i" else array.tobytes()


def decode_scalars(columns: Mapping[str, ColumnType], record: bytes) -> dict[str, Any]:
    """Numbers come back in the column's type: the file stores whichever is shortest."""
    if record != with_length(payload := record[LENGTH_BYTES:]):
        raise ValueError(_WRONG_LENGTH)
    stored = msgspec.msgpack.decode(payload, type=dict[str, int | float | str])
    values = {}
    for name, column in columns.items():
        if name not in stored or isinstance(stored[name], str) != (column.type == "string"):
            raise ValueError(f"a record has no {column.type} named {name!r}")
        value = stored[name]
        values[name] = value if column.type == "string" else np.array(value, column.type)
    return values


def margin_for(sizes: Offsets) -> bytes:
    """Room on either side of the records, since cells are copied at a common width."""
    return bytes(int(sizes.max()) + LENGTH_BYTES)


def joined(records: list[bytes]) -> tuple[bytes, Offsets]:
    """The records between two margins, and their sizes."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    margin = margin_for(sizes)
    return b"".join([margin, *records, margin]), sizes


def parse_blobs(
    columns: Mapping[str, ColumnType],
    data: bytes,
    sizes: Offsets,
    has_widths: bool,
    integer_type: Any = None,
) -> dict[str, Any]:
    """Makes every check on `joined` records. A slice of a column gives those rows.

    Arrays come stacked, and bytes as a list. Version "2.0" stores no widths.
    """
    record_ends = sizes.cumsum()
    record_ends += (len(data) - record_ends[-1]) // 2
    ends = record_ends - sizes + LENGTH_BYTES
    if (integers.windows(data, "<i8", 1)[ends - LENGTH_BYTES, 0] != record_ends - ends).any():
        raise ValueError(_WRONG_LENGTH)
    batch: dict[str, Any] = {}
    for name, column in columns.items():
        if len(columns) == 1:
            starts, ends = ends, record_ends
        else:
            starts = ends + LENGTH_BYTES
            ends = starts + integers.windows(data, ">i8", 1)[ends, 0]
            if ((ends < starts) | (ends > record_ends)).any():
                raise ValueError("a cell reaches past its record")
        batch[name] = _decode_cells(column, data, starts, ends, has_widths, integer_type)
    if (ends != record_ends).any():
        raise ValueError("a record's cells do not add up to its length")
    return batch


def _decode_cells(
    column: ColumnType,
    data: bytes,
    starts: Offsets,
    ends: Offsets,
    has_widths: bool,
    integer_type: Any,
) -> Any:
    if column.type == "bytes":
        return [data[start:end] for start, end in zip(starts, ends, strict=True)]
    stored = np.dtype(column.type)
    dtype = integer_type if integer_type and stored.kind == "i" else stored
    if has_widths and stored.kind == "i":
        narrow = integers.decode_integers(data, starts, ends, dtype)
        if column.shape == (-1,):
            return narrow
        flat = narrow[:]
    else:
        count, spare = divmod(int(ends[0] - starts[0]), stored.itemsize)
        if spare:
            raise ValueError("a cell ends inside a number")
        if (ends - starts != count * stored.itemsize).any():
            raise integers.UnequalCells
        flat = integers.windows(data, stored, count)[starts].astype(dtype, copy=False)
    if column.shape == (-1,):
        return flat
    return flat.reshape(len(flat), *flat[0].reshape(column.shape or -1).shape)
