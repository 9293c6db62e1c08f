"""Parity between hosts: one framework's view as a small file, checked with the other elsewhere."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from converters.checks.parity import streams
from converters.checks.parity.compare import BatchDifference, Parity
from converters.checks.parity.streams import Arrays, Framework, Order
from converters.core.errors import MindshardError
from converters.readers.shards import Shards

_MARKS = 64  # running hashes per stream, to say roughly where a difference starts


class Stream(msgspec.Struct, frozen=True):
    count: int
    marks: list[str]


class Digest(msgspec.Struct, frozen=True):
    digest_version: Literal[1]
    framework: Framework
    columns: list[str]
    order: Order | None
    rows: Stream
    epochs: list[Stream]  # one for each of `order.places()`


def take_digest(shards: Shards, framework: Framework, order: Order | None) -> Digest:
    rows = _hashed(streams.rows(framework, shards), _spacing(len(shards)))
    epochs = []
    if order:
        spacing = _step_spacing(len(shards), order)
        epochs = [_hashed(batches, spacing) for batches in streams.epochs(framework, shards, order)]
    return Digest(1, framework, shards.columns, order, rows, epochs)


def _spacing(count: int) -> int:
    return count // _MARKS + 1


def _step_spacing(rows: int, order: Order) -> int:
    """All ranks and epochs share the marks, so that the file stays small."""
    return _spacing(rows * order.epochs // order.batch_size)


def _hashed(items: Iterable[Arrays], spacing: int) -> Stream:
    digest, marks, count = hashlib.sha256(), [], 0
    for count, item in enumerate(items, 1):
        for name, values in sorted(item.items()):
            digest.update(f"{name}{values.shape}".encode())
            digest.update(values.astype("<f8" if values.dtype.kind == "f" else "<i8").tobytes())
        if count % spacing == 0:
            marks.append(digest.hexdigest()[:8])
    return Stream(count, [*marks, digest.hexdigest()])


def read_digest(path: Path) -> Digest:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Digest)
    except ValueError as error:
        raise MindshardError(f"{path}: is not a file from --write-digest: {error}.") from error


def compare_digests(saved: Digest, here: Digest) -> Parity:
    batches = sum(epoch.count for epoch in here.epochs)
    return Parity(here.rows.count, batches, here.columns, _first_difference(saved, here))


def _first_difference(saved: Digest, here: Digest) -> BatchDifference | None:
    if (saved.rows.count, saved.columns) != (here.rows.count, here.columns):
        return BatchDifference(
            detail=f"the digest has {saved.rows.count:,} rows of {saved.columns}, "
            f"this host {here.rows.count:,} of {here.columns}"
        )
    if saved.rows != here.rows:
        first, detail = _first_unequal(saved.rows, here.rows, _spacing(here.rows.count), "row")
        return BatchDifference(row=first, detail=detail)
    if len(saved.epochs) != len(here.epochs):
        return BatchDifference(detail="the digest lacks some of its epochs")
    if order := here.order:
        for (rank, epoch), theirs, ours in zip(
            order.places(), saved.epochs, here.epochs, strict=True
        ):
            if theirs != ours:
                first, detail = _first_unequal(
                    theirs, ours, _step_spacing(here.rows.count, order), "step"
                )
                return BatchDifference(rank=rank, epoch=epoch, step=first, detail=detail)
    return None


def _first_unequal(saved: Stream, here: Stream, spacing: int, unit: str) -> tuple[int, str]:
    pairs = zip(saved.marks, here.marks, strict=False)
    first = spacing * next((number for number, (a, b) in enumerate(pairs) if a != b), 0)
    later = f", or one of the next {spacing - 1:,}," if spacing > 1 else ""
    return first, f"this {unit}{later} is not as the digest has it"
