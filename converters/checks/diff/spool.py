"""The samples that have no exact partner wait on disk, so that memory does not grow with tokens."""

import os
import struct
from array import array
from typing import IO

import numpy as np

from converters.checks.diff.sample import Sample

_HEADER = struct.Struct("<IQII????")
_IMAGE_HASH = 32
_OWN_ID = -1  # no label has this value


class SampleSpool:
    """Labels are stored as runs, since most are their own token or untrained."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offsets = file, array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, sample: Sample) -> None:
        ids = sample.ids
        flags = sample.is_open, sample.trains_padding, sample.ends_in_label, bool(sample.images)
        labels = np.where(sample.labels == ids, np.int32(_OWN_ID), sample.labels)
        changes = (labels[1:] != labels[:-1]).nonzero()[0]
        edges = np.empty(len(changes) + 2, np.int32)
        edges[0], edges[1:-1], edges[-1] = -1, changes, len(ids) - 1
        header = _HEADER.pack(len(ids), sample.row, sample.input, sample.record, *flags)
        runs = labels[edges[1:]].data, (edges[1:] - edges[:-1]).data
        written = self._file.write(b"".join([header, sample.images, ids.data, *runs]))
        self._offsets.append(self._offsets[-1] + written)

    def __getitem__(self, number: int) -> Sample:
        self._file.flush()
        start = self._offsets[number]
        data = os.pread(self._file.fileno(), self._offsets[number + 1] - start, start)
        length, row, input, record, *flags = _HEADER.unpack_from(data)
        is_open, trains_padding, ends_in_label, has_images = flags
        first = _HEADER.size
        images = data[first : first + _IMAGE_HASH * has_images]
        values = np.frombuffer(data, np.int32, offset=first + len(images))
        ids, middle = values[:length], (len(values) + length) // 2
        labels = values[length:middle].repeat(values[middle:])
        labels = np.where(labels == _OWN_ID, ids, labels)
        return Sample(
            ids, labels, row, is_open, trains_padding, images, input, record, ends_in_label
        )
