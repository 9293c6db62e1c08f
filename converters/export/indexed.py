"""Megatron's indexed dataset: `.bin` holds int32 sequences end to end, and `.idx` finds them.

The index is little-endian, with no alignment:

    MMIDIDX 0 0   version   type   N   N + 1   lengths    byte offsets   document boundaries
    9 bytes       uint64    uint8  two uint64  int32[N]   int64[N]       int64[N + 1]
"""

import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from converters.core.arrays import IntVector, starts_of

HEADER = struct.Struct("<9sQBQQ")
MAGIC, VERSION, _INT32 = b"MMIDIDX\0\0", 1, 4


class IndexedWriter:
    """Each sequence is a document of its own. Only the lengths stay in memory."""

    def __init__(self, data: BinaryIO) -> None:
        self._data, self._lengths, self._open_length = data, array("i"), 0

    def __len__(self) -> int:
        return len(self._lengths)

    @property
    def lengths(self) -> IntVector:
        return np.array(self._lengths, np.int64)

    def add(self, values: IntVector, ends_sequence: bool = True) -> None:
        self._data.write(values.astype("<i4").tobytes())
        self._open_length += len(values)
        if ends_sequence:
            self._lengths.append(self._open_length)
            self._open_length = 0

    def write_index(self, index: BinaryIO) -> None:
        assert not self._open_length
        lengths, count = self.lengths, len(self)
        index.write(HEADER.pack(MAGIC, VERSION, _INT32, count, count + 1))
        index.write(lengths.astype("<i4").tobytes())
        index.write((starts_of(lengths) * 4).astype("<i8").tobytes())
        index.write(np.arange(count + 1, dtype="<i8").tobytes())


@contextmanager
def indexed_writer(stem: Path) -> Iterator[IndexedWriter]:
    with open(f"{stem}.bin", "wb") as data:
        yield (writer := IndexedWriter(data))
    with open(f"{stem}.idx", "wb") as index:
        writer.write_index(index)
