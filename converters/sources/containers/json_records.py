"""How the values of a JSON file make records: a line each, an array of them, or a list each."""

import re
from collections.abc import Iterator
from itertools import chain

from converters.sources.containers.chunks import Chunk, JsonLines, NotJson, parse_json
from converters.sources.containers.json_values import json_chunks
from converters.sources.containers.reading import Reading
from converters.sources.containers.text import TextFile
from converters.sources.containers.wrapper import WRAPPER, unwrapped
from converters.sources.fields import fold
from converters.sources.forms.turns import turn_keys

_LINES_TO_TELL_BY = 30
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
    """The elements of the arrays, unless the first few are messages: then an array is a record."""
    chunks = json_chunks(file, blocks)
    if (first := next(chunks, None)) is None:
        return
    elements = [parse_json(first.text[slice(*place)]) for place in first.ranges[:3]]
    keys = dict.fromkeys(key for value in elements if isinstance(value, dict) for key in value)
    if not _is_message(list(keys), reading):
        yield from chain([first], chunks)
    elif _one_list_a_line(start):  # then a broken line hides no other, and can be skipped
        yield from _line_chunks(file, file.blocks())
    else:
        yield from json_chunks(file, file.blocks(), flatten=False)


def _one_list_a_line(start: bytes) -> bool:
    values = [parse_json(line) for line in _first_lines(start, _LINES_TO_TELL_BY)]
    return 2 * sum(isinstance(value, list) for value in values) > len(values)


def _is_message(keys: list[str], reading: Reading) -> bool:
    """A record may have a `role` and a `content` too, but then it has a form of its own."""
    names, (role_keys, text_keys) = set(map(fold, keys)), turn_keys(reading.source)
    return not (names.isdisjoint(role_keys) or names.isdisjoint(text_keys)) and (
        "content" in reading.source.fields or not reading.knows(keys)
    )
