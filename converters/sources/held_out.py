"""The items of a test set, for `--decontaminate`: every text of each record, whatever its form."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from converters.core.errors import MalformedRecord, MindshardError
from converters.core.notices import Notices
from converters.core.recipe import Source
from converters.sources.containers.chunks import parse_json
from converters.sources.containers.extents import Extent
from converters.sources.feed import feed
from converters.sources.fields import fold
from converters.sources.forms.dialogue_fields import SYSTEM_FIELDS, TOOL_FIELDS
from converters.sources.inputs import find_inputs
from converters.sources.leftovers import is_metadata, is_prose

_NAME = re.compile(r"\w+", re.ASCII)
# These say how a task is put, and many sets have the same.
_NOT_THE_TASK = (*SYSTEM_FIELDS, *TOOL_FIELDS)


def items_of(source: Source, base: Path, notices: Notices) -> Iterator[tuple[str, list[str]]]:
    """Each record's place and texts."""
    inputs = [
        replace(
            entry, reading=replace(entry.reading, check_header=_any_header, is_transformed=True)
        )
        for entry in find_inputs(
            [msgspec.structs.replace(source, into="test")], base, {}, None, notices
        )
    ]
    counts, ignored = [0] * len(inputs), set(map(fold, source.ignore_fields))
    for piece in feed(inputs, may_have_images=False):
        assert not isinstance(piece.chunk, Extent)
        for record in piece.chunk.records():
            counts[piece.input] += 1
            place = f"{inputs[piece.input].name}, record {counts[piece.input]}"
            if isinstance(record, MalformedRecord):
                raise MindshardError(f"{place}: {record}.")
            texts = list(_texts_in(record, ignored))
            if counts[piece.input] == 1 and isinstance(record, dict):
                # A table may have no header, as MMLU's. Then its first row was taken for one.
                texts += (name for name in map(str, record) if not _NAME.fullmatch(name))
            yield place, texts
    if not any(counts):
        raise MindshardError(f"{source.title}: has no records.")


def _any_header(names: list[str]) -> None:
    if len(names) < 2 and not "".join(names).strip().isidentifier():
        raise MalformedRecord("it has no column with a name")


def _texts_in(value: Any, ignored: set[str]) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("[", "{")):  # a table's cell may hold JSON
        parsed = parse_json(value.encode(errors="surrogatepass"))
        value = parsed if isinstance(parsed, list | dict) else value
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, ignored)
    elif isinstance(value, dict):
        fields = {fold(name): inner for name, inner in value.items()}
        if fold(fields.get("role", fields.get("from"))) in ("system", "developer"):
            return
        for name, inner in fields.items():
            is_label = (
                is_metadata(name)
                and name != "source"
                and isinstance(inner, str)
                and not is_prose(inner)
            )
            if not (name in ignored or is_label or name in _NOT_THE_TASK):
                yield from _texts_in(inner, ignored)
