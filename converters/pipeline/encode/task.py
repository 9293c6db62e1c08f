"""The encode task: one chunk of input to one spool file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converters.core.arrays import TokenPairs
from converters.core.memory import collector_paused, keep_freed_memory
from converters.pipeline import spool
from converters.pipeline.encode.chunk import TokenizedChunk
from converters.pipeline.encode.job import shared_job
from converters.pipeline.encode.report import ChunkReport
from converters.sources.containers.chunks import Chunk
from converters.sources.containers.extents import Extent, ExtentRecords
from converters.sources.images import file_state


class TaskResult(NamedTuple):
    records: int
    newlines: int
    was_done: bool  # by an earlier run


@dataclass
class EncodeTask:
    job: Path
    source: int
    image_folder: Path
    chunk: Chunk | Extent
    path: Path

    def __call__(self) -> TaskResult | None:
        """None if its extent is declined."""
        if spool.is_whole(self.path):
            report = spool.read_report(self.path)
            if all(file_state(path) == state for path, state in report.image_files.items()):
                return TaskResult(report.records, report.newlines, was_done=True)
        keep_freed_memory()
        with collector_paused():
            return self._encode()

    def _encode(self) -> TaskResult | None:
        chunk = self.chunk.read() if isinstance(self.chunk, Extent) else self.chunk
        if chunk is None:
            return None
        job = shared_job(self.job)

        def encode(write: Callable[[TokenPairs], None]) -> tuple[ChunkReport, bytes]:
            report, images = TokenizedChunk(job, self.source, self.image_folder, chunk).stream(
                job.limits, lambda part: write(np.column_stack([part.ids, part.labels]))
            )
            report.newlines = chunk.newlines if isinstance(chunk, ExtentRecords) else 0
            return report, images

        report = spool.write_chunk(self.path, encode)
        return TaskResult(report.records, report.newlines, was_done=False)
