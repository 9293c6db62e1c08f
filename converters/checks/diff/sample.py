"""A sample in the one form in which both sides are compared."""

from dataclasses import dataclass, replace

import numpy as np

from converters.core.arrays import IGNORE, IntVector, TokenIds
from converters.layouts.stored import trained_end

SEPARATOR = -1  # between a pair's two sides, or an encoder's input and its labels


@dataclass(slots=True)
class Sample:
    """Whole, unpadded and not shifted. Nothing predicts the first token, so it has no label."""

    ids: TokenIds
    labels: TokenIds
    row: int
    is_open: bool = False  # its row may have had no place for a last, untrained token
    trains_padding: bool = False
    images: bytes = b""  # their hash
    input: int = 0  # among the manifest's inputs
    record: int = 0  # from 1, if it is known
    ends_in_label: bool = False  # its row may hold its last token only as a label

    def closed_like(self, other: "Sample") -> "Sample":
        """With the last token of `other`, if that may be the one that its row left out."""
        if self.ends_in_label and IGNORE != self.labels[-1] == other.labels[-1] != other.ids[-1]:
            return replace(self, ids=np.append(self.ids[:-1], other.ids[-1]))
        if not self.is_open:
            return self
        end = self.ids[-2:]
        ends_before = np.array_equal(end, other.ids[-3:-1]) and end[-1] != other.ids[-1]
        if not (ends_before or np.array_equal(self.ids, other.ids[:-1])):
            return self
        ids, labels = np.append(self.ids, other.ids[-1]), np.append(self.labels, np.int32(IGNORE))
        return replace(self, ids=ids, labels=labels, is_open=False)


def sample_of(ids: IntVector, labels: IntVector, row: int) -> Sample:
    own_labels = labels.astype(np.int32)
    own_labels[:1] = IGNORE
    return Sample(np.ascontiguousarray(ids, np.int32), own_labels, row)


def seq2seq_sample(inputs: IntVector, labels: IntVector, row: int) -> Sample:
    ids = np.concatenate([inputs, [SEPARATOR], labels])
    return sample_of(ids, np.concatenate([np.full(len(inputs) + 1, IGNORE), labels]), row)


def pair_sample(chosen: Sample, rejected: Sample) -> Sample:
    """A side ends with its last scored token, since most formats for pairs hold no more."""
    first, second = (slice(trained_end(side.labels) or None) for side in (chosen, rejected))
    ids = np.concatenate([chosen.ids[first], [SEPARATOR], rejected.ids[second]])
    labels = np.concatenate([chosen.labels[first], [IGNORE], rejected.labels[second]])
    pair = sample_of(ids, labels, chosen.row)
    pair.trains_padding = chosen.trains_padding or rejected.trains_padding
    return pair
