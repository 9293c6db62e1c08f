"""A stored split read back as unpadded tokens, each with the record that it came from."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from converters.core.arrays import IGNORE, Batch, IntVector
from converters.core.errors import MindshardError
from converters.core.manifest import Manifest, sample_table_name
from converters.core.recipe import SPLITS
from converters.layouts.causal import CausalLayout
from converters.layouts.registry import LAYOUTS
from converters.layouts.stored import counted_labels
from converters.readers.shards import Shards, open_shards
from converters.sets.manifests import Output
from converters.sets.recorded import check_hash, trusted_output

_VALUES_PER_BATCH = 1 << 18


@dataclass(frozen=True)
class Segment:
    """The part of a sample that lies in one row. `labels[t]` belongs to `ids[t]`."""

    ids: IntVector
    labels: IntVector
    origin: tuple[int, int]  # the input's number, and the record's

    @property
    def is_all_trained(self) -> bool:
        """Nothing predicts the first token, so its label does not count."""
        return np.array_equal(self.ids[1:], self.labels[1:])


def refuse_damage(output: Output, split: str) -> None:
    """Every export starts with this: its files have no hashes that could show the damage later."""
    manifest = trusted_output(output.path).manifest
    for name in (*manifest.splits[split].shards, output.sidecar(sample_table_name(split)).name):
        if name not in manifest.files:
            raise MindshardError(f"{output.path}: is damaged: it does not list {name}.")
        check_hash(output.folder / name, manifest.files[name])


class StoredSplit:
    def __init__(self, shards: Shards) -> None:
        if shards.output is None or shards.samples is None:
            raise MindshardError(
                f"{shards.paths[0]}: has no manifest, so nothing says where its samples begin and "
                "end. Only a set from `mindshard convert` can be exported with --to."
            )
        output = shards.output
        refuse_damage(output, shards.split)
        output.require_settings("export it")
        self.shards, self.table, self.name = shards, shards.samples, shards.split
        self.manifest: Manifest = output.manifest
        self.layout = LAYOUTS[self.manifest.conventions.layout]
        if not isinstance(self.layout, CausalLayout):
            raise MindshardError(
                f"{output.folder}: is for an encoder and a decoder, and these files have no place "
                "for two separate texts. Convert with another --target."
            )
        if "images" in shards.names:
            raise MindshardError(f"{output.folder}: has images, and these files hold only tokens.")

    def place(self, segment: Segment) -> str:
        number, record = segment.origin
        return f"{self.manifest.inputs[number].name} record {record}"

    def rows(self, numbers: IntVector | None = None) -> Iterator[list[Segment]]:
        """Each row's segments. Those of a pair are its chosen and its rejected side."""
        numbers = np.arange(len(self.shards)) if numbers is None else numbers
        for start in range(0, len(numbers), self._rows_per_batch):
            rows = numbers[start : start + self._rows_per_batch]
            batch = self.shards.batch(rows)
            yield from (self._pairs if len(self.shards.sides) > 1 else self._texts)(rows, batch)

    @cached_property
    def _rows_per_batch(self) -> int:
        return max(1, _VALUES_PER_BATCH // sum(map(np.size, self.shards[0].values())))

    def _texts(self, rows: IntVector, batch: Batch) -> Iterator[list[Segment]]:
        names, bounds = self.shards.names, self.shards.sample_bounds
        tokens, targets = batch[names["tokens"]], counted_labels(batch, names)
        for row, ids, labels in zip(rows, tokens, targets, strict=True):
            entries = self.table[bounds[row] : bounds[row + 1]].tolist()
            edges = [start for _, start, *_ in entries] + [entries[-1][1] + entries[-1][2]]
            parts = [p for p in self.layout.parts(ids, labels, edges) if p.role != "padding"]
            segments = []
            for part, (*_, file, record) in zip(parts, entries, strict=True):
                own_ids, own_labels = part.ids, part.labels
                if part.last_target is not None:  # the row holds this token only as a label
                    own_ids = np.append(own_ids, part.last_target)
                    own_labels = np.append(own_labels, part.last_target)
                segments.append(Segment(own_ids, own_labels, (file, record)))
            yield segments

    def _pairs(self, rows: IntVector, batch: Batch) -> Iterator[list[Segment]]:
        for place, (*_, file, record) in enumerate(self.table[rows].tolist()):
            segments = []
            for names in self.shards.sides.values():
                side = {kind: batch[name][place] for kind, name in names.items()}
                is_real = side["attention_mask"] != 0
                labels = np.where(side["loss_mask"] != 0, side["labels"], IGNORE)
                segments.append(Segment(side["tokens"][is_real], labels[is_real], (file, record)))
            yield segments


def open_splits(path: str, split: str | None) -> list[StoredSplit]:
    """All splits of a set, unless `split` or the path itself names one."""
    first = StoredSplit(open_shards(path, split or "train"))
    output = first.shards.output
    assert output is not None
    named, own = Path(os.path.abspath(os.path.expanduser(path))), output.folder / "train"
    if split or first.name != "train" or named.is_relative_to(own):
        return [first]
    others = (name for name in SPLITS[1:] if name in first.manifest.splits)
    return [first, *(StoredSplit(open_shards(output.path, name)) for name in others)]
