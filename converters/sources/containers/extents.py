"""Parts of a large file that workers read by themselves, while the parent only finds the cuts.

A worker declines a part in which anything is unusual. The parent then reads the file from the
top, as it does all other files, and so gives the same records and the same errors.
"""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.sources.containers.chunks import Chunk, JsonLines, JsonValues
from converters.sources.containers.json_values import json_chunks
from converters.sources.containers.text import BLOCK_BYTES, TextFile, count_newlines

MOST_BYTES = 8 * BLOCK_BYTES  # in one part
_SEARCH_BYTES = 1 << 13
_FIRST_KEY = re.compile(rb'\{\s*"[^"\\]{0,64}"')


@dataclass
class ExtentRecords:
    """A chunk whose lines count from the start of its part."""

    values: Sequence[Any]
    unparsed: Chunk | None = None
    newlines: int = 0

    def records(self) -> Sequence[Any]:
        return self.values

    def lines(self) -> list[int] | None:
        return self.unparsed.lines() if self.unparsed else None


class Extent(ABC):
    @abstractmethod
    def read(self) -> ExtentRecords | None:
        """None if it is declined."""


@dataclass(frozen=True)
class JsonExtent(Extent):
    path: Path
    start: int
    end: int
    is_last: bool
    in_array: bool

    def read(self) -> ExtentRecords | None:
        if self.end - self.start > MOST_BYTES:
            return None
        with self.path.open("rb") as file:
            file.seek(self.start)
            text = file.read(self.end - self.start)
        try:
            text.decode()
            chunk = self._elements(text) if self.in_array else self._lines(text)
        except (MindshardError, UnicodeError):
            return None
        return ExtentRecords(chunk.records(), chunk, count_newlines(text)) if chunk else None

    def _lines(self, text: bytes) -> Chunk | None:
        has_bare_return = b"\r" in text and text.count(b"\r") != text.count(b"\r\n")
        return None if has_bare_return else JsonLines(text, 1)

    def _elements(self, text: bytes) -> Chunk | None:
        """If its start lies between two elements and it closes as an array, so does its end."""
        whole = b"[" + text + b"]" * (not self.is_last)
        chunks = list(json_chunks(TextFile(self.path, "", "utf-8"), iter([whole])))
        return chunks[0] if len(chunks) == 1 else None


def json_extents(path: Path, first: Chunk | None) -> Iterator[tuple[Extent, float]] | None:
    """`first` is the first chunk of an uncompressed UTF-8 file, as the parent reads it."""
    with path.open("rb") as file:
        head = file.read(_SEARCH_BYTES)
    start = len(head) - len(head.removeprefix(codecs.BOM_UTF8))
    if isinstance(first, JsonLines):
        return _extents(path, start, b"\n", 1, in_array=False)
    # For an array this saves nothing on two cores. On a large host the parent's scan is the limit:
    # the benchmark projects that it saves little on 16 cores, and two fifths of a conversion on 64.
    # The line on which the array opens is then line 1 of the first part too.
    if isinstance(first, JsonValues) and len(first.ranges) > 1 and head[start : start + 1] == b"[":
        (_, end), (second, _) = first.ranges[:2]
        if opening := _FIRST_KEY.match(first.text, second):
            # A guess, which the workers check: what parts the first two elements parts others too.
            between = first.text[end - 1 : opening.end()]
            return _extents(path, start + 1, between, second - end + 1, in_array=True)
    return None


def _extents(
    path: Path, start: int, between: bytes, cut_at: int, in_array: bool
) -> Iterator[tuple[Extent, float]]:
    size = path.stat().st_size
    for first, end in pairwise(_cuts(path, start, size, between, cut_at)):
        yield JsonExtent(path, first, end, end == size, in_array), end / size


def _cuts(path: Path, cut: int, size: int, between: bytes, cut_at: int) -> Iterator[int]:
    with path.open("rb", buffering=0) as file:
        while cut < size:
            yield cut
            place, cut, wanted = cut + BLOCK_BYTES, size, _SEARCH_BYTES
            while cut == size and wanted <= MOST_BYTES:
                file.seek(place)
                if (found := file.read(wanted).find(between)) >= 0:
                    cut = place + found + cut_at
                wanted *= 4
    yield size
