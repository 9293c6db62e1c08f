"""Records the processor time of each task of a conversion, and projects it to many cores.

    python -m tools.benchmark.projection RESULT.json INPUT --tokenizer ... --output ...

The tasks run one after another in this process. Their times are then dealt to N workers in the
order in which the parent submits them and waits for them. Disks and memory are taken to keep up.
"""

import heapq
import json
import os
import pickle
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from converters.pipeline.executors.base import ONE_THREAD_EACH, Pool, Task
from converters.pipeline.executors.local import local_executor

CORES = (2, 16, 64, 192)
_TRIAL_WORKERS, _TRIAL_TASKS = 8, 400


class Step(NamedTuple):
    serial: float  # the parent's own time since the step before
    kind: str  # the task's class, or "wait"
    seconds: float
    after: int | None  # the step that must be done first


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._clock = 0.0  # so the first step's serial time is the whole start-up

    @contextmanager
    def step(self, kind: str, after: int | None = None) -> Iterator[int]:
        start = time.process_time()
        yield len(self.steps)
        serial, self._clock = start - self._clock, time.process_time()
        self.steps.append(Step(serial, kind, self._clock - start, after))

    def submit(self, task: Task[Any]) -> tuple[int, Any]:
        sent = pickle.dumps(task)
        with self.step(type(task).__name__) as number:
            return number, pickle.loads(sent)()

    def wait(self, handle: tuple[int | None, Any]) -> Any:
        with self.step("wait", handle[0]):
            return handle[1]


def pool_costs() -> tuple[float, float]:
    """The parent's time to start and stop one real worker, and to send one task and get it back."""
    start = time.process_time()
    with local_executor(_TRIAL_WORKERS) as pool:
        pool.start(int)()
        started = time.process_time()
        list(pool.map([int] * _TRIAL_TASKS))
        by_task = time.process_time() - started
    return (time.process_time() - start - by_task) / _TRIAL_WORKERS, by_task / _TRIAL_TASKS


def projected(steps: list[Step], cores: int, by_worker: float, by_task: float) -> float:
    encoding = [step.seconds for step in steps if step.kind == "EncodeTask"]
    warm_up = max(0, encoding[0] - statistics.median(encoding))  # which each worker has
    now = steps[0].serial + cores * by_worker
    free, done, busy = [now + warm_up * (n > 0) for n in range(cores)], list[float](), now
    for number, step in enumerate(steps):
        serial = step.serial * (number > 0) + by_task * (step.kind != "wait")
        now, busy = now + serial, busy + (serial + step.seconds) / cores
        ready = max(now, 0 if step.after is None else done[step.after])
        if step.kind == "wait":
            now = ready
            done.append(now)
        else:
            done.append(max(ready, heapq.heappop(free)) + step.seconds)
            heapq.heappush(free, done[-1])
    return max(now, busy)  # the parent needs a core too


def main(result: str, *arguments: str) -> None:
    os.environ.update(ONE_THREAD_EACH)
    from converters.cli.main import main as mindshard

    recorder = Recorder()
    pool = Pool(recorder.submit, recorder.wait, 3 * max(CORES), max(CORES))
    with patch("converters.pipeline.run.local_executor", lambda _: nullcontext(pool)):
        mindshard(["convert", *arguments], standalone_mode=False)
    recorder.wait((None, None))
    steps, costs = recorder.steps, pool_costs()
    total = sum(step.serial + step.seconds for step in steps)
    figures = {"total": total, "start": steps[0].serial, "serial": sum(s.serial for s in steps)}
    figures |= {str(cores): projected(steps, cores, *costs) for cores in CORES}
    Path(result).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
