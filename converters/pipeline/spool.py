"""Encoded chunks on disk: unpadded (id, label) pairs, images, a report. Whole or absent."""

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from converters.core.arrays import IntMatrix, IntVector, TokenPairs, starts_of
from converters.core.files.open_files import OpenFiles
from converters.layouts.rows import Rows
from converters.pipeline.encode.report import ChunkReport
from converters.vision.cells import pack_images

_BLOCK = 1 << 20  # bytes. A chunk can be too large to hold
_PAIR_BYTES = 8
_PREFIX_BYTES = 12  # where the report starts, and a checksum of all else
_NO_IMAGES = pack_images([])


def write_chunk(
    path: Path, encode: Callable[[Callable[[TokenPairs], None]], tuple[ChunkReport, bytes]]
) -> ChunkReport:
    """`encode` gets a function that takes pairs as they come. It returns the report and images."""
    checksum, partial = 0, path.with_suffix(f".{os.urandom(4).hex()}")

    def write(block: Any) -> None:
        nonlocal checksum
        checksum = zlib.crc32(block, checksum)
        file.write(block)

    with partial.open("wb") as file:
        file.seek(_PREFIX_BYTES)
        report, images = encode(write)
        write(images)
        start = file.tell().to_bytes(8, "little")
        write(msgspec.msgpack.encode(report))
        file.seek(0)
        file.write(start + zlib.crc32(start, checksum).to_bytes(4, "little"))
    partial.replace(path)
    return report


def is_whole(path: Path) -> bool:
    """After a power cut, a renamed file can still have lost its content."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        prefix, checksum = file.read(_PREFIX_BYTES), 0
        while block := file.read(_BLOCK):
            checksum = zlib.crc32(block, checksum)
    return prefix[8:] == zlib.crc32(prefix[:8], checksum).to_bytes(4, "little")


def read_report(path: Path) -> ChunkReport:
    with path.open("rb") as file:
        file.seek(int.from_bytes(file.read(8), "little"))
        return msgspec.msgpack.decode(file.read(), type=ChunkReport)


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
        paths = {chunk: self.paths[chunk] for chunk in np.flatnonzero(np.bincount(chunks)).tolist()}
        return SpooledRows(rows, paths, chunks, offsets, self._image_extents(rows))


class SpoolBuilder:
    def __init__(self) -> None:
        self._paths: list[str] = []
        self._offsets: list[IntVector] = []
        self._images: dict[int, IntMatrix] = {}  # by the number of the chunk's first sample
        self._samples = 0

    def add(self, path: Path) -> ChunkReport:
        report = read_report(path)
        tokens, image_bytes = report.table["lengths"].sum(axis=1), report.table["image_bytes"]
        sizes = np.concatenate([tokens * np.int64(_PAIR_BYTES), image_bytes])
        offsets, image_offsets = np.split(_PREFIX_BYTES + starts_of(sizes), 2)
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
