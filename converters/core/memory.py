"""Two ways to spend less time on memory, for code that works through block after block."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_HEAP_BLOCK = 16 << 20


def keep_freed_memory() -> None:
    """Spares each block from having its pages mapped and zeroed anew.

    That saves over half of an epoch of `make_loader`.
    glibc returns free memory to the system beyond twice the largest block that was ever freed.
    This block is never touched, so it takes no memory itself.
    """
    import numpy as np  # the commands import this module before they need NumPy

    np.empty(_HEAP_BLOCK, np.uint8)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Many small objects set off collections that find nothing. Free them before this ends."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
