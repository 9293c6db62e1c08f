"""A job's steps as batches for a PyTorch model, with the weight of each token in the loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from converters.core.arrays import IGNORE
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.files import PathName
from converters.core.notices import Notice
from converters.readers.ranks import RankRule
from converters.readers.shards import Shards, open_shards
from converters.readers.steps import StepRows, read_step_rows
from converters.runs.replaying.job_rows import JobRow, is_causal_text, job_row
from converters.trainers.config import read_training_job
from converters.trainers.job import TrainingJob
from converters.trainers.step.batching import Averaging
from converters.trainers.step.update import Update, read_update

with needs_extra("torch", "Replaying a job"):
    import torch

_SHORT = 64  # to pad sequences to this length costs less than to run them apart
_LEAST_FILLED = 0.8


@dataclass(frozen=True)
class WeightedBatch:
    """`targets[i, t]` is what the logits at `[i, t]` must predict, or -100. Nothing shifts them.

    Padding comes after all targets, so a causal model needs no mask for it.
    """

    inputs: dict[str, torch.Tensor]  # for `model(**inputs)`
    targets: torch.Tensor
    weights: torch.Tensor  # by sequence: what each of its tokens counts in the gradient
    shares: torch.Tensor  # the same for the loss that the job logs

    def to(self, device: Any) -> "WeightedBatch":
        inputs = {name: values.to(device) for name, values in self.inputs.items()}
        others = (values.to(device) for values in (self.targets, self.weights, self.shares))
        return WeightedBatch(inputs, *others)

    def logged_loss(self, losses: torch.Tensor) -> torch.Tensor:
        """This batch's part of the loss that the job logs, from the loss of each target."""
        return (losses * self.shares[(self.targets != IGNORE).nonzero()[:, 0]]).sum()

    def loss(self, logits: torch.Tensor) -> torch.Tensor:
        """This batch's part of the step's loss. Call `backward` on it, and divide by nothing."""
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), self.targets.flatten(), reduction="none"
        )
        return losses.view_as(self.targets).sum(dim=1) @ self.weights


class WeightedSequence(NamedTuple):
    row: JobRow
    place: slice
    weight: float
    share: float

    @property
    def length(self) -> int:
        return int(self.place.stop - self.place.start)


@dataclass(frozen=True)
class JobSteps:
    """What `read_job` returns. Steps count from 1."""

    shards: Shards
    job: TrainingJob
    rows: StepRows
    update: Update
    alter: Callable[[JobRow], JobRow] | None = None  # to make a mistake on purpose

    @property
    def total_steps(self) -> int:
        return self.rows.batching.total_steps

    @property
    def limits(self) -> list[Notice]:
        """What had to be assumed about the job, or is not followed. `str` gives each one's text."""
        return [*self.rows.batching.limits, *self.update.limits]

    def learning_rate(self, step: int) -> float | None:
        """None if the schedule cannot be followed."""
        return self.update.schedule(step - 1) if self.update.schedule else None

    def batches(self, step: int, rank: int = 0, world_size: int = 1) -> list[WeightedBatch]:
        """One process's part of a step. `world_size` need not be the job's number of ranks.

        All processes get equally many batches. Their weights suit DDP and FSDP, which average
        the processes' gradients. Packed samples come as sequences of their own.
        """
        if not 0 <= rank < world_size:
            raise MindshardError(f"rank {rank} does not exist with world_size={world_size}.")
        sequences = self._sequences(step)
        width = len(sequences[0].row.inputs) if sequences else 1
        most = self.rows.batching.batch_size * width  # positions: no more than the job has at once
        groups = dealt_groups(sequences, most, rank, world_size)
        return [batch_of(group, world_size) if group else idle_batch() for group in groups]

    def _sequences(self, step: int) -> list[WeightedSequence]:
        batching = self.rows.batching
        rows = [[[*map(self._row, own.tolist())] for own in ranks] for ranks in self.rows.of(step)]
        trained = [[sum(row.trained_tokens for row in own) for own in ranks] for ranks in rows]
        weights = batching.weights(np.array(trained))
        shares = weights.copy()
        if batching.logs_first_rank:
            shares[:, 0], shares[:, 1:] = shares[:, 0] * batching.ranks, 0
        return [
            WeightedSequence(
                row, place, weights.item(m, r) * batching.gradient_scale, shares.item(m, r)
            )
            for m, r in np.ndindex(weights.shape)
            for row in rows[m][r]
            for place in row.sequences()
        ]

    def _row(self, number: int) -> JobRow:
        row = job_row(self.shards, self.job, number)
        return self.alter(row) if self.alter else row


def read_job(
    path: PathName,
    train_config: PathName,
    *,
    ranks: int | None = None,
    rank_rule: RankRule = "stride",
    averaging: Averaging | None = None,
) -> JobSteps:
    """The steps that the MindFormers job in `train_config` takes on the set at `path`.

    `ranks` is the job's number of data-parallel ranks, where its launcher decides that.
    `averaging` replaces the job's own.
    """
    shards, job = open_shards(path), read_training_job(train_config)
    if job.compares or len(shards.sides) > 1:
        raise MindshardError(
            f"{job.path}: DPO's loss cannot be followed, so no step would be exact. "
            "`mindshard parity` still proves that the batches are the same."
        )
    if not is_causal_text(shards):
        raise MindshardError(f"{path}: only rows of text for a causal model can be replayed.")
    rows = read_step_rows(shards, job, ranks, rank_rule, averaging)
    update = read_update(job, rows.batching.total_steps)
    return JobSteps(shards, job, rows, update)


def dealt_groups(
    sequences: list[WeightedSequence], most_positions: int, rank: int, world_size: int
) -> list[list[WeightedSequence]]:
    """One process's batches. Empty ones follow, until it has as many as any other."""
    ordered = sorted(sequences, key=lambda sequence: -sequence.length)
    dealt = [_grouped(ordered[n::world_size], most_positions) for n in range(world_size)]
    return dealt[rank] + [[]] * (max(1, *map(len, dealt)) - len(dealt[rank]))


def _grouped(
    longest_first: list[WeightedSequence], most_positions: int
) -> list[list[WeightedSequence]]:
    groups: list[list[WeightedSequence]] = []
    for sequence in longest_first:
        width = groups[-1][0].length if groups else 0
        is_like = width <= _SHORT or sequence.length >= _LEAST_FILLED * width
        if groups and is_like and (len(groups[-1]) + 1) * width <= most_positions:
            groups[-1].append(sequence)
        else:
            groups.append([sequence])
    return groups


def batch_of(group: list[WeightedSequence], world_size: int) -> WeightedBatch:
    def stacked(column: Callable[[JobRow], Any], fill: int) -> torch.Tensor:
        values = np.full((len(group), group[0].length), fill, np.int64)
        for line, sequence in zip(values, group, strict=True):
            line[: sequence.length] = column(sequence.row)[sequence.place]
        return torch.from_numpy(values)

    inputs = {"input_ids": stacked(lambda row: row.inputs, 0)}
    mask = stacked(lambda row: row.is_attended, 1)
    if has_positions := group[0].row.positions is not None:
        inputs["position_ids"] = stacked(lambda row: row.positions, 0)
    if has_positions or not mask.all():  # with no mask, transformers would part it by positions
        inputs["attention_mask"] = mask
    weights = torch.tensor([s.weight * world_size for s in group], dtype=torch.float32)
    shares = torch.tensor([s.share for s in group], dtype=torch.float32)
    return WeightedBatch(inputs, stacked(lambda row: row.targets, IGNORE), weights, shares)


def idle_batch() -> WeightedBatch:
    """It has a target, so that every weight gets a gradient, though only of zeros."""
    ids = torch.zeros((1, 2), dtype=torch.int64)
    return WeightedBatch({"input_ids": ids}, ids, torch.zeros(1), torch.zeros(1))
