"""Integer array cells of version "3.0".

A cell is a big-endian u32 count, a bitmap with two bits per element (its width: 1, 2, 4 or 8
bytes), and the elements. MindSpore gives each element its narrowest width, which takes a gather
to decode. We write two runs instead, one width for the real values and one for the padding,
which decode as two copies and are still ordinary cells to MindSpore.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

COUNT_BYTES = 4
_DTYPES = [np.dtype(f"<i{1 << code}") for code in range(4)]
_CODES_OF_BYTE = (np.arange(256)[:, None] >> np.array([6, 4, 2, 0])) & 3
_WIDTHS_OF_BYTE = (1 << _CODES_OF_BYTE).astype(np.uint8)
_CACHED_BITMAP_BYTES = 16 << 20


def narrowest(low: int, high: int) -> np.dtype[Any]:
    """The smallest signed type that holds both bounds."""
    return next(t for t in _DTYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max)


def bitmap_size(count: int) -> int:
    return (count + 3) // 4


def two_run_bitmap(count: int, head: int, head_width: int, tail_width: int) -> bytes:
    """The bitmap of `head` elements of one width, followed by the rest at another."""
    head_code, tail_code = head_width.bit_length() - 1, tail_width.bit_length() - 1
    bitmap = bytearray([head_code * 0x55]) * (head // 4)
    bitmap += bytes([tail_code * 0x55]) * (bitmap_size(count) - head // 4)
    if head % 4:
        tail_bits = 0xFF >> 2 * (head % 4)
        bitmap[head // 4] = (head_code * 0x55 & ~tail_bits) | (tail_code * 0x55 & tail_bits)
    if count % 4:
        bitmap[-1] &= ~(0xFF >> 2 * (count % 4))
    return bytes(bitmap)


def encode_integers(values: NDArray[Any]) -> bytes:
    """A whole array as one run."""
    dtype = narrowest(int(values.min(initial=0)), int(values.max(initial=0)))
    bitmap = two_run_bitmap(values.size, values.size, dtype.itemsize, 1)
    return values.size.to_bytes(COUNT_BYTES, "big") + bitmap + values.astype(dtype).tobytes()


def element_count(cell: memoryview) -> int:
    count = int.from_bytes(cell[:COUNT_BYTES], "big")
    if COUNT_BYTES + bitmap_size(count) + count > len(cell):
        raise ValueError(f"an integer cell of {len(cell)} bytes claims {count} elements")
    return count


def decode_integers(cells: list[memoryview], out: NDArray[Any]) -> None:
    """Fill each row of `out` from its cell. All cells must hold `out.shape[1]` elements."""
    count = out.shape[1]
    body = COUNT_BYTES + bitmap_size(count)
    runs_of = _run_finder(count)
    frombuffer = np.frombuffer
    for cell, row in zip(cells, out, strict=True):
        head, head_type, tail_type, tail_size = runs_of(cell[:body].tobytes())
        tail_start = len(cell) - tail_size
        if head_type is None:
            row[:head] = _gather(cell, head, body, tail_start)
        elif tail_start != body + head * head_type.itemsize:
            raise ValueError("an integer cell's size disagrees with its bitmap")
        else:
            row[:head] = frombuffer(cell, head_type, head, body)
        if tail_size:
            row[head:] = frombuffer(cell, tail_type, -1, tail_start)


# Head length, head type (None when its widths are mixed), tail type, tail bytes.
_Runs = tuple[int, np.dtype[Any] | None, np.dtype[Any], int]


@lru_cache(16)
def _run_finder(count: int) -> Callable[[bytes], _Runs]:
    """Padded rows have few distinct bitmaps, one per real length, so each is analysed once."""

    @lru_cache(_CACHED_BITMAP_BYTES // (bitmap_size(count) + 256))
    def runs_of(prefix: bytes) -> _Runs:
        bitmap = prefix[COUNT_BYTES:]
        if prefix[:COUNT_BYTES] != count.to_bytes(COUNT_BYTES, "big"):
            raise UnequalCells
        if len(bitmap) != bitmap_size(count):
            raise ValueError("an integer cell ends inside its bitmap")
        if count == 0:
            return 0, _DTYPES[0], _DTYPES[0], 0

        def code(position: int) -> int:
            return bitmap[position // 4] >> (6 - 2 * (position % 4)) & 3

        tail_code = code(count - 1)
        head = count
        while head % 4 and code(head - 1) == tail_code:
            head -= 1
        if head % 4 == 0:
            head = 4 * len(bitmap[: head // 4].rstrip(bytes([tail_code * 0x55])))
        while head and code(head - 1) == tail_code:
            head -= 1
        head_type, tail_type = _DTYPES[code(0)], _DTYPES[tail_code]
        uniform = bitmap == two_run_bitmap(count, head, head_type.itemsize, tail_type.itemsize)
        return head, head_type if uniform else None, tail_type, (count - head) * tail_type.itemsize

    return runs_of


class UnequalCells(ValueError):
    """Cells of different lengths cannot form one array."""


def _gather(cell: memoryview, count: int, start: int, end: int) -> NDArray[np.int64]:
    """Read eight bytes ending at each element, then shift its neighbours out and its sign in."""
    bitmap = np.frombuffer(cell, np.uint8, bitmap_size(count), COUNT_BYTES)
    widths = _WIDTHS_OF_BYTE.take(bitmap, axis=0).reshape(-1)[:count]
    ends = widths.cumsum(dtype=np.int64)
    if ends[-1] != end - start:
        raise ValueError("an integer cell's size disagrees with its bitmap")
    padded = bytes(8) + cell[start:end]
    windows = np.ndarray((end - start + 1,), "<i8", padded, strides=(1,))
    values: NDArray[np.int64] = windows[ends] >> (64 - 8 * widths)
    return values
