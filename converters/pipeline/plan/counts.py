"""The one place that counts items. One is kept as long as any of its samples is."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from converters.core.arrays import BoolVector, IntVector
from converters.core.manifest import Counts, SourceCounts
from converters.core.notices import Notice
from converters.pipeline.plan.samples import SAMPLES_DROPPED, Samples


class Drop(NamedTuple):
    """Samples that were encoded, but that the plan leaves out."""

    reason: Notice
    samples: IntVector
    are_whole_items: bool  # each then stands for all the samples of its item


def drops_of(
    samples: Samples, left_out: list[tuple[Notice, IntVector]]
) -> tuple[list[Drop], BoolVector]:
    """With the samples that stay."""
    is_kept, starts_item = np.ones(len(samples), np.bool_), samples.table["starts_item"]
    for _, numbers in left_out:
        is_kept[numbers] = False
    keeps_item = _keeps_item(samples, is_kept)
    drops = []
    for reason, numbers in left_out:
        drops.append(Drop(reason, numbers[starts_item[numbers] & ~keeps_item[numbers]], True))
        drops.append(Drop(reason, numbers[keeps_item[numbers]], False))
    return [drop for drop in drops if len(drop.samples)], is_kept


def _keeps_item(samples: Samples, is_kept: BoolVector) -> BoolVector:
    """For each sample, whether any of its item's stays."""
    starts_item = samples.table["starts_item"]
    if starts_item.all():
        return is_kept
    item = starts_item.cumsum() - 1
    return np.isin(item, item[is_kept])


def counts_of(samples: Samples, drops: list[Drop], is_kept: BoolVector, names: list[str]) -> Counts:
    dropped, notes = samples.totals.dropped.copy(), samples.totals.notes.copy()
    for drop in drops:
        if drop.are_whole_items:
            by_source = enumerate(np.bincount(samples.source[drop.samples]).tolist())
            dropped += Counter({(source, drop.reason): count for source, count in by_source})
        else:
            notes[SAMPLES_DROPPED] += len(drop.samples)
    by_reason, in_source = Counter[str](), Counter[int]()
    for (source, reason), count in dropped.items():
        by_reason[reason.code] += count
        in_source[source] += count
    counts_as_kept = samples.table["starts_item"] & _keeps_item(samples, is_kept)
    kept = np.bincount(samples.source[counts_as_kept], minlength=len(names)).tolist()
    lost = samples.table["lost"][is_kept]
    return Counts(
        read=sum(kept) + dropped.total(),
        kept=sum(kept),
        dropped=dict(sorted(by_reason.items())),
        notes=dict(sorted((note.code, count) for note, count in notes.items())),
        forms=dict(samples.totals.forms.most_common()),
        cut=int(np.count_nonzero(lost)),
        tokens_cut=int(lost.sum()),
        sources=[
            SourceCounts(name, kept[n] + in_source[n], kept[n]) for n, name in enumerate(names)
        ],
    )
