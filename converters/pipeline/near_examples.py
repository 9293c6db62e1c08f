"""Some near copies with their originals, saved with the set so that the report can show them."""

from collections.abc import Iterator

import numpy as np

from converters.core.arrays import evenly_spaced
from converters.core.files.open_files import OpenFiles
from converters.core.rejects import NearPair, ShownRecord
from converters.layouts.rows import Rows
from converters.pipeline.plan.near_copies import NearCopies
from converters.pipeline.plan.samples import Samples
from converters.pipeline.spool import Spool

_MOST_PAIRS, _MOST_TOKENS = 8, 4096


def near_examples(near: NearCopies, samples: Samples, spool: Spool) -> Iterator[NearPair]:
    """From the least alike, which show whether the threshold is right, to the most."""
    order, files = near.percent_alike.argsort(kind="stable"), OpenFiles()

    def shown(number: int) -> ShownRecord:
        rows = Rows.one_for_each(0, samples.sizes(np.array([number])))
        _, pairs, _ = spool.of_rows(rows).read(slice(0, 1), files)
        return ShownRecord(*samples.origin(number), pairs[:_MOST_TOKENS, 0].tolist())

    for place in order[evenly_spaced(len(order), _MOST_PAIRS)]:
        copy, original = shown(near.copies[place]), shown(near.originals[place])
        yield NearPair(original, copy, int(near.percent_alike[place]))
