"""Holds the PyTorch reader against MindSpore's own `MindDataset`, value by value."""

from collections.abc import Iterable
from itertools import islice, zip_longest
from typing import Any

import msgspec
import numpy as np

from converters.checks.parity import streams
from converters.checks.parity.streams import Arrays, Order
from converters.core.files import PathName
from converters.mindrecord import index
from converters.mindrecord.header import ShardError, ShardHeader
from converters.mindrecord.scan import scan_rows
from converters.readers.shards import Shards
from converters.sets.locate import locate
from converters.vision.cells import IMAGES_COLUMN, unpack_images

_ROWS_DECODED = 4


class BatchDifference(msgspec.Struct, omit_defaults=True, kw_only=True):
    rank: int | None = None
    epoch: int | None = None
    step: int | None = None
    row: int | None = None
    column: str | None = None
    position: list[int] | None = None
    detail: str

    def __str__(self) -> str:
        places = msgspec.structs.asdict(self)
        del places["detail"]
        if self.position is not None:
            places["position"] = self.position[0] if len(self.position) == 1 else self.position
        where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
        return f"{where}: {self.detail}" if where else self.detail


class Parity(msgspec.Struct):
    rows: int
    batches: int
    columns: list[str]
    difference: BatchDifference | None


def check_parity(path: PathName, split: str = "train", order: Order | None = None) -> Parity:
    located = locate(path, split)
    try:
        shards, misplaced = Shards(located), None
    except index.MisplacedRows as error:
        # MindSpore goes by the index. Reading by the data file shows what difference that makes.
        misplaced = BatchDifference(detail=str(error))
        try:
            shards = Shards(located, _scanned_if_index_is_harmless)
        except ShardError:
            return Parity(0, 0, [], misplaced)

    both = streams.rows("mindspore", shards), streams.rows("torch", shards)
    rows, difference = _compare(*both)
    if difference:
        difference.row = rows
    result = Parity(rows, 0, shards.columns, difference or misplaced)
    if shards.image_processor and not result.difference:
        result.difference = _compare_pixels(shards)
    if order and not result.difference:
        theirs, ours = (
            streams.epochs("mindspore", shards, order),
            streams.epochs("torch", shards, order),
        )
        for (rank, epoch), *pair in zip(order.places(), theirs, ours, strict=True):
            steps, result.difference = _compare(*pair)
            result.batches += steps
            if difference := result.difference:
                difference.rank, difference.epoch, difference.step = rank, epoch, steps
                break
    return result


def _compare_pixels(shards: Shards) -> BatchDifference | None:
    """All images were equal as bytes. Decoding is slow, so only the first few go through it."""
    showing = (n for n, row in enumerate(shards) if unpack_images(row[IMAGES_COLUMN]))
    for row in islice(showing, _ROWS_DECODED):
        both = ([streams.image_batch(name, shards, row)] for name in streams.FRAMEWORKS)
        if difference := _compare(*both)[1]:
            difference.row = row
            return difference
    return None


def _scanned_if_index_is_harmless(path: Any, header: ShardHeader) -> Any:
    """An index that points at anything but whole records can crash MindSpore."""
    true, stored = scan_rows(path, header), index.stored_table(path, header)
    parts = slice(index.RAW_PAGE, index.GROUP), slice(index.GROUP, None)
    known = all({*map(tuple, stored[:, part])} <= {*map(tuple, true[:, part])} for part in parts)
    if not known or not np.array_equal(stored[:, index.ROW], true[:, index.ROW]):
        raise ShardError(path, "has an index that points between its records.")
    return true


def _compare(
    mindspore: Iterable[Arrays], torch: Iterable[Arrays]
) -> tuple[int, BatchDifference | None]:
    """How many items were equal, and what was wrong with the next."""
    count = 0
    for theirs, ours in zip_longest(mindspore, torch):
        if theirs is None or ours is None:
            return count, BatchDifference(
                detail=f"only {'MindSpore' if theirs else 'PyTorch'} has it"
            )
        for column in sorted({*theirs, *ours}):
            if difference := _compare_column(column, theirs.get(column), ours.get(column)):
                return count, difference
        count += 1
    return count, None


def _compare_column(column: str, theirs: Any, ours: Any) -> BatchDifference | None:
    if theirs is None or ours is None or theirs.shape != ours.shape:
        shapes = [getattr(values, "shape", "nothing") for values in (theirs, ours)]
        return BatchDifference(column=column, detail="MindSpore has {}, PyTorch {}".format(*shapes))
    if np.array_equal(theirs, ours, equal_nan=ours.dtype.kind == "f"):
        return None
    unequal = (theirs != ours) & ((theirs == theirs) | (ours == ours))
    position = tuple(np.argwhere(unequal)[0].tolist())
    detail = f"MindSpore reads {theirs[position]}, PyTorch {ours[position]}"
    return BatchDifference(column=column, position=list(position), detail=detail)
