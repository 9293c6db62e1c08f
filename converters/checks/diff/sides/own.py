"""A set with a manifest. Its sample table gives the boundaries, so nothing is guessed."""

import hashlib
from collections.abc import Iterator
from functools import partial

from converters.checks.diff.sample import Sample, pair_sample, sample_of, seq2seq_sample
from converters.checks.diff.sides.base import Side
from converters.checks.diff.sides.pieces import Joiner
from converters.core.arrays import IntVector
from converters.export.segments import StoredSplit
from converters.layouts.base import Layout
from converters.layouts.stored import RowPart
from converters.readers.shards import open_shards
from converters.sets.manifests import Output


class OwnSide(Side):
    output: Output

    def __init__(self, output: Output, splits: list[str]) -> None:
        self.output, self.splits, self.compares_images = output, splits, True
        self.format = f"a mindshard set, {output.manifest.conventions.layout}"
        self._found: dict[str, int] = {}

    @property
    def has_images(self) -> bool:
        return "images" in self.output.manifest.conventions.columns.values()

    def samples(self, split: str) -> Iterator[Sample]:
        stored, count = StoredSplit(open_shards(self.output.path, split)), 0
        for sample in Joiner(stored, partial(self._segments, stored)).samples():
            count += 1
            yield sample
        self._found[split] = count

    def guesses(self) -> list[str]:
        written = {name: split.samples for name, split in self.output.manifest.splits.items()}
        return [
            f"The {split} rows do not show which pieces belong together. They were taken for "
            f"{found:,} samples, but {written[split]:,} were written."
            for split, found in self._found.items()
            if found != written[split]
        ]

    def _segments(self, split: StoredSplit, rows: IntVector) -> Iterator[Sample]:
        """One for each entry that these rows have in the sample table."""
        layout, width = split.layout, split.manifest.conventions.row_length
        for row, parts, origins, images in split.rows(rows):
            if parts[0].role == "input":
                segments = [seq2seq_sample(parts[0].ids, parts[1].ids, row)]
            elif parts[0].role == "chosen":
                segments = [pair_sample(*(sample_of(side.ids, side.labels, row) for side in parts))]
            else:
                segments = [_segment(part, row, layout, width) for part in parts]
            for segment, origin in zip(segments, origins, strict=True):
                segment.input, segment.record = origin
                if images and self.compares_images:
                    segment.images = hashlib.sha256(images).digest()
                yield segment


def _segment(part: RowPart, row: int, layout: Layout, width: int) -> Sample:
    segment = sample_of(*part.with_last_target(), row)
    if part.last_target is not None:
        segment.ends_in_label = True
    elif layout.labels_shifted:
        segment.is_open = layout.overlap > 0 or part.start + len(part.ids) == width
    return segment
