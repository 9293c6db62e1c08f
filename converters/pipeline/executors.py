"""Ways to map tasks. Tasks are pure and leave their results in files, so any way will do."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from converters.core.errors import MindshardError

T = TypeVar("T")
Task = Callable[[], T]

# There is a process per core already.
ONE_THREAD_EACH = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "FASTOKENS_BPE_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_MOST_DEFAULT_WORKERS = 64  # more than the one process that reads the input can keep busy


class WorkerLost(MindshardError):
    """A worker died. The finished chunks stay, for the next run."""


class Executor(Protocol):
    def map(self, tasks: Iterable[Task[T]]) -> Iterator[T]:
        """Results in the order of the tasks, taking only a few tasks ahead."""


class Inline:
    def map(self, tasks: Iterable[Task[T]]) -> Iterator[T]:
        return (task() for task in tasks)


@dataclass
class Pool:
    submit: Callable[[Task[Any]], Any]
    result: Callable[[Any], Any]
    window: int

    def map(self, tasks: Iterable[Task[T]]) -> Iterator[T]:
        pending: deque[Any] = deque()
        remaining = iter(tasks)
        while True:
            try:
                task = next(remaining, None)
            except MindshardError:  # report faults in input order, as a single worker would
                yield from map(self.result, pending)
                raise
            if task is None:
                break
            pending.append(self.submit(task))
            if len(pending) >= self.window:
                yield self.result(pending.popleft())
        yield from map(self.result, pending)


def default_workers() -> int:
    from loky import cpu_count  # which heeds CPU affinity and container quotas

    return min(int(cpu_count()), _MOST_DEFAULT_WORKERS)


@contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    if workers == 1:
        yield Inline()
        return
    import multiprocessing

    import loky

    # A fork starts at once and shares the loaded tokenizer, but is safe only without threads.
    # loky's own start method, unlike spawn, needs no `__main__` guard in the calling script.
    alone = os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 1
    pool = loky.ProcessPoolExecutor(
        workers,
        context=multiprocessing.get_context("fork") if alone else None,
        initializer=_prepare_worker,
        initargs=(os.getpid(),),
        env=ONE_THREAD_EACH,
    )
    try:
        yield Pool(pool.submit, lambda future: future.result(), window=3 * workers)
    except loky.BrokenProcessPool as error:
        raise WorkerLost(
            "A worker process died; was it killed for memory? "
            "Run the same command again to resume, maybe with fewer --workers."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_worker(parent: int) -> None:
    os.environ.update(ONE_THREAD_EACH)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for everyone

    def exit_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, daemon=True).start()
