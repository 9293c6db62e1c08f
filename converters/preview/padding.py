"""What another length, packing or more pack slots would save. The figures come from the packer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from converters.core.arrays import IntVector
from converters.core.manifest import Manifest
from converters.core.wording import counted
from converters.layouts.causal import CausalLayout
from converters.layouts.registry import LAYOUTS
from converters.layouts.rows import RowSettings, SampleSizes
from converters.layouts.targets import PACKED

_MOSTLY, _WORTH_SAYING = 0.5, 0.9
_MOST_SAMPLES = 20_000  # of more, an even selection is packed


def padding_advice(manifest: Manifest, stored_lengths: dict[str, IntVector]) -> Iterator[str]:
    """For the train split. `stored_lengths` has the positions that each sample fills, by split."""
    recipe, train = manifest.recipe, manifest.splits["train"]
    layout, padding = LAYOUTS[manifest.conventions.layout], 1 - train.tokens / train.positions
    is_wasteful = train.rows > 1 and padding > (0.1 if layout.is_packed else _MOSTLY)
    if not (is_wasteful and isinstance(layout, CausalLayout)):
        return
    step = -(-len(stored_lengths["train"]) // _MOST_SAMPLES)
    lengths = stored_lengths["train"][::step].astype(np.int64) + layout.overlap  # and last target
    settings = RowSettings(recipe.seq_length, pack_slots=recipe.pack_slots)

    def saving(option: str, rows: int, width: int) -> Iterator[str]:
        positions = rows * width
        if positions < _WORTH_SAYING * train.positions:
            share = 1 - positions / train.positions
            size = counted(rows, "row")
            yield f"  {option} would save {share:.0%} of the positions, in about {size}."

    longest = max(int(own.max()) for own in stored_lengths.values())
    shorter = 1 << max(4, (longest - 1).bit_length())
    if not layout.is_packed:
        yield from saving(
            f"--seq-length {shorter}, which cuts nothing more,",
            train.rows,
            shorter * layout.sequences_per_sample,
        )
    if layout.sequences_per_sample > 1:
        return
    slots = 1 << (2 * recipe.seq_length // max(1, int(lengths.mean()))).bit_length()
    slots = max(recipe.pack_slots, min(slots, recipe.seq_length))
    options = [f"--target {PACKED}"] * (not layout.is_packed)
    options += [f"--pack-slots {slots}"] * (slots > recipe.pack_slots)
    if options and "images" not in manifest.conventions.columns.values():
        numbers = np.arange(len(lengths))
        samples = SampleSizes(
            numbers, lengths[:, None], numbers * 0, numbers < 0, lengths, numbers * 0
        )
        rows = len(LAYOUTS[PACKED].arrange(samples, replace(settings, pack_slots=slots))) * step
        where = "" if layout.is_packed else ", for an mcore model,"
        yield from saving(" ".join(options) + where, rows, recipe.seq_length)
