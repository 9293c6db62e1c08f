"""Many short records in two system calls, where `pread` takes one for each.

That saves at least a quarter of a shuffled epoch of `make_loader` at length 512.

The files are mapped, but this process never touches the maps: that would kill it with SIGBUS if a
file were cut short or its disk failed. The kernel copies from them into a file in memory, and
reports such faults as errors.
"""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress

from converters.core.arrays import IntVector
from converters.core.files.open_files import most_open

LONGEST_RECORD = 4096  # beyond this, the second copy costs what the calls would
_MOST_MAPPED = 8 << 30  # pages that were read count as resident, though they are the page cache's


class MappedFiles:
    """For one thread, and one pass in random order."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._maps = [_mapped(path) for path in paths]
        self._views = [memoryview(one) for one in self._maps]
        self._scratch = os.fdopen(os.memfd_create("records"), "r+b", buffering=0)

    def close(self) -> None:
        self._scratch.close()
        self._views, self._maps = [], []

    def joined(
        self, files: IntVector, offsets: IntVector, sizes: IntVector, margin: bytes
    ) -> bytes | None:
        """The records between two margins. None on any fault, for ordinary reads to explain."""
        views, scratch = self._views, self._scratch.fileno()
        extents = zip(files.tolist(), offsets.tolist(), (offsets + sizes).tolist(), strict=True)
        pieces = [views[file][start:end] for file, start, end in extents]
        size = int(sizes.sum()) + 2 * len(margin)
        with suppress(OSError):  # also for more pieces than one call takes
            is_whole = os.pwritev(scratch, [margin, *pieces, margin], 0) == size
            # Where a file was cut within a page, the rest of that page reads as zeros.
            if is_whole and all(one.size() >= len(one) for one in self._maps):
                return os.pread(scratch, size, 0)
        return None


def map_files(paths: Sequence[str]) -> MappedFiles | None:
    """None where the system cannot, or where they are too large. Each map holds a descriptor."""
    if hasattr(os, "memfd_create") and len(paths) <= most_open():
        with suppress(OSError, ValueError):
            if sum(map(os.path.getsize, paths)) <= _MOST_MAPPED:
                return MappedFiles(paths)
    return None


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb", buffering=0) as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.madvise(mmap.MADV_RANDOM)  # or a miss would fetch far more than its record
    return mapped
