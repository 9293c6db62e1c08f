"""What a set holds: its schema, its counts, and chosen rows decoded."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from converters.core.errors import MindshardError
from converters.core.manifest import Counts, Split
from converters.core.notices import warning
from converters.preview.decoding import DecodedPart, decode
from converters.preview.detokenizer import Detokenizer
from converters.preview.row_parts import has_tokens, parts_of
from converters.readers.shards import Shards
from converters.vision.cells import unpack_images

_NO_TOKENS = warning(
    "no_tokens",
    "No text can be shown: that needs input_ids, and any labels, as integers.",
    manual="Read the columns with `--json`.",
)
_NO_MANIFEST = warning(
    "no_manifest",
    "There is no manifest: layout and padding are inferred from the rows.",
    manual="If mindshard wrote the set, copy its `manifest.json` too.",
)
_UNKNOWN_LABELS = warning(
    "unknown_labels",
    "The labels are not the input_ids, in place or shifted by one.",
    manual="Check the converter that wrote them, with `mindshard doctor`.",
)

_VALUES_SHOWN, _CHARACTERS_SHOWN = 16, 200


class ColumnInfo(msgspec.Struct, frozen=True):
    name: str
    type: str
    shape: tuple[int, ...] | None  # in the first row


class Overview(msgspec.Struct, frozen=True):
    """`counts` and `totals` come from the manifest, which a foreign set lacks."""

    split: str
    rows: int
    shards: int
    layout: str | None
    columns: list[ColumnInfo]
    counts: Counts | None
    totals: Split | None
    warnings: list[str]


class DecodedRow(msgspec.Struct, frozen=True):
    number: int
    tokens: int
    trained_tokens: int
    padding: int
    parts: list[DecodedPart]
    image_bytes: list[int]
    other_columns: dict[str, str]


class Inspection(msgspec.Struct, frozen=True):
    overview: Overview
    rows: list[DecodedRow]


def overview(shards: Shards, detokenizer: Detokenizer) -> Overview:
    manifest, first = shards.output and shards.output.manifest, shards[0] if len(shards) else {}
    columns = [
        ColumnInfo(name, column.type, column.shape and getattr(first.get(name), "shape", None))
        for name, column in sorted(shards.schema.columns.items())
    ]
    warnings = list(manifest.warnings) if manifest else []
    layout = shards.layout if has_tokens(shards) and len(shards) else None
    if not has_tokens(shards):
        warnings.append(str(_NO_TOKENS))
    elif not manifest:
        warnings.append(str(_NO_MANIFEST))
        if layout is None:
            warnings.append(str(_UNKNOWN_LABELS))
    if detokenizer.warning and has_tokens(shards):
        warnings.append(str(detokenizer.warning))
    counts, totals = (manifest.counts, manifest.splits[shards.split]) if manifest else (None, None)
    size = len(shards), len(shards.paths)
    return Overview(shards.split, *size, layout, columns, counts, totals, warnings)


def decode_rows(
    shards: Shards, detokenizer: Detokenizer, numbers: Iterable[int]
) -> Iterable[DecodedRow]:
    understood = set(shards.names.values()) if has_tokens(shards) else set()
    for number in numbers:
        row = shards[number]
        stored = parts_of(shards, number, row, detokenizer.eos) if understood else []
        parts = [decode(part, detokenizer) for part in stored]
        images = unpack_images(row[shards.names["images"]]) if "images" in shards.names else []
        yield DecodedRow(
            number=number,
            tokens=sum(part.tokens for part in parts if part.role != "padding"),
            trained_tokens=sum(part.trained_tokens for part in parts),
            padding=sum(part.tokens for part in parts if part.role == "padding"),
            parts=parts,
            image_bytes=[len(image) for image in images],
            other_columns={k: _glimpse(value) for k, value in row.items() if k not in understood},
        )


def rows_in(count: int, spans: list[tuple[int, int]]) -> list[int]:
    """Each span includes its ends, and may pass the last row. A negative row counts from there."""
    numbers: list[int] = []
    for first, last in spans:
        if not -count <= first < count:
            raise MindshardError(
                f"There is no row {first:,}: the split has {count:,}, counted from 0."
            )
        numbers += [first % count] if first < 0 else range(count)[first : last + 1]
    return numbers


def rows_with_record(shards: Shards, record: int) -> list[int]:
    if shards.samples is None:
        raise MindshardError("--record needs a set's manifest, and this has none. Use --rows.")
    numbers: list[int] = np.unique(
        shards.samples["row"][shards.samples["record"] == record]
    ).tolist()
    if not numbers:
        raise MindshardError(
            f"No row of the {shards.split} split holds a record {record:,}. "
            "Look for it in the rejects file, or in another --split."
        )
    return numbers


def shortened(text: str, characters: int) -> str:
    return text[:characters] + "…" * (len(text) > characters)


def _glimpse(value: Any) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if isinstance(value, str):
        return shortened(value, _CHARACTERS_SHOWN)
    values = value.ravel()
    return " ".join(map(str, values[:_VALUES_SHOWN])) + " …" * (len(values) > _VALUES_SHOWN)
