"""One side during a comparison: its samples by number, and what has become of each."""

from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile

import numpy as np

from converters.checks.diff.matching import UNPAIRED
from converters.checks.diff.pairing import Rest
from converters.checks.diff.result import TokenExcerpt
from converters.checks.diff.sample import Sample
from converters.checks.diff.sides.base import Side
from converters.checks.diff.sketches import Runs
from converters.checks.diff.texts import Texts
from converters.core.arrays import IGNORE, IntVector
from converters.core.errors import MindshardError

_CONTEXT, _IDS_LISTED = 8, 64


def split_names(side: Side, other: Side) -> dict[str, str]:
    """The name under which each of a side's splits is compared."""
    if not (side.can_have_splits and other.can_have_splits):
        return dict.fromkeys(side.splits, "all")
    if side.names_splits:
        return {split: split for split in side.splits}
    has_one = other.names_splits and len(other.splits) == 1
    return {side.splits[0]: other.splits[0] if has_one else "train"}


class Compared:
    split: IntVector  # of each sample, as a place in `all_splits`
    partner: IntVector  # each sample's, among the other side's
    rest: Rest
    numbers: IntVector  # of the samples in `rest`

    def __init__(
        self, path: str, side: Side, names: dict[str, str], all_splits: list[str], texts: Texts
    ) -> None:
        self.path, self.side, self.texts = path, side, texts
        self.names, self.all_splits = names, all_splits
        self._ends: dict[str, int] = {}

    def samples(self) -> Iterator[tuple[int, Sample]]:
        count = 0
        for split, name in self.names.items():
            code = self.all_splits.index(name)
            for sample in self.side.samples(split):
                count += 1
                yield code, sample
            self._ends[split] = count

    def _own_split(self, number: int) -> str:
        split = next(split for split, end in self._ends.items() if number < end)
        return split or self.names[split]

    def counts(self) -> dict[str, int]:
        names = self.names.values()
        return {name: int((self.split == self.all_splits.index(name)).sum()) for name in names}

    def keep_unpaired(self, files: ExitStack, tokens: int, is_one_enough: bool) -> Runs:
        """Reads the side again."""
        self.rest = Rest(self.side, *(files.enter_context(TemporaryFile()) for _ in range(2)))  # noqa: SIM115
        is_kept, runs = self.partner == UNPAIRED, Runs(len(self.partner), tokens)
        self.numbers = np.flatnonzero(is_kept)[: 1 if is_one_enough else None].astype(np.int32)
        if len(self.numbers):
            for keeps, (_, sample) in zip(is_kept.data, self.samples(), strict=False):
                runs.add(sample, keeps)
                if keeps:
                    self.rest.samples.append(sample)
                    if is_one_enough:
                        break
        if len(self.rest.samples) != len(self.numbers):
            raise MindshardError(f"{self.path}: changed while it was read. Run it again.")
        self.rest.partner = np.full(len(self.numbers), UNPAIRED, np.int32)
        return runs

    def excerpt(self, place: int, sample: Sample, span: slice) -> TokenExcerpt:
        """`place` is the sample's in `rest`."""
        ids, labels, decoded = sample.ids, sample.labels[span], self.texts.decoded
        output = self.side.output
        return TokenExcerpt(
            split=self._own_split(int(self.numbers[place])),
            row=sample.row,
            file=output.manifest.inputs[sample.input].name if output else None,
            record=sample.record or None,
            start=span.start,
            tokens=len(labels),
            trained_tokens=int((labels != IGNORE).sum()),
            before=decoded(ids[max(0, span.start - _CONTEXT) : span.start]),
            text=decoded(ids[span]),
            after=decoded(ids[span.stop : span.stop + _CONTEXT]),
            ids=ids[span][:_IDS_LISTED].tolist(),
            labels=labels[:_IDS_LISTED].tolist(),
        )
