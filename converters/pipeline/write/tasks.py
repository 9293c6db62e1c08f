"""The write tasks: a shard or its index, from the spool."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from converters.core.arrays import IntVector, TokenPairs
from converters.core.files.hashing import sha256_of
from converters.core.files.open_files import OpenFiles
from converters.layouts.row_format import RowFormat
from converters.layouts.rows import Rows
from converters.mindrecord import index
from converters.mindrecord.header import ShardHeader
from converters.mindrecord.official_writer import write_with_mindspore
from converters.mindrecord.records import NO_SCALARS
from converters.mindrecord.writer import write_data_file
from converters.pipeline.spool import SpooledRows

_BLOCK_BYTES = 3 << 20  # several are in memory at once

FileHashes = dict[Path, str]


@dataclass
class ShardRows:
    format: RowFormat
    spooled: SpooledRows
    record_sizes: IntVector

    def blocks(self) -> Iterator[tuple[Rows, TokenPairs, list[bytes]]]:
        files, ends = OpenFiles(), self.record_sizes.cumsum()
        cuts = np.flatnonzero(np.diff(ends // _BLOCK_BYTES, prepend=-1)).tolist()
        for first, last in pairwise([*cuts, len(ends)]):
            yield self.spooled.read(slice(first, last), files)


@dataclass
class DataTask:
    path: Path
    header: ShardHeader
    content: ShardRows

    def __call__(self) -> FileHashes:
        blobs = (self.content.format.records(*block) for block in self.content.blocks())
        raws = [NO_SCALARS * len(self.content.record_sizes)]
        return {self.path: write_data_file(self.path, self.header, chain(blobs, raws))}


@dataclass
class IndexTask:
    path: Path
    header: ShardHeader
    blob_sizes: IntVector

    def __call__(self) -> FileHashes:
        self.path.unlink(missing_ok=True)  # from a worker that was lost
        table = index.locate_rows(self.header, raw_sizes(self.blob_sizes), self.blob_sizes)
        index.write_index(self.path, self.header, table)
        return {self.path: sha256_of(self.path)}


@dataclass
class OfficialTask:
    path: Path
    index_path: Path
    header: ShardHeader
    content: ShardRows

    def __call__(self) -> FileHashes:
        batches = (self.content.format.arrays(*block) for block in self.content.blocks())
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            written = write_with_mindspore(Path(folder), self.header, batches)
            index.index_path(written).replace(self.index_path)
            written.replace(self.path)
        for path in (self.path, self.index_path):  # FileWriter leaves mode 0600
            path.chmod(path.parent.stat().st_mode & 0o666)
        return {path: sha256_of(path) for path in (self.path, self.index_path)}


def raw_sizes(blob_sizes: IntVector) -> IntVector:
    return np.full(len(blob_sizes), len(NO_SCALARS))
