"""The write stage: the shards of one split, by as many tasks as there are workers to take them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from converters.core import limits
from converters.core.arrays import IntVector
from converters.layouts.row_format import RowFormat
from converters.layouts.rows import Rows
from converters.mindrecord.header import ShardHeader
from converters.mindrecord.records import NO_SCALARS
from converters.mindrecord.writer import SetHeaders, write_all_but_blobs
from converters.pipeline.executors.base import Executor, Task
from converters.pipeline.spool import Spool
from converters.pipeline.write.hash_follower import HashFollower
from converters.pipeline.write.tasks import (
    DataTask,
    FileHashes,
    IndexTask,
    OfficialTask,
    PageTask,
    ShardRows,
    raw_sizes,
)

_AUTO_SHARD_BYTES = 256 << 20
_MOST_FOLLOWERS = 64  # each is a process, with two pipes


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
        has_idle_workers = len(shards) < min(executor.local_workers, _MOST_FOLLOWERS)
        has_pages = len(shards[0].header.blob_pages) > 1
        if has_idle_workers and has_pages and not self._settings.through_mindspore:
            return self._by_page(shards, executor, advance_to)
        hashes: FileHashes = {}
        for done in executor.map(chain.from_iterable(map(self._whole_shard_tasks, shards))):
            hashes |= done
            advance_to(len(self._rows) * len(hashes) / (2 * len(shards)))
        return hashes

    def _content(self, shard: _PlannedShard, start: int, end: int) -> ShardRows:
        run = slice(shard.first_row + start, shard.first_row + end)
        return ShardRows(self._format, self._spool.of_rows(self._rows[run]), self._sizes[run])

    def _index_task(self, shard: _PlannedShard) -> IndexTask:
        sizes = self._sizes[shard.first_row :][: shard.header.row_count]
        return IndexTask(shard.index_path, shard.header, sizes)

    def _whole_shard_tasks(self, shard: _PlannedShard) -> list[Task[FileHashes]]:
        content = self._content(shard, 0, shard.header.row_count)
        if self._settings.through_mindspore:
            return [OfficialTask(shard.path, shard.index_path, shard.header, content)]
        return [DataTask(shard.path, shard.header, content), self._index_task(shard)]

    def _by_page(
        self, shards: list[_PlannedShard], executor: Executor, advance_to: Callable[[float], object]
    ) -> FileHashes:
        """Every page's place is known. The shards take turns, so that all hashes keep up."""
        indexes = [executor.start(self._index_task(shard)) for shard in shards]
        pages = ([(shard, page) for page in shard.header.blob_pages] for shard in shards)
        in_turn = filter(None, chain.from_iterable(zip_longest(*pages)))
        submitted: deque[tuple[Path, int, int]] = deque()

        def tasks() -> Iterator[PageTask]:
            for shard, page in in_turn:
                start = shard.header.page_start(page.page_id)
                content = self._content(shard, page.start_row_id, page.end_row_id)
                submitted.append((shard.path, start + page.page_size, len(content.record_sizes)))
                yield PageTask(shard.path, start, content)

        with ExitStack() as stack:
            followers, rows_done = {}, 0
            for shard in shards:
                write_all_but_blobs(shard.path, shard.header, NO_SCALARS)
                followers[shard.path] = stack.enter_context(closing(HashFollower(shard.path)))
            for _ in executor.map(tasks()):
                path, end, rows = submitted.popleft()
                followers[path].advance(end)
                advance_to(rows_done := rows_done + rows)
            for path, follower in followers.items():
                follower.advance(path.stat().st_size)
            hashes = {path: follower.sha256() for path, follower in followers.items()}
        for index in indexes:
            hashes |= index()
        return hashes
