"""The write stage: the shards of one split, with a task for each file."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from converters.core import limits
from converters.core.arrays import IntVector
from converters.layouts.row_format import RowFormat
from converters.layouts.rows import Rows
from converters.mindrecord.header import ShardHeader
from converters.mindrecord.writer import SetHeaders
from converters.pipeline.executors.base import Executor, Task
from converters.pipeline.spool import Spool
from converters.pipeline.write.tasks import (
    DataTask,
    FileHashes,
    IndexTask,
    OfficialTask,
    ShardRows,
    raw_sizes,
)

_AUTO_SHARD_BYTES = 256 << 20


@dataclass(frozen=True)
class WriteSettings:
    description: str
    through_mindspore: bool
    shards: int | None  # None to go by the size of the output


@dataclass(frozen=True)
class _PlannedShard:
    path: Path
    index_path: Path
    header: ShardHeader
    first_row: int


class SplitWriter:
    def __init__(
        self, format: RowFormat, rows: Rows, spool: Spool, settings: WriteSettings
    ) -> None:
        self._format, self._rows, self._spool, self._settings = format, rows, spool, settings
        self._sizes: IntVector = format.record_sizes(rows, spool.image_sizes(rows))
        by_size = -(-int(self._sizes.sum()) // _AUTO_SHARD_BYTES)
        self.shard_count = settings.shards or min(by_size, len(rows), limits.SHARDS)

    def write(
        self,
        files: dict[str, tuple[Path, Path]],
        executor: Executor,
        advance_to: Callable[[float], object],
    ) -> FileHashes:
        """`files` maps each shard's final name to the paths of its data file and its index."""
        schema = self._format.schema(self._settings.description)
        headers = SetHeaders(list(files), schema, raw_sizes(self._sizes), self._sizes)
        shards = [
            _PlannedShard(*paths, headers.header(number), headers.cuts[number])
            for number, paths in enumerate(files.values())
        ]
        hashes: FileHashes = {}
        for done in executor.map(chain.from_iterable(map(self._tasks, shards))):
            hashes |= done
            advance_to(len(self._rows) * len(hashes) / (2 * len(shards)))
        return hashes

    def _tasks(self, shard: _PlannedShard) -> list[Task[FileHashes]]:
        run = slice(shard.first_row, shard.first_row + shard.header.row_count)
        content = ShardRows(self._format, self._spool.of_rows(self._rows[run]), self._sizes[run])
        if self._settings.through_mindspore:
            return [OfficialTask(shard.path, shard.index_path, shard.header, content)]
        return [
            DataTask(shard.path, shard.header, content),
            IndexTask(shard.index_path, shard.header, content.record_sizes),
        ]
