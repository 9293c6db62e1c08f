"""How the values of a JSON file make records: a line each, an array of them, or a list each."""

import re
from collections.abc import Iterator
from itertools import chain

import msgspec

from converters.core.notices import warning
from converters.sources.advice.adviser import Adviser
from converters.sources.containers.chunks import Chunk, JsonLines, JsonValues, NotJson, parse_json
from converters.sources.containers.json_values import json_chunks
from converters.sources.containers.reading import Reading
from converters.sources.containers.text import TextFile
from converters.sources.containers.wrapper import WRAPPER, unwrapped
from converters.sources.fields import fold
from converters.sources.file_names import data_suffix
from converters.sources.forms.exchanges import is_part_of_a_dialogue
from converters.sources.forms.turn_lists import EXCHANGES
from converters.sources.forms.turns import turn_keys

_SHORT_ARRAYS = warning(
    "short_arrays",
    "The records of {count} file{s} come in many short arrays, and each record is trained alone: "
    "{places}.",
    manual="Pass `--form exchanges` for dialogues, or else the records' own `--form`.",
)

_LINES_TO_TELL_BY, _MANY_ARRAYS = 30, 3
_MOST_EXCHANGES = 150  # Qianfan's limit for a dialogue
_RECORD_START = re.compile(rb"""(\[\s*(\]\s*)?)*\{\s*("[^"\n]*"|'[^'\n]*')\s*:""")
_ARRAY_OF_TEXTS = re.compile(rb'(\[\s*)+("|\]\s*$)')
_VALUE_START = re.compile(rb'[\[\]{}",:]|-?\d[\d.eE+-]*\W*$|(true|false|null|NaN)\W*$')


def record_chunks(
    file: TextFile, blocks: Iterator[bytes], start: bytes, reading: Reading
) -> Iterator[Chunk]:
    """`start` is the first block, from its first mark on."""
    if start.startswith(b"["):
        return _array_chunks(file, blocks, start, reading)
    if WRAPPER.match(start):
        return unwrapped(json_chunks(file, blocks), file.name, reading)
    if start.startswith(b"{") and not _one_record_a_line(start):
        return json_chunks(file, blocks)
    return _line_chunks(file, blocks)


def looks_like_json(start: bytes) -> bool:
    """For a .txt file, whose prose may start with a bracket too. Broken JSON is still JSON."""
    lines = _first_lines(start, _LINES_TO_TELL_BY)
    if _RECORD_START.match(start) or _ARRAY_OF_TEXTS.match(start):
        prose = [line for line in lines if _is_prose(line)]
        return not prose or 2 * len(prose) + (prose[0] is lines[0]) <= len(lines)
    records = sum(bool(_RECORD_START.match(line)) and not _is_prose(line) for line in lines)
    return records > max(1, len(lines) / 2)  # under a title


def _is_prose(line: bytes) -> bool:
    if not _VALUE_START.match(line):
        return True
    if not line.startswith((b"[", b"{")) or line.endswith((b"}", b"]", b",", b"[", b"{")):
        return False
    fault = parse_json(line)
    cause = str(fault) if isinstance(fault, NotJson) else "EOF"
    return "trailing characters" in cause if _RECORD_START.match(line) else "EOF" not in cause


def _first_lines(start: bytes, count: int) -> list[bytes]:
    return [line.strip() for line in start.splitlines() if line.strip()][:count]


def _line_chunks(file: TextFile, blocks: Iterator[bytes]) -> Iterator[Chunk]:
    return (JsonLines(text, line) for line, text in file.whole_lines(blocks))


def _one_record_a_line(start: bytes) -> bool:
    """A broken first line still is JSON Lines when the next line starts another record."""
    first, *others = [line for line in start.splitlines() if line.strip()][:2]
    if first.rstrip().endswith(b"},"):  # an array that lost its brackets
        return False
    if not others or not isinstance(parse_json(first), NotJson):
        return True
    return others[0].startswith(b"{") and not first.rstrip().endswith(b"[")


def _array_chunks(
    file: TextFile, blocks: Iterator[bytes], start: bytes, reading: Reading
) -> Iterator[Chunk]:
    """The elements of the arrays, unless they are the parts of a dialogue: then each array."""
    arrays = _ShortArrays(file, reading)
    chunks = json_chunks(file, blocks, on_array_end=arrays.end)
    if (first := next(chunks, None)) is None:
        return
    elements = [parse_json(first.text[slice(*place)]) for place in first.ranges[:3]]
    keys = [*{key: None for value in elements if isinstance(value, dict) for key in value}]
    if not (_is_message(keys, reading) or _are_dialogues(keys, file, start, reading)):
        yield from map(arrays.add, chain([first], chunks))
    elif _one_list_a_line(start):  # then a broken line hides no other, and can be skipped
        yield from _line_chunks(file, file.blocks())
    else:
        yield from json_chunks(file, file.blocks(), flatten=False)


def _are_dialogues(keys: list[str], file: TextFile, start: bytes, reading: Reading) -> bool:
    """Qianfan and Pangu have one to a line. Options that name a record's fields say otherwise."""
    source = reading.source
    if source.form:
        return source.form == EXCHANGES and bool(keys) and EXCHANGES not in map(fold, keys)
    if source.fields or source.filters or reading.is_transformed or not is_part_of_a_dialogue(keys):
        return False
    lines = _first_lines(start, _LINES_TO_TELL_BY)
    lists = [line for line in lines if line.startswith(b"[") and line.endswith((b"]", b"],"))]
    is_lines = len(lines) > 1 or data_suffix(file.name) == ".jsonl"
    return is_lines and 2 * len(lists) > len(lines) and max(map(_length, lists)) <= _MOST_EXCHANGES


def _length(line: bytes) -> int:
    """Of a list, also a broken one: that must not change how the others are read."""
    value = parse_json(line)
    return len(value) if isinstance(value, list) else line.count(b"{")


class _ShortArrays:
    """Warns if a file groups its records, as it would group the exchanges of its dialogues."""

    def __init__(self, file: TextFile, reading: Reading) -> None:
        self._file, self._reading = file, reading
        self._short_arrays, self._records = 0, 0
        self._last: JsonValues | None = None
        self._grouped: JsonValues | None = None  # the last array of several records
        self._has_warned = False

    def add(self, chunk: JsonValues) -> JsonValues:
        self._records, self._last = self._records + len(chunk.ranges), chunk
        return chunk

    def end(self) -> None:
        records, self._records = self._records, 0
        if not (0 < records <= _MOST_EXCHANGES) or self._reading.source.form or self._has_warned:
            return
        self._short_arrays += 1
        if records > 1:
            self._grouped = self._last
        if self._short_arrays >= _MANY_ARRAYS and self._grouped:
            self._has_warned = True
            advice = Adviser(self._reading.source).on_array(list(self._grouped.records()))
            notice = msgspec.structs.replace(_SHORT_ARRAYS, remedy=advice)
            self._reading.tally.add(notice, self._file.name)


def _one_list_a_line(start: bytes) -> bool:
    values = [parse_json(line) for line in _first_lines(start, _LINES_TO_TELL_BY)]
    return 2 * sum(isinstance(value, list) for value in values) > len(values)


def _is_message(keys: list[str], reading: Reading) -> bool:
    """A record may have a `role` and a `content` too, but then it has a form of its own."""
    names, (role_keys, text_keys) = set(map(fold, keys)), turn_keys(reading.source)
    return not (names.isdisjoint(role_keys) or names.isdisjoint(text_keys)) and (
        "content" in reading.source.fields or not reading.knows(keys)
    )
