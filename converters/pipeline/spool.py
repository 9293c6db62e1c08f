"""Encoded chunks on disk: a report, unpadded (id, label) pairs, images. Whole or absent."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from converters.core.open_files import OpenFiles

# One per kept sample. `record` counts within the chunk, from 0. `prompt` is set only if needed.
SAMPLE = np.dtype(
    [(name, "<i4") for name in ("length", "trained", "lost", "prompt", "image_bytes", "record")]
    + [("runs_on", "?")]
)
PAIR_BYTES = 8
_PREFIX_BYTES = 12  # the report's length, and a checksum of all else


class Reject(msgspec.Struct):
    record: int
    line: int | None
    reason: str
    detail: str


class ChunkReport(msgspec.Struct):
    records: int
    samples: bytes
    rejects: list[Reject]
    notes: dict[str, int]
    digests: bytes  # of identity.DIGEST, if the plan will need them
    image_files: dict[str, tuple[int, int] | None]
    slots_found: list[str]
    unknown_tokens: int
    seen_ids: bytes  # a bit per vocabulary entry


def write_chunk(path: Path, report: ChunkReport, pairs: NDArray[np.int32], images: bytes) -> None:
    head = msgspec.msgpack.encode(report)
    length = len(head).to_bytes(8, "little")
    checksum = zlib.crc32(pairs.data if len(pairs) else b"", zlib.crc32(length + head))
    checksum = zlib.crc32(images, checksum)
    partial = path.with_suffix(f".{os.urandom(4).hex()}")
    with partial.open("wb") as file:
        file.write(length + checksum.to_bytes(4, "little") + head)
        file.write(pairs.data)
        file.write(images)
    partial.replace(path)


def is_whole(path: Path) -> bool:
    """After a power cut, a renamed file can still have lost its content."""
    if not path.exists():
        return False
    content = path.read_bytes()
    checksum = zlib.crc32(memoryview(content)[_PREFIX_BYTES:], zlib.crc32(content[:8]))
    return content[8:_PREFIX_BYTES] == checksum.to_bytes(4, "little")


def read_report(path: Path) -> tuple[ChunkReport, int]:
    """The report, and the offset of the first pair."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(_PREFIX_BYTES)[:8], "little")
        return msgspec.msgpack.decode(file.read(size), type=ChunkReport), _PREFIX_BYTES + size


class SpoolReader:
    def __init__(self, paths: Mapping[int, str]) -> None:
        self._paths, self._files = paths, OpenFiles()

    def gather(
        self, chunks: NDArray[np.int32], offsets: NDArray[np.int64], sizes: NDArray[np.int64]
    ) -> bytes:
        """The given byte ranges, end to end. Neighbours are read at once, and files in turn."""
        apart = (chunks[1:] != chunks[:-1]) | (offsets[1:] != offsets[:-1] + sizes[:-1])
        firsts = np.flatnonzero(np.concatenate([[True], apart]))
        runs = np.column_stack([chunks[firsts], offsets[firsts], np.add.reduceat(sizes, firsts)])
        order = runs[:, 0].argsort(kind="stable")
        pieces = self._files.read_many(self._paths, runs[order].tolist())
        return b"".join([pieces[place] for place in order.argsort().tolist()])

    def pieces(self, extents: list[list[int]]) -> list[bytes]:
        return self._files.read_many(self._paths, extents)
