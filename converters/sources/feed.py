"""All inputs as one series of chunks, within each source's limit."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from converters.core.notices import remark
from converters.sources.containers.chunks import Chunk, Parsed
from converters.sources.containers.extents import Extent
from converters.sources.inputs import BaseInput, FileInput

RECORDS_WITH_IMAGES = 64  # a megabyte of records can name gigabytes of images
_WORTH_SHARING = 4 << 20
_PAST_THE_LIMIT = remark(
    "inputs_past_limit",
    "The limit was reached before {count} more input{s}: {places}.",
)


class RecordLimits:
    """A source's `limit` holds for each of its splits, over all of its files."""

    def __init__(self) -> None:
        self._taken = Counter[tuple[int, str]]()

    def left_for(self, entry: BaseInput) -> int | None:
        limit = entry.source.limit
        return limit and max(0, limit - self._taken[entry.source_number, entry.split])

    def take(self, entry: BaseInput, records: int) -> None:
        self._taken[entry.source_number, entry.split] += records


@dataclass
class InputChunk:
    input: int
    chunk: Chunk | Extent
    key: str  # equal only for the same records in the same place
    position: float  # in bytes, over all inputs


def _key(number: int, entry: BaseInput, sha256: str, count: int) -> str:
    return f"{number}-{entry.source_number}-{sha256[:32]}-{count}"


def feed(
    inputs: list[BaseInput],
    may_have_images: bool,
    share_reading: Callable[[FileInput], None] | None = None,
) -> Iterator[InputChunk]:
    """With `share_reading`, a large file may come as extents. It is then called with that file."""
    limits, before = RecordLimits(), 0
    for number, entry in enumerate(inputs):
        if is_past_limit := limits.left_for(entry) == 0:
            entry.reading.tally.add(_PAST_THE_LIMIT, entry.name)
        is_read_whole = not (entry.source.limit or may_have_images)
        extents = None
        is_large = entry.size >= _WORTH_SHARING
        if share_reading and is_read_whole and is_large and isinstance(entry, FileInput):
            share_reading(entry)
            extents = entry.extents()
        chunks: Iterable[tuple[Chunk | Extent, float, str]] = extents or ()
        if not (extents or is_past_limit):
            chunks = entry.chunks()
        for count, (chunk, share, sha256) in enumerate(chunks):
            key = _key(number, entry, sha256, count)
            position = before + share * entry.size
            if is_read_whole or isinstance(chunk, Extent):
                yield InputChunk(number, chunk, key, position)
                continue
            allowed = Parsed.of(chunk)[: limits.left_for(entry)]
            step = RECORDS_WITH_IMAGES if may_have_images else len(allowed) + 1
            for start in range(0, len(allowed), step):
                piece = allowed[start : start + step]
                yield InputChunk(number, piece, f"{key}-{start}-{len(piece)}", position)
            limits.take(entry, len(allowed))
            if limits.left_for(entry) == 0:
                break
        before += entry.size


def feed_rest(inputs: list[BaseInput], number: int, records_done: int) -> Iterator[InputChunk]:
    """The chunks of one input, but for its first records."""
    entry, before = inputs[number], sum(entry.size for entry in inputs[:number])
    for count, (chunk, share, sha256) in enumerate(entry.chunks()):
        key = _key(number, entry, sha256, count)
        if records_done:
            size = len(chunk.records())
            skipped, records_done = records_done, max(0, records_done - size)
            if skipped >= size:
                continue
            chunk, key = Parsed.of(chunk)[skipped:], f"{key}-from-{skipped}"
        yield InputChunk(number, chunk, key, before + share * entry.size)
