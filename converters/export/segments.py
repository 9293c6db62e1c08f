"""A stored split read back as unpadded tokens, each with the record that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from converters.core.arrays import Batch, IntVector
from converters.core.errors import MindshardError
from converters.core.manifest import Manifest
from converters.export.splits import open_checked
from converters.layouts.causal import CausalLayout
from converters.layouts.packing import rows_of_bins
from converters.layouts.registry import LAYOUTS
from converters.layouts.stored import RowPart, counted_labels
from converters.readers.shards import Shards

_VALUES_PER_BATCH = 1 << 18

Origin = tuple[int, int]  # the input's number, and the record's


def origin_key(input: Any, record: Any) -> Any:
    """One number that sorts as the origin does. For integers, or for arrays of int64."""
    return input << 32 | record


@dataclass(slots=True)
class Segment:
    """The part of a sample that lies in one row. `labels[t]` belongs to `ids[t]`."""

    ids: IntVector
    labels: IntVector
    origin: Origin

    @property
    def is_all_trained(self) -> bool:
        """Nothing predicts the first token, so its label does not count."""
        return np.array_equal(self.ids[1:], self.labels[1:])


class StoredRow(NamedTuple):
    number: int
    parts: list[RowPart]  # with no padding
    origins: list[Origin]  # of its samples; a pair is one, and so are an encoder's two texts
    images: bytes


class StoredSplit:
    def __init__(self, shards: Shards) -> None:
        assert shards.output and shards.samples is not None
        self.shards, self.table, self.name = shards, shards.samples, shards.split
        self.manifest: Manifest = shards.output.manifest
        self.layout = LAYOUTS[self.manifest.conventions.layout]
        usual = sum(len(v) if isinstance(v, bytes) else np.size(v) for v in shards[0].values())
        self._rows_per_batch = max(1, _VALUES_PER_BATCH // usual)

    def place(self, segment: Segment) -> str:
        number, record = segment.origin
        return f"{self.manifest.inputs[number].name} record {record}"

    def origin_keys(self) -> IntVector:
        """For each entry in the sample table."""
        keys: IntVector = origin_key(self.table["file"].astype(np.int64), self.table["record"])
        return keys

    def full_packs(self) -> IntVector:
        """The rows that one segment fills, such as a long document's pieces before its last.

        The packer takes these first, and in order, so the order of its bins is that of the text.
        """
        recipe, is_full = self.manifest.recipe, np.zeros(len(self.shards), np.bool_)
        is_full[self.table["row"][self.table["length"] == recipe.seq_length]] = True
        by_bin = rows_of_bins(recipe.seed, len(self.shards))
        return by_bin[is_full[by_bin]]

    def segments(self, numbers: IntVector | None = None) -> Iterator[list[Segment]]:
        """Of each row. Those of a pair are its chosen and its rejected side."""
        for row in self.rows(np.arange(len(self.shards)) if numbers is None else numbers):
            parts = zip(row.parts, row.origins * self.layout.sequences_per_sample, strict=True)
            yield [Segment(*part.with_last_target(), origin) for part, origin in parts]

    def rows(self, numbers: IntVector) -> Iterator[StoredRow]:
        names, bounds = self.shards.names, self.shards.sample_bounds
        for start in range(0, len(numbers), self._rows_per_batch):
            rows = numbers[start : start + self._rows_per_batch]
            batch = self.shards.batch(rows)
            spans = zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True)
            entries = [self.table[first:last].tolist() for first, last in spans]
            is_paired = self.layout.sequences_per_sample > 1
            parts = self._pairs(batch) if is_paired else self._texts(batch, entries)
            origins = ([entry[3:] for entry in own] for own in entries)
            images = batch[names["images"]] if "images" in names else repeat(b"")
            yield from map(StoredRow, rows.tolist(), parts, origins, images)

    def _texts(self, batch: Batch, entries: list[list[tuple[int, ...]]]) -> Iterator[list[RowPart]]:
        names = self.shards.names
        tokens, targets = batch[names["tokens"]], counted_labels(batch, names)
        for ids, labels, own in zip(tokens, targets, entries, strict=True):
            edges = [entry[1] for entry in own] + [own[-1][1] + own[-1][2]]
            yield [part for part in self.layout.parts(ids, labels, edges) if part.role != "padding"]

    def _pairs(self, batch: Batch) -> Iterator[list[RowPart]]:
        """By the masks: the sample table has only the longer side's length."""
        sides = []
        for role, names in self.shards.sides.items():
            ids, labels = batch[names["tokens"]], counted_labels(batch, names)
            rows = zip(ids, labels, batch[names["attention_mask"]] != 0, strict=True)
            sides.append([RowPart(role, 0, i[is_real], own[is_real]) for i, own, is_real in rows])
        return map(list, zip(*sides, strict=True))


def open_splits(path: str, split: str | None) -> list[StoredSplit]:
    """For files that hold only the tokens of a causal model."""
    sets = open_checked(path, split)
    if (output := sets[0].output) is None:
        raise MindshardError(
            f"{sets[0].paths[0]}: has no manifest, so nothing says where its samples begin and "
            "end. Only a set from `mindshard convert` can be exported with --to."
        )
    output.require_settings("export it")
    if not isinstance(sets[0].row_layout, CausalLayout):
        raise MindshardError(
            f"{output.folder}: is for an encoder and a decoder, and these files have no place "
            "for two separate texts. Convert with another --target."
        )
    if "images" in sets[0].names:
        raise MindshardError(f"{output.folder}: has images, and these files hold only tokens.")
    return list(map(StoredSplit, sets))
