"""Tells by its content what kind of file holds the records, and cuts it into chunks."""

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from converters.core import limits
from converters.core.notices import remark
from converters.sources.containers.chunks import Chunk
from converters.sources.containers.compression import is_compressed
from converters.sources.containers.documents import document_chunks
from converters.sources.containers.extents import Extent, json_extents
from converters.sources.containers.json_records import looks_like_json, record_chunks
from converters.sources.containers.parquet import parquet_chunks, parquet_extents
from converters.sources.containers.reading import Reading
from converters.sources.containers.table_header import (
    TITLE_LINES,
    TableHeader,
    find_header,
    header_in_text,
)
from converters.sources.containers.tables import table_chunks
from converters.sources.containers.text import TextFile
from converters.sources.containers.wrapper import WRAPPER
from converters.sources.file_names import TEXT_SUFFIX, data_suffix

_NAME_ABOVE_LIST = re.compile(rb"(?:[^\[{\n]*\n){0,3}?([\w.-]+)\r?\n\s*\[[\s\[]*\{")
_EMPTY_FILES = remark("empty_files", "Found nothing in {count} empty file{s}: {places}.")
_TEXT_AS_TABLE = remark(
    "text_as_table",
    "Read {count} .txt file{s} as a table, because of a header: {places}.",
)


def file_chunks(path: Path, name: str, reading: Reading) -> Iterator[tuple[Chunk, float]]:
    """Each chunk with the share of the file read so far."""
    if _is_parquet(path):
        yield from parquet_chunks(path, name, reading)
        return
    file, size = TextFile(path, name, reading.source.encoding), path.stat().st_size
    for chunk in _text_chunks(file, reading):
        yield chunk, file.position / max(size, 1)


def file_extents(path: Path, name: str, reading: Reading) -> Iterator[tuple[Extent, float]] | None:
    """None if only a reader that starts at the top can find the records."""
    if _is_parquet(path):
        return parquet_extents(path, name, reading)
    with path.open("rb") as raw:
        if is_compressed(raw.read(8)) or codecs.lookup(reading.source.encoding).name != "utf-8":
            return None
    file = TextFile(path, name, reading.source.encoding)
    blocks = file.blocks()
    first = next(blocks)
    start = first.lstrip()
    if not _is_json(start, data_suffix(name), reading) or WRAPPER.match(start):
        return None
    return json_extents(
        path, next(record_chunks(file, chain([first], blocks), start, reading), None)
    )


def holds_documents(path: Path, name: str, reading: Reading) -> bool:
    """For a .txt file, which may as well hold JSON or a table."""
    if _is_parquet(path):
        return False
    file = TextFile(path, name, reading.source.encoding)
    if looks_like_json(next(file.blocks()).lstrip()):
        return False
    return _header(file, file.lines(file.blocks(), TITLE_LINES)[0], reading) is None


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as raw:
        return raw.read(4) == b"PAR1"


def _text_chunks(file: TextFile, reading: Reading) -> Iterator[Chunk]:
    blocks = file.blocks()
    first = next(blocks)
    blocks, start = chain([first], blocks), first.lstrip()
    if not first:
        reading.tally.add(_EMPTY_FILES, file.name)
    if not first or _is_json(start, data_suffix(file.name), reading):
        return record_chunks(file, blocks, start, reading)
    top, lines = file.lines(blocks, TITLE_LINES)
    if not (header := _header(file, top, reading)):
        return document_chunks(file, top, lines, reading)
    if data_suffix(file.name) == TEXT_SUFFIX:
        reading.tally.add(_TEXT_AS_TABLE, file.name, f"line {header.line}")
    return table_chunks(file, header, top, lines, reading)


def _is_json(start: bytes, suffix: str, reading: Reading) -> bool:
    if suffix == TEXT_SUFFIX:
        column = _NAME_ABOVE_LIST.match(start)  # a lone `messages` is a header, not a title
        return looks_like_json(start) and not (column and reading.knows([column[1].decode()]))
    if start.startswith(b"["):
        return suffix not in (".csv", ".tsv")
    return not start or start.startswith(b"{") or suffix in (".json", ".jsonl", ".ndjson")


def _header(file: TextFile, top: list[str], reading: Reading) -> TableHeader | None:
    """Only a .txt file may be without one."""
    csv.field_size_limit(limits.RECORD_BYTES)
    find = header_in_text if data_suffix(file.name) == TEXT_SUFFIX else find_header
    return find(file, top, reading)
