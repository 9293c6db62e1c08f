"""The rows that a training job takes in each step. It needs no framework."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from converters.core.arrays import IntMatrix
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.readers.ranks import RankRule, check_rank_rule, dealt, share
from converters.readers.shards import Shards
from converters.readers.shuffle import Shuffler
from converters.trainers.config import read_training_job
from converters.trainers.job import TrainingJob
from converters.trainers.step.batching import Averaging, Batching, read_batching


@dataclass(frozen=True)
class StepRows:
    rows: int
    batching: Batching
    rank_rule: RankRule = "stride"

    @cached_property
    def _shuffler(self) -> Shuffler:
        return Shuffler(self.rows, self.batching.order.seed)

    def epoch_of(self, step: int) -> int:
        """That of the step's first rows. Steps and these epochs count from 1, as in a log."""
        return (step - 1) * self.batching.micro_batches // self.batching.batches_per_epoch + 1

    def of(self, step: int) -> list[IntMatrix]:
        """For each micro-batch, the row numbers of each rank."""
        batching = self.batching
        if not 1 <= step <= batching.total_steps:
            raise MindshardError(
                f"There is no step {step:,}: the job has {batching.total_steps:,}, counted from 1."
            )
        numbers = range((step - 1) * batching.micro_batches, step * batching.micro_batches)
        return [self._micro_batch(*divmod(n, batching.batches_per_epoch)) for n in numbers]

    def _micro_batch(self, epoch: int, number: int) -> IntMatrix:
        order, ranks, size = self.batching.order, self.batching.ranks, self.batching.batch_size
        if order.is_full_batch:
            places = (number * ranks * size + np.arange(ranks * size)).reshape(ranks, size)
        else:
            turns = np.arange(number * size, min((number + 1) * size, share(self.rows, ranks)))
            places = np.stack(
                [dealt(self.rows, ranks, self.rank_rule, rank, turns) for rank in range(ranks)]
            )
        if not order.shuffle:
            return places
        world_size = None if order.is_full_batch else ranks
        self._shuffler.check(order.trainer, world_size)
        rows: IntMatrix = self._shuffler.order(epoch, order.trainer, world_size)[places]
        return rows


def read_step_rows(
    shards: Shards,
    train_config: PathName | TrainingJob,
    ranks: int | None = None,
    rank_rule: RankRule = "stride",
    averaging: Averaging | None = None,
) -> StepRows:
    job = train_config if isinstance(train_config, TrainingJob) else read_training_job(train_config)
    if shards.split != "train":
        raise MindshardError(
            f"{job.path}: gives the steps of the train split, not those of {shards.split!r}."
        )
    check_rank_rule(rank_rule)
    names = [path.name for path in shards.paths]
    batching = read_batching(job, len(shards), names, ranks, averaging)
    return StepRows(len(shards), batching, rank_rule)
