"""`inspect` on another tool's tokenised records: each is a row, as `convert` would read it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from converters.core.errors import MalformedRecord, MindshardError
from converters.core.notices import Notices
from converters.core.recipe import Source
from converters.layouts.stored import RowPart
from converters.layouts.tokenised import IDS, Unpacked
from converters.preview.decoding import decode
from converters.preview.detokenizer import Detokenizer
from converters.preview.inspect import ColumnInfo, DecodedRow, Inspection, Overview, rows_in
from converters.sources.fields import folded, wrong_kind
from converters.sources.forms.form import Fields
from converters.sources.forms.tokenised import TOKENISED, unpacked_record
from converters.sources.inputs import BaseInput, StreamInput, find_inputs


def inspect_records(
    path: str, split: str, spans: list[tuple[int, int]], detokenizer: Detokenizer
) -> Inspection:
    source = Source(path=path, form=TOKENISED, split=None if split == "train" else split)
    inputs = find_inputs([source], Path(), {}, None, Notices())
    entry = next((entry for entry in inputs if entry.split == split), None)
    if entry is None or not (count := _count(entry)):
        raise MindshardError(f"{path} has no records in a split {split!r}.")
    tokenizer = detokenizer.tokenizer
    pad = tokenizer.pad if tokenizer and tokenizer.pad != tokenizer.eos else None
    numbers = rows_in(count, spans or [(0, 2)])
    wanted, records = set(numbers), islice(_records(entry), max(numbers) + 1)
    read = {n: _unpacked(entry, n, record, pad) for n, record in enumerate(records) if n in wanted}
    first, columns = read[numbers[0]]
    if first.packed_by and not spans:
        numbers = numbers[:1]
    warnings = [f"Row {n}: {guess.value}." for n in numbers for guess in read[n][0].guesses]
    layout = ", labels shifted" if first.was_shifted else ""
    layout += f", packed by {' and '.join(first.packed_by)}" if first.packed_by else ""
    overview = Overview(
        split=split,
        rows=count,
        shards=1,
        layout=TOKENISED + layout,
        columns=[ColumnInfo(name, "list", None) for name in sorted(columns)],
        counts=None,
        totals=None,
        warnings=warnings + [str(detokenizer.warning)] * bool(detokenizer.warning),
    )
    return Inspection(overview, [_decoded(n, read[n][0], detokenizer) for n in numbers])


def _records(entry: BaseInput) -> Iterator[Any]:
    return (record for chunk, _ in entry.unhashed_chunks() for record in chunk.records())


def _count(entry: BaseInput) -> int:
    if isinstance(entry, StreamInput) and entry.count is not None:
        return entry.count
    undecoded = replace(entry, reading=replace(entry.reading, token_columns=lambda _: []))
    return sum(len(chunk.records()) for chunk, _ in undecoded.unhashed_chunks())


def _unpacked(
    entry: BaseInput, number: int, record: Any, pad: int | None
) -> tuple[Unpacked, Fields]:
    try:
        if isinstance(record, MalformedRecord):
            raise record
        if not isinstance(record, dict):
            raise wrong_kind("record", record, "an object")
        if IDS not in folded(record):
            raise MalformedRecord(f"it has no {IDS}. To see text as tokens, use convert --dry-run")
        return unpacked_record(folded(record), pad)
    except MalformedRecord as fault:
        raise MindshardError(f"{entry.name}, record {number + 1}: {fault}.") from fault


def _decoded(number: int, found: Unpacked, detokenizer: Detokenizer) -> DecodedRow:
    parts = [
        decode(RowPart("sample", 0, ids, labels, is_first_predicted=False), detokenizer)
        for ids, labels in found.samples
    ]
    tokens, trained = sum(p.tokens for p in parts), sum(p.trained_tokens for p in parts)
    return DecodedRow(number, tokens, trained, found.padding, parts, [], {})
