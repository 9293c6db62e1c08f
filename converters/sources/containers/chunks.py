"""Pieces of input that a worker can parse alone. Their boundaries depend only on the input."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jiter

from converters.core.errors import MalformedRecord

_PLACE = re.compile(r"(.*) at line (\d+) column (\d+)$", re.DOTALL)


class Chunk(Protocol):
    def records(self) -> Sequence[Any]:
        """Each record's value, or a `MalformedRecord` in its place."""

    def lines(self) -> list[int] | None:
        """The line on which each record starts, if the file has lines."""


class NotJson(MalformedRecord):
    def __init__(self, error: ValueError) -> None:
        place = _PLACE.match(str(error))
        cause = place[1] if place else str(error)
        self.lines_in = int(place[2]) - 1 if place else 0
        if "surrogate" in cause or "hex escape" in cause:
            cause = "a \\u escape is broken, or only half of a surrogate pair"
        elif "recursion" in cause:
            cause = "it nests deeper than the limit of 200 levels"
        column = f", column {place[3]}" if place else ""
        self.at_its_line = f"not valid JSON ({cause}{column})"
        further = f", in its line {self.lines_in + 1}" if self.lines_in else ""
        super().__init__(f"not valid JSON ({cause}{further}{column}). Repair the record")

    def __reduce__(self) -> tuple[type[MalformedRecord], tuple[str]]:
        return MalformedRecord, (str(self),)


def parse_json(text: bytes) -> Any:
    # jiter takes the bare NaN that Python writes. Of a repeated key, one value would be lost.
    try:
        return jiter.from_json(text, cache_mode="keys", catch_duplicate_keys=True)
    except ValueError as error:
        if text.startswith(codecs.BOM_UTF8):  # where files were concatenated
            return parse_json(text.removeprefix(codecs.BOM_UTF8))
        return NotJson(error)


def parse_json_text(text: str) -> Any:
    """For JSON within a field, whose text may hold half of a surrogate pair."""
    return parse_json(text.encode(errors="surrogatepass"))


class _JsonRecords(Sequence[Any]):
    """Each is parsed when it is asked for, so it is used and freed in the processor's cache."""

    def __init__(self, texts: list[bytes]) -> None:
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Any]:
        return map(parse_json, self._texts)

    def __getitem__(self, place: int | slice) -> Any:
        chosen = self._texts[place]
        return parse_json(chosen) if isinstance(chosen, bytes) else _JsonRecords(chosen)


@dataclass
class JsonLines:
    text: bytes
    first_line: int

    def _split(self) -> list[bytes]:
        if b"\n" not in self.text:
            return self.text.split(b"\r")
        return [line.removesuffix(b"\n") for line in io.BytesIO(self.text)]  # faster than `split`

    def records(self) -> Sequence[Any]:
        return _JsonRecords([line for line in self._split() if line and not line.isspace()])

    def lines(self) -> list[int]:
        return [n for n, line in enumerate(self._split(), self.first_line) if line.strip()]


@dataclass
class JsonValues:
    """Elements of an array, or objects one after another, at the given byte ranges."""

    text: bytes
    first_line: int
    ranges: list[tuple[int, int]]

    def records(self) -> Sequence[Any]:
        return _JsonRecords([self.text[start:end] for start, end in self.ranges])

    def lines(self) -> list[int]:
        lines, line, counted = [], self.first_line, 0
        for start, _ in self.ranges:
            line += self.text.count(b"\n", counted, start)
            lines.append(line)
            counted = start
        return lines


@dataclass
class Parsed:
    """Records of a table, which only a reader that starts at the top can tell apart."""

    values: list[Any]
    starts: list[int] | None = None

    @classmethod
    def of(cls, chunk: Chunk) -> "Parsed":
        return cls(list(chunk.records()), chunk.lines())

    def append(self, value: Any, line: int) -> None:
        assert self.starts is not None
        self.values.append(value)
        self.starts.append(line)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, records: slice) -> "Parsed":
        return Parsed(self.values[records], self.starts[records] if self.starts else None)

    def records(self) -> list[Any]:
        return self.values

    def lines(self) -> list[int] | None:
        return self.starts
