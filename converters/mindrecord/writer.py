"""Lays out and writes data files. Record sizes come first, so a file is one sequential write."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.mindrecord.header import IndexField, Page, RowGroupOffset, Schema, ShardHeader

_FORBIDDEN_IN_NAMES = "\\/:*?\"<>|`&';"
# FileWriter's own bounds, which it checks before appending to a file.
_SMALLEST_HEADER, _SMALLEST_PAGE, _LARGEST_PAGE = 16 << 10, 32 << 10, 256 << 20
# MindSpore searches the page table for every row that it reads, so few large pages are best.
_USUAL_PAGE = 32 << 20
_BLOCK = 4096
_BLOCKS_IN_FLIGHT = 4


def check_name(name: str) -> None:
    if set(name) & set(_FORBIDDEN_IN_NAMES) or name != name.strip() or not name.isprintable():
        raise MindshardError(
            f"MindSpore refuses the file name {name!r}. Choose one with no space at either end "
            f"and none of {' '.join(_FORBIDDEN_IN_NAMES)}"
        )


def numbered_names(name: str, count: int) -> list[str]:
    """The names that FileWriter gives to a set of `count` shards."""
    if count == 1:
        return [name]
    return [f"{name}{number:0{len(str(count - 1))}}" for number in range(count)]


def even_cuts(rows: int, shards: int) -> list[int]:
    """Row boundaries of `shards` consecutive runs whose sizes differ by one at most."""
    return [-(-rows * number // shards) for number in range(shards + 1)]


class SetHeaders:
    """Headers for a whole set. Its files must agree on the header size and the page size."""

    def __init__(
        self,
        names: Sequence[str],
        schema: Schema,
        raw: IntVector,
        blob: IntVector,
        indexed: Sequence[str] = (),
    ) -> None:
        self.cuts = even_cuts(len(blob), len(names))
        runs = [slice(*self.cuts[n : n + 2]) for n in range(len(names))]
        largest_record = int(max(raw.max(initial=0), blob.max(initial=0)))
        if largest_record > _LARGEST_PAGE:
            raise MindshardError(f"A row of {largest_record:,} bytes exceeds MindRecord's 256 MiB.")
        largest_shard = max(int(max(raw[run].sum(), blob[run].sum())) for run in runs)
        page_size = _fit_page(largest_shard, largest_record)
        self._pages = [_paginate(raw[run], blob[run], page_size, n) for n, run in enumerate(runs)]
        self._common = ShardHeader(
            header_size=1 << 40,
            index_fields=[IndexField(name) for name in indexed] or None,
            page=None,
            page_size=page_size,
            schemas=[schema],
            shard_addresses=list(names),
            shard_id=len(names),
        )
        needed = len(self._common.to_bytes()) + max(map(len, map(msgspec.json.encode, self._pages)))
        header_size = max(_SMALLEST_HEADER, _round_up(needed))
        self._common = msgspec.structs.replace(self._common, header_size=header_size)

    def header(self, shard: int) -> ShardHeader:
        return msgspec.structs.replace(
            self._common, page=self._pages[shard] or None, shard_id=shard
        )


def _round_up(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _fit_page(shard_bytes: int, largest_record: int) -> int:
    """Equal pages that the data nearly fills, so that a small set stays small."""
    pages = max(1, -(-shard_bytes // _USUAL_PAGE))
    size = shard_bytes if pages == 1 else shard_bytes // pages + largest_record
    return min(_LARGEST_PAGE, max(_SMALLEST_PAGE, _round_up(size)))


def _paginate(raw: IntVector, blob: IntVector, page_size: int, shard: int) -> list[Page]:
    """All blob pages, then the raw pages that hold the same row groups."""
    raw_ends, blob_ends = (np.concatenate([[0], sizes.cumsum()]) for sizes in (raw, blob))
    pages: list[Page] = []
    raw_pages: list[list[RowGroupOffset]] = []
    raw_used: list[int] = []
    start = 0
    while start < len(blob):
        end = min(
            int(ends.searchsorted(ends[start] + page_size, "right")) - 1
            for ends in (raw_ends, blob_ends)
        )
        group, used = len(pages), int(blob_ends[end] - blob_ends[start])
        pages.append(
            Page(end, group, used, "BLOB_DATA", group, [RowGroupOffset(0, 0)], shard, start)
        )
        raw_size = int(raw_ends[end] - raw_ends[start])
        if not raw_pages or raw_used[-1] + raw_size > page_size:
            raw_pages.append([])
            raw_used.append(0)
        raw_pages[-1].append(RowGroupOffset(group, raw_used[-1]))
        raw_used[-1] += raw_size
        start = end
    for number, (groups, used) in enumerate(zip(raw_pages, raw_used, strict=True)):
        type_id = len(pages) if number else 0
        pages.append(Page(0, len(pages), used, "RAW_DATA", type_id, groups, shard, 0))
    return pages


def write_data_file(path: Path, header: ShardHeader, blocks: Iterable[bytes]) -> str:
    """Write all blob records and then all raw records, cut into any blocks. Returns the SHA-256."""
    digest = hashlib.sha256()
    # Building the next block, hashing and writing all overlap: the last two release the GIL.
    with path.open("wb") as file, ThreadPoolExecutor(1) as hasher, ThreadPoolExecutor(1) as saver:
        pending: deque[Future[Any]] = deque()
        for piece in _paged(header, blocks):
            pending += hasher.submit(digest.update, piece), saver.submit(file.write, piece)
            while len(pending) > 2 * _BLOCKS_IN_FLIGHT:
                pending.popleft().result()
        for future in pending:
            future.result()
    return digest.hexdigest()


def _paged(header: ShardHeader, blocks: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    written = header.to_bytes()
    yield written
    position, blocks, block = len(written), iter(blocks), memoryview(b"")
    for page in header.pages:
        yield bytes(header.page_start(page.page_id) - position)
        wanted = page.page_size
        while wanted:
            block = block or memoryview(next(blocks))
            piece, block = block[:wanted], block[wanted:]
            wanted -= len(piece)
            yield piece
        position = header.page_start(page.page_id) + page.page_size
    if block or any(blocks):
        raise AssertionError("the records are larger than their planned sizes")
