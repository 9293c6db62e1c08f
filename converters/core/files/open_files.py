"""Positioned reads from any number of files, within the limit on descriptors."""

import os
import resource
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError

_MOST_OPEN = 128


def most_open() -> int:
    """An eighth of what the process may open: it can have several sets, and other files too."""
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_OPEN if allowed == resource.RLIM_INFINITY else min(_MOST_OPEN, allowed // 8)


def make_room_for(descriptors: int, user: str) -> None:
    """For a library that keeps all of its files open: raises the soft limit if that is needed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or descriptors <= soft // 2:
        return
    most = soft + descriptors if hard == resource.RLIM_INFINITY else min(hard, soft + descriptors)
    if descriptors >= most:
        raise MindshardError(
            f"{user} would keep {descriptors:,} files open, and this process may open {hard:,}. "
            "Raise `ulimit -n`, or write fewer shards with `mindshard reshard --shards N`."
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class _Descriptor:
    """Closes when its last user lets go, so eviction cannot close it under another thread."""

    number = -1

    def __init__(self, path: str) -> None:
        self.number = os.open(path, os.O_RDONLY)

    def __del__(self, close=os.close) -> None:  # type: ignore[no-untyped-def]
        if self.number >= 0:
            close(self.number)


class OpenFiles:
    """`pread` shares no file position, so forked workers can use inherited descriptors."""

    def __init__(self) -> None:
        self._descriptor = lru_cache(most_open())(_Descriptor)

    def __reduce__(self) -> tuple[type["OpenFiles"], tuple[()]]:
        return OpenFiles, ()

    def read(self, path: str, offset: int, size: int) -> bytes:
        descriptor = self._descriptor(path)
        return os.pread(descriptor.number, size, offset)

    def read_many(
        self,
        paths: Sequence[str] | Mapping[int, str],
        files: IntVector,
        offsets: IntVector,
        sizes: IntVector,
    ) -> list[bytes]:
        """`files` are keys into `paths`. Each is opened once, whatever the order."""
        order = files.argsort(kind="stable")
        starts, lengths = offsets[order].tolist(), sizes[order].tolist()
        counts, first = sorted(Counter(files.tolist()).items()), 0
        pieces: list[bytes] = []
        for file, count in counts:
            descriptor, own = self._descriptor(paths[file]), slice(first, first + count)
            pieces += map(os.pread, repeat(descriptor.number), lengths[own], starts[own])
            first += count
        return [pieces[place] for place in order.argsort().tolist()] if counts[1:] else pieces
