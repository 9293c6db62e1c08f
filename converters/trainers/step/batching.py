"""How many rows a step takes, how it groups them, and how it averages their losses."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from converters.core.arrays import FloatMatrix, IntMatrix
from converters.core.errors import MindshardError
from converters.core.notices import Notice, warning
from converters.trainers.config import read_sections
from converters.trainers.job import TrainingJob
from converters.trainers.order import JobOrder, job_order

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
_OTHER_AVERAGE = warning(
    "averaging_not_followed",
    "Not followed: {key}, which changes how the job averages its losses or gradients. These "
    "figures are exact for the job without that key.",
    "Remove it from the job while you compare.",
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
    loss_repeated_mean: bool = True


class _Checkpoint(msgspec.Struct):
    load_path: str = ""
    no_load_optim: bool | None = None


class _Graph(msgspec.Struct):
    runner_config: _Runner = msgspec.field(default_factory=_Runner)
    parallel: _Parallel = msgspec.field(default_factory=_Parallel)
    micro_batch_interleave_num: int = 1
    calculate_per_token_loss: bool = False
    resume_training: Any = False
    checkpoint: _Checkpoint = msgspec.field(default_factory=_Checkpoint)
    data_skip_steps: int = 0


class _Training(msgspec.Struct):
    steps: int = 1000
    global_batch_size: int = 1
    rampup_batch_size: Any = None


class _PynativeParallel(msgspec.Struct):
    data_parallel_shard: int = -1
    disable_gradient_division: bool = True


class _Pynative(msgspec.Struct):
    training: _Training = msgspec.field(default_factory=_Training)
    parallelism: _PynativeParallel = msgspec.field(default_factory=_PynativeParallel)
    checkpoint: _Checkpoint = msgspec.field(default_factory=_Checkpoint)


def read_batching(
    job: TrainingJob,
    rows: int,
    shard_names: list[str] | None,
    ranks: int | None = None,
    averaging: Averaging | None = None,
) -> Batching:
    """`ranks` is for a job whose launcher decides it. `averaging` replaces the job's."""
    order = job_order(job, shard_names)
    if averaging not in (None, *get_args(Averaging)):
        raise MindshardError(f"averaging is one of {', '.join(get_args(Averaging))}.")
    if ranks is not None and ranks < 1:
        raise MindshardError(f"ranks must be at least 1, not {ranks}.")
    read = _of_graph_trainer if job.trainer == "graph" else _of_pynative_trainer
    batching = read(job, order, rows, ranks)
    if not (batching.batches_per_epoch and batching.total_steps > 0):
        raise MindshardError(
            f"{job.path}: the job has no step on these {rows:,} rows. Add data, or lower its batch "
            "sizes or its sink_size."
        )
    if averaging:
        return replace(batching, averaging=averaging, logs_first_rank=False)
    return batching


def _of_graph_trainer(job: TrainingJob, order: JobOrder, rows: int, ranks: int | None) -> Batching:
    file, micro_batches = read_sections(job, _Graph), order.micro_batches
    loads_state = file.checkpoint.load_path and file.checkpoint.no_load_optim is False
    limits = [_RESUMES] if file.resume_training or file.data_skip_steps or loads_state else []
    if order.world_size is None:  # plain data parallelism
        size = ranks or job.ranks.data_parallel
        limits += [_RANKS.filled(size)] * (ranks is None) + [_FIRST_RANK] * (size > 1)
        scale = 1 if file.parallel.gradients_mean else size
        batching = Batching(order, size, 1, job.batch_size, "rank", gradient_scale=scale)
        batching = replace(batching, logs_first_rank=True)
    else:
        size = job.ranks.data_parallel if order.is_full_batch else order.world_size
        if ranks not in (None, size):
            raise MindshardError(f"{job.path}: sets data_parallel to {size}. Leave out --ranks.")
        averaging: Averaging = "token" if file.calculate_per_token_loss else "micro-batch"
        batching = Batching(order, size, micro_batches, job.batch_size, averaging)
        if size > 1 and micro_batches > 1 and not file.calculate_per_token_loss:
            if file.micro_batch_interleave_num > 1:
                limits.append(_GROUPING.filled(cause="micro_batch_interleave_num"))
            elif order.is_full_batch:
                limits.append(_GROUPING.filled(cause="full_batch"))
        limits += _other_averages(
            {
                "gradients_mean": size > 1 and file.parallel.gradients_mean,
                "loss_repeated_mean: False": not file.parallel.loss_repeated_mean,
            }
        )
    if file.micro_batch_interleave_num > 1:
        batching = _interleaved(job, file, batching)

    steps, rest = divmod(rows if order.is_full_batch else -(-rows // size), order.step_size)
    if rest and not order.drop_last:
        raise MindshardError(
            f"{job.path}: an epoch would end in a short batch, which a compiled graph cannot take. "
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


def _interleaved(job: TrainingJob, file: _Graph, batching: Batching) -> Batching:
    """MicroBatchInterleaved adds up its parts' losses, and only the log divides them."""
    parts = file.micro_batch_interleave_num
    if file.calculate_per_token_loss or job.family != "legacy":
        raise MindshardError(
            f"{job.path}: MindFormers cannot interleave with calculate_per_token_loss or with an "
            "mcore model. Set micro_batch_interleave_num to 1."
        )
    batching = replace(batching, gradient_scale=batching.gradient_scale * parts)
    if batching.micro_batches > 1:  # semi-automatic parallelism reads more rows for the parts
        return batching
    if batching.batch_size % parts:
        raise MindshardError(
            f"{job.path}: its batch_size, {batching.batch_size}, cannot be cut into {parts} parts. "
            "Set micro_batch_interleave_num to 1."
        )
    return replace(batching, micro_batches=parts, batch_size=batching.batch_size // parts)


def _other_averages(is_set: dict[str, bool]) -> list[Notice]:
    return [_OTHER_AVERAGE.filled(key=key) for key in is_set if is_set[key]]


def _of_pynative_trainer(
    job: TrainingJob, order: JobOrder, rows: int, ranks: int | None
) -> Batching:
    file = read_sections(job, _Pynative)
    training, parallelism = file.training, file.parallelism
    if training.rampup_batch_size:
        raise MindshardError(f"{job.path}: rampup_batch_size cannot be followed. Remove it.")
    size = ranks or max(1, parallelism.data_parallel_shard)
    micro_batches, rest = divmod(training.global_batch_size, size * job.batch_size)
    if rest or micro_batches < 1:
        raise MindshardError(
            f"{job.path}: its global_batch_size, {training.global_batch_size}, is no multiple of "
            f"local_batch_size times {size} ranks. Correct it, or --ranks."
        )
    could_be_more = ranks is None and micro_batches > 1
    limits = [_RANKS.filled(size)] * could_be_more
    limits += [_RESUMES] * bool(file.checkpoint.load_path and not file.checkpoint.no_load_optim)
    limits += _other_averages(
        {
            "calculate_per_token_loss": job.model.calculate_per_token_loss,
            "context_parallel": job.context_parallel > 1,
            "disable_gradient_division: False": not parallelism.disable_gradient_division,
        }
    )
    batches, rest = divmod(-(-rows // size), job.batch_size)
    batches += bool(rest and not order.drop_last)
    batching = Batching(order, size, micro_batches, job.batch_size, "rank", batches, training.steps)
    return replace(batching, limits=tuple(limits))
