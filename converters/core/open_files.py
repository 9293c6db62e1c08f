"""Positioned reads from any number of files, within the usual descriptor limit."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

_MOST_OPEN = 128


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
        self._descriptor = lru_cache(_MOST_OPEN)(_Descriptor)

    def __reduce__(self) -> tuple[type["OpenFiles"], tuple[()]]:
        return OpenFiles, ()

    def read(self, path: str, offset: int, size: int) -> bytes:
        descriptor = self._descriptor(path)
        return os.pread(descriptor.number, size, offset)

    def read_many(
        self, paths: Sequence[str] | Mapping[int, str], extents: list[list[int]]
    ) -> list[bytes]:
        """An extent is a key into `paths`, an offset and a size."""
        pieces, current, pread = [], None, os.pread
        for file, offset, size in extents:
            if file != current:
                current, descriptor = file, self._descriptor(paths[file])
            pieces.append(pread(descriptor.number, size, offset))
        return pieces
