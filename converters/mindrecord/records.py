"""One row's two records: its scalars as MessagePack ("raw"), its arrays and bytes as a "blob"."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from converters.mindrecord import integers
from converters.mindrecord.header import LENGTH_BYTES, Column, Schema, with_length

NO_SCALARS = with_length(msgspec.msgpack.encode({"id": 0}))  # MindSpore's placeholder
_NO_BLOBS = bytes(4)


def encode_row(schema: Schema, row: Mapping[str, Any]) -> tuple[bytes, bytes]:
    """The raw and the blob record, each with its length in front."""
    scalars = {
        name: row[name] if column.type == "string" else np.asarray(row[name], column.type).item()
        for name, column in schema.scalars.items()
    }
    cells = [_encode_cell(column, row[name]) for name, column in schema.blobs.items()]
    if len(cells) > 1:
        cells = [len(cell).to_bytes(LENGTH_BYTES, "big") + cell for cell in cells]
    raw = with_length(msgspec.msgpack.encode(scalars)) if scalars else NO_SCALARS
    return raw, with_length(b"".join(cells) if cells else _NO_BLOBS)


def _encode_cell(column: Column, value: Any) -> bytes:
    if column.type == "bytes":
        return bytes(value)
    array = np.asarray(value, column.type)
    return integers.encode_integers(array) if array.dtype.kind == "i" else array.tobytes()


def payload_of(record: bytes) -> memoryview:
    if int.from_bytes(record[:LENGTH_BYTES], "little") != len(record) - LENGTH_BYTES:
        raise ValueError("a record's length disagrees with the index")
    return memoryview(record)[LENGTH_BYTES:]


def split_cells(record: bytes, count: int) -> list[memoryview]:
    payload = payload_of(record)
    if count == 1:
        return [payload]
    cells, end = [], 0
    for _ in range(count):
        start = end + LENGTH_BYTES
        end = start + int.from_bytes(payload[end:start], "big")
        cells.append(payload[start:end])
    if end != len(payload):
        raise ValueError("a record's cells do not add up to its length")
    return cells


def decode_scalars(columns: Mapping[str, Column], record: bytes) -> dict[str, Any]:
    """Numbers come back in the column's type: the file stores whichever is shortest."""
    stored = msgspec.msgpack.decode(payload_of(record), type=dict[str, int | float | str])
    values = {}
    for name, column in columns.items():
        if name not in stored or isinstance(stored[name], str) != (column.type == "string"):
            raise ValueError(f"a record has no {column.type} named {name!r}")
        value = stored[name]
        values[name] = value if column.type == "string" else np.array(value, column.type)
    return values


def decode_arrays(
    column: Column, cells: list[memoryview], packed: bool, integer_type: Any = None
) -> NDArray[Any]:
    """Stack the cells of one array column. `packed` is false for version "2.0" files."""
    stored = np.dtype(column.type)
    dtype = integer_type if integer_type and stored.kind == "i" else stored
    if packed and stored.kind == "i":
        flat = np.empty((len(cells), integers.element_count(cells[0])), dtype)
        integers.decode_integers(cells, flat)
    elif len({len(cell) for cell in cells}) > 1:
        raise integers.UnequalCells
    else:
        flat = np.array([np.frombuffer(cell, stored) for cell in cells], dtype)
    return flat.reshape(len(cells), *flat[0].reshape(column.shape or -1).shape)
