"""Progress bars on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    shown: bool

    def say(self, message: str) -> None:
        if self.shown:
            print(message, file=sys.stderr)

    @contextmanager
    def stage(self, title: str, total: int, unit: str) -> Iterator[Callable[[float], object]]:
        """Yields a function that takes how much is done so far."""
        if not self.shown:
            yield lambda done: None
            return
        from tqdm import tqdm

        class Bar(tqdm):  # type: ignore[type-arg]
            monitor_interval = 0  # its thread would be running when the workers fork

        pause = 0.1 if sys.stderr.isatty() else 30  # a log file needs few lines
        with Bar(
            desc=title, total=total, unit=unit, unit_scale=unit == "B", mininterval=pause
        ) as bar:
            yield lambda done: bar.update(int(done) - bar.n)
