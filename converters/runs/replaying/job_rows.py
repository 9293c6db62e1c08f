"""A stored row as the job's model takes it, right or wrong: its inputs, targets and attention."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from converters.core.arrays import IGNORE, BoolVector, IntVector
from converters.core.errors import MindshardError
from converters.layouts import foreign
from converters.layouts.causal import CausalLayout
from converters.readers.shards import Shards
from converters.trainers.job import TrainingJob


@dataclass(frozen=True)
class JobRow:
    inputs: IntVector
    targets: IntVector  # what each position must predict, or IGNORE
    is_attended: BoolVector
    bounds: list[int]  # a position sees nothing before the last of these that it has reached
    text: slice  # the positions that are not padding
    positions: IntVector | None = None  # if they do not count on from each bound
    first_label: int = IGNORE  # which the job's shift drops

    @property
    def trained_tokens(self) -> int:
        return int(np.count_nonzero(self.targets != IGNORE))

    def sequences(self) -> Iterator[slice]:
        """Those that train anything, each up to its last target. What follows cannot matter."""
        for start, end in pairwise(self.bounds):
            if len(trained := np.flatnonzero(self.targets[start:end] != IGNORE)):
                yield slice(start, start + int(trained[-1]) + 1)


def is_causal_text(shards: Shards) -> bool:
    is_causal = shards.output is None or isinstance(shards.row_layout, CausalLayout)
    return is_causal and "images" not in shards.names and len(shards.sides) <= 1


def job_row(shards: Shards, job: TrainingJob, number: int) -> JobRow:
    stored, where = shards[number], f"{shards.paths[0]}: row {number:,}"
    if missing := [name for name in job.arguments.values() if name not in stored]:
        raise MindshardError(f"{where} has no column {missing[0]}, which the job reads.")
    given = {argument: np.asarray(stored[name]) for argument, name in job.arguments.items()}
    if "input_ids" not in given or not ("labels" in given or job.shifts):
        raise MindshardError(f"{where} gives the model no input_ids, or no labels.")
    ids = given["input_ids"].ravel().astype(np.int64)
    labels = given.get("labels", ids).ravel().astype(np.int64)
    inputs, targets = (ids[:-1], labels[1:]) if job.shifts else (ids, labels)
    loss_mask = given.get("loss_mask", np.ones_like(inputs)).ravel()
    if not len(inputs) == len(targets) == len(loss_mask):
        raise MindshardError(f"{where} has columns of different lengths, so the job would stop.")

    is_pad = inputs == job.model.pad_token_id
    is_counted = (targets != job.ignore_label) & (loss_mask != 0)
    if job.drops_loss_at_pad:
        is_counted &= ~is_pad
    if (targets[is_counted] < 0).any() or (inputs < 0).any():
        raise MindshardError(f"{where} has a negative id, or a label that the job does not ignore.")
    is_attended, starts = ~is_pad if job.hides_pad else np.ones_like(is_pad), np.zeros(1, np.int64)
    if job.model.use_eod_attn_mask_compression and "actual_seq_len" in given:
        starts = np.append(starts, given["actual_seq_len"])
    elif "attention_mask" in given:
        is_attended, starts = _from_mask(given["attention_mask"], len(inputs), where)
    bounds = np.union1d(starts.clip(0, len(inputs)), [len(inputs)]).tolist()
    targets = np.where(is_counted, targets, IGNORE)
    has_first_label = job.shifts and labels[0] not in (job.ignore_label, IGNORE)
    text = _text(shards, number, ids, labels)
    dropped = int(labels[0]) if has_first_label else IGNORE
    return JobRow(inputs, targets, is_attended, bounds, text, first_label=dropped)


def _from_mask(mask: IntVector, length: int, where: str) -> tuple[BoolVector, IntVector]:
    """Which positions are seen, and where samples start. In a square mask, 1 means blocked."""
    if mask.size in (length, length + 1):
        return mask.ravel()[:length] != 0, np.zeros(1, np.int64)
    if mask.size == length**2:
        sees, places = mask.reshape(length, length) == 0, np.arange(length)
        is_attended = sees.diagonal()
        starts = np.maximum.accumulate(np.where(is_attended, sees.argmax(axis=1), 0))
        expected = (starts[:, None] <= places) & (places <= places[:, None]) & is_attended
        is_in_blocks = np.array_equal(starts[starts][is_attended], starts[is_attended])
        if is_in_blocks and np.array_equal(sees[is_attended], expected[is_attended]):
            return is_attended, np.append(0, starts)
    raise MindshardError(f"{where} has an attention_mask that is not causal within each sample.")


def _text(shards: Shards, number: int, ids: IntVector, labels: IntVector) -> slice:
    if shards.samples is None:
        start, end = foreign.guessed_bounds({"tokens": ids, "labels": labels}, labels, None)
        return slice(start, end)
    real = np.flatnonzero(shards.real_positions([number], len(ids))[0])
    return slice(int(real[0]), int(real[-1]) + 1)
