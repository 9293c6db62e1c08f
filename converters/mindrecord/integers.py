"""Integer array cells of version "3.0".

A cell is a big-endian u32 count, a bitmap with two bits per element (its width: 1, 2, 4 or 8
bytes), and the elements. MindSpore gives each element its narrowest width, which takes a gather
to decode. We write two runs instead, one width for the real values and one for the padding,
which decode as two copies and are still ordinary cells to MindSpore.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

COUNT_BYTES = 4
_DTYPES = [np.dtype(f"<i{1 << code}") for code in range(4)]
_BYTE = np.dtype(np.uint8)
_CODES_OF_BYTE = (np.arange(256)[:, None] >> np.array([6, 4, 2, 0])) & 3
_WIDTHS_OF_BYTE = (1 << _CODES_OF_BYTE).astype(np.uint8)

Offsets = NDArray[np.int64]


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


class UnequalCells(ValueError):
    """Cells of different lengths cannot form one array."""


def windows(data: bytes, dtype: Any, count: int) -> NDArray[Any]:
    """Row i is the `count` values that start at byte i. Indexing it copies many cells at once."""
    width = np.dtype(dtype).itemsize
    return np.ndarray((len(data) - count * width + 1, count), dtype, data, strides=(1, width))


def copied(data: bytes, starts: Offsets, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """As `windows(...)[starts]`, but faster: NumPy moves each row as one element."""
    size = count * dtype.itemsize
    if not size:
        return np.empty((len(starts), 0), dtype)
    rows = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))[starts]
    return rows.view(dtype).reshape(-1, count)


@dataclass
class NarrowCells:
    """Checked rows, still at their stored widths. A slice of them is a new array of `dtype`.

    Widening them only as they are needed keeps the result in the processor's cache.
    """

    head: NDArray[Any]
    tail: NDArray[Any]
    dtype: Any

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        parts = self.head[rows], self.tail[rows]
        return np.concatenate(parts, axis=1, dtype=self.dtype, casting="unsafe")


def decode_integers(data: bytes, starts: Offsets, ends: Offsets, dtype: Any) -> NarrowCells:
    """The cells between `starts` and `ends` as the rows of one array.

    Whole batches are copied at a common width, which reaches past the shorter cells. So `data`
    needs a margin as long as the longest cell, at both ends.
    """
    count = int.from_bytes(data[starts[0] : starts[0] + COUNT_BYTES], "big")
    prefix = COUNT_BYTES + bitmap_size(count)
    sizes = ends - starts - prefix
    shortest = sizes.argmin()
    if sizes[0] < count:
        raise ValueError(f"an integer cell is too short for its {count} elements")
    prefixes = copied(data, starts, _BYTE, prefix)
    if prefixes[:, :COUNT_BYTES].tobytes() != count.to_bytes(COUNT_BYTES, "big") * len(starts):
        raise UnequalCells
    if not count:
        return NarrowCells(prefixes[:, :0], prefixes[:, :0], dtype)
    if sizes[shortest] < count:
        raise ValueError(f"an integer cell is too short for its {count} elements")

    bitmaps = prefixes[:, COUNT_BYTES:]
    head_type = _DTYPES[int(bitmaps[0, 0]) >> 6]
    tail_type = _DTYPES[int(bitmaps[shortest, -1]) >> 2 * (-count % 4) & 3]
    heads = _head_lengths(bitmaps, sizes, count, head_type.itemsize, tail_type.itemsize)
    if heads is None:
        head = _gather(data, starts + prefix, sizes, bitmaps, tail_type.itemsize, count)
        least = most = head.shape[1]
    else:
        least, most = int(heads[shortest]), int(heads.max())
        head = copied(data, starts + prefix, head_type, most)
    tail = copied(data, ends - (count - least) * tail_type.itemsize, tail_type, count - least)
    if heads is not None and least < most:
        np.copyto(head[:, least:], tail[:, : most - least], where=_from(most - least)[most - heads])
    return NarrowCells(head, tail[:, most - least :], dtype)


def _from(count: int) -> NDArray[np.bool_]:
    """Row i is true in its last i places."""
    return windows(bytes(count) + b"\1" * count, np.bool_, count)


def _head_lengths(
    bitmaps: NDArray[np.uint8], sizes: Offsets, count: int, head_width: int, tail_width: int
) -> Offsets | None:
    """If every cell is a run of `head_width` and then one of `tail_width`: the first's length."""
    if head_width < tail_width:
        return None
    heads, spare = np.divmod(sizes - count * tail_width, head_width - tail_width or 1 << 62)
    if spare.any() or not 0 <= heads.min() <= heads.max() <= count:
        return None
    strip, places = _two_run_bitmaps(count, head_width, tail_width)
    expected = strip[places[heads]]
    expected[:, -1] &= 0xFF << 2 * (-count % 4) & 0xFF
    return heads if expected.tobytes() == bitmaps.tobytes() else None


@lru_cache(32)
def _two_run_bitmaps(count: int, head_width: int, tail_width: int) -> tuple[NDArray[Any], Offsets]:
    """Every such bitmap is a window on one of four strips. Also where, for each head length."""
    size = bitmap_size(count)
    strips = [
        two_run_bitmap(8 * size + 4, 4 * size + rest, head_width, tail_width) for rest in range(4)
    ]
    whole, rest = np.divmod(np.arange(count + 1), 4)
    return windows(b"".join(strips), np.uint8, size), rest * len(strips[0]) + size - whole


def _gather(
    data: bytes,
    bodies: Offsets,
    sizes: Offsets,
    bitmaps: NDArray[np.uint8],
    tail_width: int,
    count: int,
) -> NDArray[np.int64]:
    """Decode elements of any width, up to where all rows keep to `tail_width`."""
    padding = np.frombuffer(two_run_bitmap(count, 0, 1, tail_width), np.uint8)
    mixed = int(np.flatnonzero((bitmaps != padding).any(axis=0)).max(initial=0)) + 1
    head = min(count, 4 * mixed)
    widths = _WIDTHS_OF_BYTE.take(bitmaps[:, :mixed], axis=0).reshape(len(sizes), -1)[:, :head]
    ends = widths.cumsum(axis=1, dtype=np.int64)
    if (ends[:, -1] + (count - head) * tail_width != sizes).any():
        raise ValueError("an integer cell's size disagrees with its bitmap")
    # Read the eight bytes that end with each element, then shift its neighbours out, its sign in.
    ends += bodies[:, None] - 8
    values: NDArray[np.int64] = windows(data, "<i8", 1)[:, 0][ends]
    values >>= 64 - 8 * widths
    return values
