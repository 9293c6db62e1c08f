"""Encoded chunks on disk: a report, unpadded (id, label) pairs, images. Whole or absent."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from converters.core.arrays import IntMatrix, IntVector, TokenPairs, starts_of
from converters.core.files.open_files import OpenFiles
from converters.layouts.rows import Rows
from converters.pipeline.encode.report import ChunkReport
from converters.vision.cells import pack_images

BLOCK = 1 << 20  # bytes. A chunk can be too large to hold
_PAIR_BYTES = 8
_PREFIX_BYTES = 12  # the report's length, and a checksum of all else
_NO_IMAGES = pack_images([])


def write_chunk(path: Path, report: ChunkReport, pairs: Iterable[bytes], images: bytes) -> None:
    head = msgspec.msgpack.encode(report)
    length = len(head).to_bytes(8, "little")
    checksum, partial = zlib.crc32(length), path.with_suffix(f".{os.urandom(4).hex()}")
    with partial.open("wb") as file:
        file.seek(_PREFIX_BYTES)
        for block in chain([head], pairs, [images]):
            checksum = zlib.crc32(block, checksum)
            file.write(block)
        file.seek(0)
        file.write(length + checksum.to_bytes(4, "little"))
    partial.replace(path)


def is_whole(path: Path) -> bool:
    """After a power cut, a renamed file can still have lost its content."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        prefix = file.read(_PREFIX_BYTES)
        checksum = zlib.crc32(prefix[:8])
        while block := file.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return prefix[8:] == checksum.to_bytes(4, "little")


def read_report(path: Path) -> tuple[ChunkReport, int]:
    """The report, and the offset of the first pair."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(_PREFIX_BYTES)[:8], "little")
        return msgspec.msgpack.decode(file.read(size), type=ChunkReport), _PREFIX_BYTES + size


@dataclass(frozen=True)
class SpooledRows:
    """Some rows and where their content lies: small enough to send to a worker."""

    rows: Rows
    paths: dict[int, str]  # by chunk
    chunks: IntVector  # by segment
    offsets: IntVector
    images: IntMatrix | None  # [rows, (chunk, offset, size)]

    def read(self, part: slice, files: OpenFiles) -> tuple[Rows, TokenPairs, list[bytes]]:
        """Those rows, their segments' tokens end to end, and their cells of images."""
        rows, segments = self.rows[part], slice(*self.rows.bounds[[part.start, part.stop]])
        sizes = rows.length * _PAIR_BYTES
        data = self._gather(self.chunks[segments], self.offsets[segments], sizes, files)
        cells = [] if self.images is None else files.read_many(self.paths, *self.images[part].T)
        pairs = np.frombuffer(data, np.int32).reshape(-1, 2)
        return rows, pairs, [cell or _NO_IMAGES for cell in cells]

    def _gather(
        self, chunks: IntVector, offsets: IntVector, sizes: IntVector, files: OpenFiles
    ) -> bytes:
        """The given byte ranges, end to end. Neighbours are read at once."""
        apart = (chunks[1:] != chunks[:-1]) | (offsets[1:] != offsets[:-1] + sizes[:-1])
        firsts = np.flatnonzero(np.concatenate([[True], apart]))
        runs = chunks[firsts], offsets[firsts], np.add.reduceat(sizes, firsts)
        return b"".join(files.read_many(self.paths, *runs))


@dataclass(frozen=True)
class Spool:
    """Where each sample lies. Its sequences follow one another."""

    paths: list[str]
    chunk: IntVector
    offset: IntVector
    images: IntMatrix | None  # [samples, (offset, size)]

    @property
    def has_images(self) -> bool:
        return self.images is not None

    def image_sizes(self, rows: Rows) -> IntVector | None:
        extents = self._image_extents(rows)
        return None if extents is None else extents[:, 2].clip(min=len(_NO_IMAGES))

    def _image_extents(self, rows: Rows) -> IntMatrix | None:
        if self.images is None:
            return None
        first = rows.sample[rows.bounds[:-1]]
        return np.column_stack([self.chunk[first], self.images[first]])

    def of_rows(self, rows: Rows) -> SpooledRows:
        chunks = self.chunk[rows.sample]
        offsets = self.offset[rows.sample] + rows.skip.astype(np.int64) * _PAIR_BYTES
        paths = {chunk: self.paths[chunk] for chunk in set(chunks.tolist())}
        return SpooledRows(rows, paths, chunks, offsets, self._image_extents(rows))


class SpoolBuilder:
    def __init__(self) -> None:
        self._paths: list[str] = []
        self._offsets: list[IntVector] = []
        self._images: dict[int, IntMatrix] = {}  # by the number of the chunk's first sample
        self._samples = 0

    def add(self, path: Path) -> ChunkReport:
        report, start = read_report(path)
        tokens, image_bytes = report.table["lengths"].sum(axis=1), report.table["image_bytes"]
        sizes = np.concatenate([tokens * np.int64(_PAIR_BYTES), image_bytes])
        offsets, image_offsets = np.split(start + starts_of(sizes), 2)
        if image_bytes.any():
            self._images[self._samples] = np.column_stack([image_offsets, image_bytes])
        self._paths.append(str(path))
        self._offsets.append(offsets.copy())
        self._samples += len(offsets)
        return report

    def finish(self) -> Spool:
        offsets, self._offsets = self._offsets, []
        chunk = np.arange(len(offsets), dtype=np.int32).repeat([len(part) for part in offsets])
        images = np.zeros((self._samples if self._images else 0, 2), np.int64)
        for first, extents in self._images.items():
            images[first : first + len(extents)] = extents
        offset = np.concatenate([np.empty(0, np.int64), *offsets])
        return Spool(self._paths, chunk, offset, images if self._images else None)
