"""How many rows a step takes, how it groups them, and how it averages their losses."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from converters.core.arrays import FloatMatrix, IntMatrix
from converters.core.errors import MindshardError
from converters.core.notices import Notice, warning
from converters.trainers.config import read_sections, read_training_job
from converters.trainers.job import TrainingJob
from converters.trainers.order import JobOrder, read_job_order

Averaging = Literal["micro-batch", "rank", "token"]

_GROUPING = warning(
    "grouping_assumed",
    "Assumed: each micro-batch is a run of consecutive rows of the step. With {cause}, "
    "MindSpore's compiler may group the step's rows otherwise, which changes their weights.",
    "To be sure, use full_batch: False with a dataset_strategy, and no interleaving.",
)
_RANKS = warning(
    "ranks_assumed",
    "Assumed: {count} data-parallel rank{s}. The launcher decides that number, not the YAML.",
    "Pass the job's number as --ranks.",
)
_FIRST_RANK = warning(
    "loss_of_first_rank",
    "Assumed: under parallel_mode 0 each rank logs its own loss. This is rank 0's.",
    "Compare with that rank's log.",
)
_NEVER_DIVIDES = warning(
    "per_token_loss_not_followed",
    "Not followed: the PyNative trainer does not seem to divide calculate_per_token_loss by the "
    "tokens. These figures are exact for the job without that key.",
    "Remove it from the job.",
)
_RESUMES = warning(
    "resume_not_followed",
    "Not followed: the job resumes from a checkpoint, or skips steps. These figures are exact "
    "for a job that starts at step 1.",
    "Compare with the log of the first run.",
)


@dataclass(frozen=True)
class Batching:
    order: JobOrder
    ranks: int  # data-parallel
    micro_batches: int  # in a step
    batch_size: int  # of one rank's micro-batch
    averaging: Averaging
    batches_per_epoch: int = 0  # micro-batches, the last of which may be short
    total_steps: int = 0
    steps_per_log_line: int = 1
    gradient_scale: int = 1  # where the trainer sums gradients, but logs the mean loss
    logs_first_rank: bool = False
    limits: tuple[Notice, ...] = ()

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.batches_per_epoch // self.micro_batches)

    def weights(self, trained: IntMatrix) -> FloatMatrix:
        """What a trained token counts in the step's loss, by micro-batch and rank.

        `trained` counts those tokens. A quotient with no tokens adds 0, and still counts.
        """
        pooled = {"micro-batch": (1,), "rank": (), "token": (0, 1)}[self.averaging]
        divisors = trained.sum(axis=pooled, keepdims=True)
        weights: FloatMatrix = np.ones(trained.shape) / divisors.clip(1) / divisors.size
        return weights


class _Runner(msgspec.Struct):
    epochs: int = 1
    sink_mode: bool = True
    sink_size: int = 1


class _Parallel(msgspec.Struct):
    gradients_mean: bool = False


class _Graph(msgspec.Struct):
    runner_config: _Runner = msgspec.field(default_factory=_Runner)
    parallel: _Parallel = msgspec.field(default_factory=_Parallel)
    micro_batch_interleave_num: int = 1
    calculate_per_token_loss: bool = False
    resume_training: Any = False
    data_skip_steps: int = 0


class _Training(msgspec.Struct):
    steps: int = 1000
    global_batch_size: int = 1
    rampup_batch_size: Any = None


class _Pynative(msgspec.Struct):
    training: _Training = msgspec.field(default_factory=_Training)
    parallelism: dict[str, Any] = {}


def read_batching(
    path: Path,
    rows: int,
    shard_names: list[str],
    ranks: int | None = None,
    averaging: Averaging | None = None,
) -> Batching:
    """`ranks` is for a job whose launcher decides it. `averaging` replaces the job's."""
    job, order = read_training_job(path), read_job_order(path, shard_names)
    if averaging not in (None, *get_args(Averaging)):
        raise MindshardError(f"averaging is one of {', '.join(get_args(Averaging))}.")
    if ranks is not None and ranks < 1:
        raise MindshardError(f"ranks must be at least 1, not {ranks}.")
    read = _of_graph_trainer if job.trainer == "graph" else _of_pynative_trainer
    batching = read(path, job, order, rows, ranks)
    if not (batching.batches_per_epoch and batching.total_steps > 0):
        raise MindshardError(
            f"{path}: the job has no step on these {rows:,} rows. Add data, or lower its batch "
            "sizes or its sink_size."
        )
    if averaging:
        return replace(batching, averaging=averaging, logs_first_rank=False)
    return batching


def _of_graph_trainer(
    path: Path, job: TrainingJob, order: JobOrder, rows: int, ranks: int | None
) -> Batching:
    file, micro_batches = read_sections(path, _Graph), order.micro_batches
    limits = [_RESUMES] if file.resume_training or file.data_skip_steps else []
    if order.world_size is None:  # plain data parallelism
        size = ranks or job.ranks.data_parallel
        limits += [_RANKS.filled(size)] * (ranks is None) + [_FIRST_RANK] * (size > 1)
        scale = 1 if file.parallel.gradients_mean else size
        batching = Batching(order, size, 1, job.batch_size, "rank", gradient_scale=scale)
        batching = replace(batching, logs_first_rank=True)
    else:
        size = job.ranks.data_parallel if order.is_full_batch else order.world_size
        if ranks not in (None, size):
            raise MindshardError(f"{path}: has {size} data-parallel ranks. Leave out --ranks.")
        batching = Batching(order, size, micro_batches, job.batch_size, "micro-batch")
        interleaved = file.micro_batch_interleave_num if micro_batches > 1 else 1
        if file.calculate_per_token_loss:
            batching = replace(batching, averaging="token")
        elif interleaved > 1:  # MicroBatchInterleaved adds up, and only the log divides
            limits.append(_GROUPING.filled(cause="micro_batch_interleave_num"))
            batching = replace(batching, gradient_scale=interleaved)
        elif order.is_full_batch and size > 1 and micro_batches > 1:
            limits.append(_GROUPING.filled(cause="full_batch"))

    steps, rest = divmod(rows if order.is_full_batch else -(-rows // size), order.step_size)
    if rest and not order.drop_last:
        raise MindshardError(
            f"{path}: an epoch would end in a short batch, which a compiled graph cannot take. "
            "Set drop_remainder: True."
        )
    runner = file.runner_config
    sink = 1 if not runner.sink_mode else runner.sink_size if runner.sink_size > 0 else steps or 1
    return replace(
        batching,
        batches_per_epoch=steps * batching.micro_batches,
        total_steps=int(steps / sink * runner.epochs) * sink,  # in floats, as MindFormers has it
        steps_per_log_line=sink,
        limits=tuple(limits),
    )


def _of_pynative_trainer(
    path: Path, job: TrainingJob, order: JobOrder, rows: int, ranks: int | None
) -> Batching:
    file = read_sections(path, _Pynative)
    training, sharded_over = file.training, file.parallelism.get("data_parallel_shard")
    if training.rampup_batch_size:
        raise MindshardError(f"{path}: rampup_batch_size cannot be followed. Remove it.")
    size = ranks or (sharded_over if isinstance(sharded_over, int) and sharded_over > 0 else 1)
    micro_batches, rest = divmod(training.global_batch_size, size * job.batch_size)
    if rest or not micro_batches:
        raise MindshardError(
            f"{path}: its global_batch_size, {training.global_batch_size}, is no multiple of "
            f"local_batch_size times {size} ranks. Correct it, or --ranks."
        )
    could_be_more = ranks is None and micro_batches > 1
    limits = [_RANKS.filled(size)] * could_be_more
    limits += [_NEVER_DIVIDES] * job.model.calculate_per_token_loss
    batches, rest = divmod(-(-rows // size), job.batch_size)
    batches += bool(rest and not order.drop_last)
    batching = Batching(order, size, micro_batches, job.batch_size, "rank", batches, training.steps)
    return replace(batching, limits=tuple(limits))
