"""Worker processes on this host."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from converters.pipeline.executors.base import ONE_THREAD_EACH, Executor, Inline, Pool, WorkerLost

_PR_SET_PDEATHSIG = 1


def default_workers() -> int:
    from loky import cpu_count  # which heeds CPU affinity and container quotas

    return int(cpu_count())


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
        yield Pool(pool.submit, lambda future: future.result(), 3 * workers, workers)
    except loky.BrokenProcessPool as error:
        raise WorkerLost(
            "A worker process died; was it killed for memory? "
            "Run the same command again to resume, maybe with fewer --workers."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_worker(parent: int) -> None:
    os.environ.update(ONE_THREAD_EACH)
    gc.freeze()  # loky collects garbage, which would copy every page that a fork shares
    sys.stderr = sys.__stderr__  # loky needs a real file, and a caller may have redirected it
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for everyone
    if sys.platform == "linux":  # no thread runs while a regular expression holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def exit_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, daemon=True).start()
