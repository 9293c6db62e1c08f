"""The rows that one rank reads in one epoch, in `MindDataset`'s order."""

import operator
import warnings
from collections.abc import Iterator, Mapping, Sized
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.notices import warning
from converters.readers import train_config as following
from converters.readers import wrappers
from converters.readers.ranks import (
    RankRule,
    check_rank_rule,
    dealt,
    process_group,
    resolve_ranks,
    share,
    unread,
)
from converters.readers.shards import Shards
from converters.readers.shuffle import Shuffler
from converters.trainers.order import JobOrder, TrainerName

_NO_BATCHES = warning(
    "no_batches",
    "{rows} rows a rank do not fill one batch of {size}, so there are no batches.",
    "Lower batch_size, or pass drop_last=False.",
)
_MADE_TOO_EARLY = warning(
    "loader_made_too_early",
    "The loader was made before the {count} processes were started, so each reads all rows.",
    "Make it afterwards, or pass rank and world_size.",
)

_IDENTITY = ("rows", "shuffle", "seed", "rank_rule", "trainer")


class _Run(NamedTuple):
    """The part of an epoch that was read between two resumes."""

    world_size: int | None
    batch_size: int
    steps: int


class ShardSampler:
    """Yields row numbers. It needs no framework, and serves as a PyTorch `sampler`.

    The order is a pure function of the arguments, so to resume takes only `epoch` and `start_step`.
    To resume with another `world_size` or `batch_size`, use `load_state_dict`.

    A `world_size`, 1 included, stands for `MindDataset(num_shards=world_size)`. `None` stands for
    the process group's size or, with no group, an unsharded `MindDataset`. `rank_rule` is "stride"
    for MindSpore 2.6 and later, and "block" before. The "graph" `trainer` shuffles each epoch anew,
    and the "pynative" one repeats its first. `train_config` is a MindFormers YAML, which sets
    `shuffle`, `seed`, `world_size` and `trainer`. A value that disagrees with it is an error.
    Without it, `shuffle` is False, `seed` is 0 and `trainer` is "graph", unless they are given.
    """

    def __init__(
        self,
        rows: int | Sized,
        batch_size: int = 1,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        epoch: int = 0,
        start_step: int = 0,
        rank_rule: RankRule = "stride",
        trainer: TrainerName | None = None,
        train_config: PathName | None = None,
    ) -> None:
        self.rows = len(rows) if isinstance(rows, Sized) else _at_least(0, "rows", rows)
        self.batch_size = _at_least(1, "batch_size", batch_size)
        self.shuffle, self.seed = shuffle or False, _at_least(0, "seed", seed or 0)
        self.rank_rule = rank_rule
        self.trainer: TrainerName = "graph" if trainer is None else trainer
        world_size = None if world_size is None else _at_least(1, "world_size", world_size)
        self._found_no_group = (rank, world_size, process_group()[1]) == (None, None, None)
        self._job: JobOrder | None = None
        if train_config is None:
            self.rank, self.world_size = resolve_ranks(rank, world_size)
        else:
            job = following.read_job_order(train_config, rows if isinstance(rows, Shards) else None)
            following.check_keywords(
                job, shuffle=shuffle, seed=seed, trainer=trainer, world_size=world_size
            )
            self._follow(job, rank, world_size)
        self._shuffler = Shuffler(self.rows, self.seed)
        self._check_order()
        if start_step is None:
            raise MindshardError("This state has no start_step. Resume from the whole state.")
        self._seek(epoch, _at_least(0, "start_step", start_step))
        self._resumes_in = self.epoch  # until the first rows are drawn
        self._drops_last = False

    def _follow(self, job: JobOrder, rank: int | None, world_size: int | None) -> None:
        following.check_batch_size(job, self.batch_size)
        if rank is None:
            following.check_process_group(job)
        self._job, self.shuffle, self.seed, self.trainer = job, job.shuffle, job.seed, job.trainer
        self.rank, size = resolve_ranks(rank, job.world_size or world_size)
        self.world_size = None if job.is_full_batch else size or 1

    def _check_order(self) -> None:
        check_rank_rule(self.rank_rule)
        if self.trainer not in get_args(TrainerName):
            raise MindshardError(f"trainer is 'graph' or 'pynative', not {self.trainer!r}.")
        if not 0 <= self.seed < 2**32:
            raise MindshardError(f"MindSpore's seeds lie below 2**32, and {self.seed} does not.")
        if self.shuffle:
            self._shuffler.check(self.trainer, self.world_size)

    def _seek(self, epoch: int, step: int, earlier: tuple[_Run, ...] = ()) -> None:
        left = self._left_by(earlier)
        count = self.rows if left is None else len(left)
        _check_steps(_Run(self.world_size, self.batch_size, step), count)
        self.epoch = _at_least(0, "epoch", epoch)
        self._earlier, self._left, self._count = earlier, left, count
        self.start = self._drawn = step * self.batch_size
        self.delivered: int | None = None  # set by a loader whose workers draw rows ahead
        self._is_read_ahead = False

    def _left_by(self, runs: tuple[_Run, ...]) -> IntVector | None:
        """The places in the epoch's order that those runs did not read. None stands for all."""
        if not runs:
            return None
        places = np.arange(self.rows)
        for run in runs:
            _check_steps(run, len(places))
            places = unread(places, run.world_size, self.rank_rule, run.steps * run.batch_size)
        return places

    def _in_whole_steps(self, rows: int) -> int:
        """The graph trainer drops the rows that do not fill all the micro-batches of a step."""
        return rows - rows % self._job.step_size if self._job and self._job.drop_last else rows

    @property
    def rows_per_rank(self) -> int:
        """In a whole epoch. Where rows run out, the order wraps round to its start."""
        return self._in_whole_steps(share(self.rows, self.world_size))

    def resolve_drop_last(self, drop_last: bool | None) -> bool:
        """A loader's `drop_last`. If that is left out, the training YAML's, or else True."""
        if self._job:
            following.check_keywords(self._job, drop_last=drop_last)
            drop_last = self._job.drop_last
        self._drops_last = True if drop_last is None else drop_last
        return self._drops_last

    def warn_if_no_whole_batch(self) -> None:
        if self.rows_per_rank < self.batch_size:
            size = self._job.step_size if self._job else self.batch_size
            rows = share(self.rows, self.world_size)
            warnings.warn(str(_NO_BATCHES.filled(rows=rows, size=size)), stacklevel=3)

    def set_epoch(self, epoch: int) -> None:
        """Epochs count from 0. A start step applies only to the epoch that it was given for."""
        if 0 <= epoch < self._resumes_in and wrappers.counts_epochs_itself():
            raise MindshardError(
                f"The loader was to resume in epoch {self._resumes_in}, but is set back to {epoch} "
                "before its first batch. Accelerate's prepare and Fabric's setup_dataloaders count "
                "epochs from 0: do not pass a resumed loader to them."
            )
        if epoch != self.epoch:
            self._seek(epoch, 0)

    def indices(self) -> IntVector:
        """What is left of this rank's epoch."""
        self._check_split_once()
        self._resumes_in = 0
        turns = np.arange(self.start, self.start + len(self))
        places = dealt(self._count, self.world_size, self.rank_rule, self.rank, turns)
        if self._left is not None:
            places = self._left[places]
        return self._shuffled()[places] if self.shuffle else places

    def _check_split_once(self) -> None:
        library, processes = wrappers.splitting_library(), process_group()[1] or 1
        if library and (self.world_size or 1) > 1:
            raise MindshardError(
                f"These are the rows of rank {self.rank} of {self.world_size}, and {library} would "
                "divide them again, so that rows would be lost. Use the loader from make_loader as "
                f"it is, without Accelerate's prepare. Or pass world_size=1 and let {library} "
                "divide the rows, in another order than MindSpore's."
            )
        if self._found_no_group and processes > 1 and not library:
            warnings.warn(str(_MADE_TOO_EARLY.filled(processes)), stacklevel=2)

    def _shuffled(self) -> NDArray[np.int32]:
        # An epoch keeps the order in which it began.
        world_size = self._earlier[0].world_size if self._earlier else self.world_size
        return self._shuffler.order(self.epoch, self.trainer, world_size)

    def __len__(self) -> int:
        return max(0, self._in_whole_steps(share(self._count, self.world_size)) - self.start)

    def __iter__(self) -> Iterator[int]:
        self._drawn, self._is_read_ahead = self.start, wrappers.is_read_ahead()
        for row in self.indices().data:
            self._drawn += 1
            yield row

    def state_dict(self) -> dict[str, Any]:
        """Plain values, the same on every rank. `epoch` and `start_step` suit either loader.

        In an epoch that was resumed with other sizes, no `start_step` can say which rows are left.
        It is then None, and `runs` has the world size, batch size and steps of each part.
        """
        if self.delivered is None and self._is_read_ahead:
            raise MindshardError(
                "Accelerate or DataLoader's workers have drawn rows ahead, so the place is not "
                "known. Loop over the loader from make_loader itself, and save its state."
            )
        position = self._drawn if self.delivered is None else self.delivered
        run = _Run(self.world_size, self.batch_size, -(-position // self.batch_size))
        names = (*_IDENTITY, "batch_size", "world_size", "epoch")
        state = {name: getattr(self, name) for name in names}
        if not self._earlier:
            return state | {"start_step": run.steps}
        return state | {"start_step": None, "runs": [list(r) for r in (*self._earlier, run)]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """With another `world_size` or `batch_size`, the epoch's unread rows are dealt out anew."""
        saved = {"trainer": "graph", **state}  # the first release knew no other
        for name in _IDENTITY:
            if saved[name] != getattr(self, name):
                raise MindshardError(
                    f"The state was saved with {name}={saved[name]!r}, "
                    f"but this sampler has {name}={getattr(self, name)!r}."
                )
        only_run = saved["world_size"], saved["batch_size"], saved["start_step"]
        *earlier, last = (_Run(*run) for run in saved.get("runs", [only_run]))
        if (last.world_size, last.batch_size) == (self.world_size, self.batch_size):
            self._seek(saved["epoch"], last.steps, tuple(earlier))
        else:
            self._check_not_in_lightning(last)
            self._seek(saved["epoch"], 0, (*earlier, last) if last.steps else tuple(earlier))
        self._resumes_in = self.epoch

    def _check_not_in_lightning(self, run: _Run) -> None:
        whole, rest = divmod(self._in_whole_steps(share(self.rows, run.world_size)), run.batch_size)
        steps = whole + bool(rest and not self._drops_last)
        if 0 < run.steps < steps and wrappers.is_lightning_fit():
            raise MindshardError(
                f"The state was saved within an epoch, with world_size={run.world_size} and "
                f"batch_size={run.batch_size}. Lightning keeps its own count of steps, and would "
                "skip rows with other sizes. Resume from a checkpoint at the end of an epoch."
            )


def _check_steps(run: _Run, rows: int) -> None:
    most = -(-share(rows, run.world_size) // run.batch_size)
    if _at_least(0, "start_step", run.steps) > most:
        raise MindshardError(
            f"start_step {run.steps} lies past the end of an epoch of {most} steps. "
            "It counts within `epoch`."
        )


def _at_least(least: int, name: str, value: int) -> int:
    if operator.index(value) < least:
        raise MindshardError(f"{name} must be at least {least}, not {value}.")
    return operator.index(value)
