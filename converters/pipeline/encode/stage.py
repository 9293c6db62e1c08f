"""The encode stage: every chunk of every input into the spool."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from converters.core.files.hashing import sha256_of
from converters.pipeline.encode.job import EncodeJob
from converters.pipeline.encode.task import EncodeTask, TaskResult
from converters.pipeline.executors.base import Executor, Inline
from converters.pipeline.progress import Progress
from converters.sources.feed import InputChunk, feed, feed_rest
from converters.sources.inputs import BaseInput, FileInput


class SpooledChunk(NamedTuple):
    input: int
    path: Path
    lines_before: int  # that the lines in its report leave out


def encode_inputs(
    job: EncodeJob, inputs: list[BaseInput], spool: Path, executor: Executor, progress: Progress
) -> Generator[SpooledChunk, None, None]:
    """In input order, each as soon as it is done."""
    for stale in spool.iterdir():
        if not (stale.name.startswith(job.digest) and stale.suffix == ".chunk"):
            stale.unlink()

    def encoded(
        pieces: Iterable[InputChunk],
    ) -> Iterator[tuple[InputChunk, Path, TaskResult | None]]:
        submitted: deque[tuple[InputChunk, Path]] = deque()

        def tasks() -> Iterator[EncodeTask]:
            for piece in pieces:
                entry, path = inputs[piece.input], spool / f"{job.digest}-{piece.key}.chunk"
                submitted.append((piece, path))
                yield EncodeTask(
                    job_file, entry.source_number, entry.image_folder, piece.chunk, path
                )

        return ((*submitted.popleft(), result) for result in executor.map(tasks()))

    def share_reading(entry: FileInput) -> None:
        entry.pending_sha256 = executor.start(partial(sha256_of, entry.path))

    def results() -> Iterator[tuple[InputChunk, Path, TaskResult, int]]:
        """Where a worker declines its part of a file, the parent reads the rest of that file."""
        records, lines, declined = Counter[int](), Counter[int](), set[int]()
        # The nodes of a cluster need not see the inputs.
        pieces = feed(
            inputs, job.may_have_images, share_reading if executor.local_workers else None
        )
        for piece, path, result in encoded(pieces):
            number = piece.input
            if number in declined:
                continue
            if result:
                yield piece, path, result, lines[number]
                records[number] += result.records
                lines[number] += result.newlines
                continue
            declined.add(number)
            for rest, rest_path, rest_result in encoded(feed_rest(inputs, number, records[number])):
                assert rest_result
                yield rest, rest_path, rest_result, 0

    reused, size = 0, sum(entry.size for entry in inputs)
    shared = job.shared(spool.parent, has_workers=not isinstance(executor, Inline))
    with shared as job_file, progress.stage("Encoding", size, "B") as advance_to:
        for piece, path, result, lines_before in results():
            yield SpooledChunk(piece.input, path, lines_before)
            reused += result.was_done
            advance_to(piece.position)
        advance_to(size)
    if reused:
        progress.say(f"Resumed: {reused:,} chunks were already encoded.")
