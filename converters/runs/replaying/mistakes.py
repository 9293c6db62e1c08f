"""The known ways in which two runs of one job come to differ, each as a changed job."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from converters.core.arrays import IGNORE, places_within
from converters.runs.record import Cause
from converters.runs.replaying.job_rows import JobRow
from converters.runs.replaying.job_steps import JobSteps
from converters.trainers.step.update import WeightTypes

_AVERAGES = {
    "micro-batch": "averages each micro-batch over all ranks, as the graph trainer does",
    "rank": "averages each rank's micro-batch by itself, as DDP and the PyNative trainer do",
    "token": "averages over all tokens of the step, as transformers' Trainer does",
}
_SHOW_AT_ONCE = ("order", "shift", "packing-leak", "prompts-trained", "padding-trained")


class Mistake(NamedTuple):
    cause: Cause
    text: str
    job: JobSteps

    def steps_to_show(self) -> int:
        """Enough for two lines at the usual sink_size of 2. A wrong update shows only slowly."""
        if self.cause == "optimizer":
            return 6
        logs_each_step = self.job.rows.batching.steps_per_log_line == 1
        return 3 if logs_each_step and self.cause in _SHOW_AT_ONCE else 4


def known_mistakes(job: JobSteps) -> Iterator[Mistake]:
    yield from _of_batching(job)
    for cause, text, alter in _OF_ROWS:
        yield Mistake(cause, text, replace(job, alter=alter))
    yield from _of_update(job)


def _of_batching(job: JobSteps) -> Iterator[Mistake]:
    batching, order = job.rows.batching, job.rows.batching.order

    def batched(**changes: Any) -> JobSteps:
        return replace(job, rows=replace(job.rows, batching=replace(batching, **changes)))

    for name, text in _AVERAGES.items():
        yield Mistake("averaging", text, batched(averaging=name, logs_first_rank=False))
    text = "reads the rows in stored order" if order.shuffle else "shuffles the rows"
    yield Mistake("order", text, batched(order=replace(order, shuffle=not order.shuffle)))
    in_blocks = job.rows.rank_rule == "stride"
    text = f"deals rows to ranks as MindSpore does {'before' if in_blocks else 'since'} 2.6"
    rows = replace(job.rows, rank_rule="block" if in_blocks else "stride")
    yield Mistake("order", text, replace(job, rows=rows))


def _of_update(job: JobSteps) -> Iterator[Mistake]:
    adam, schedule = job.update.adam, job.update.schedule
    if not (adam and schedule and schedule.learning_rate):
        return

    def updated(**changes: Any) -> JobSteps:
        return replace(job, update=replace(job.update, **changes))

    at_once = msgspec.structs.replace(schedule, warmup_ratio=0.0)
    yield Mistake("schedule", "has no warm-up", updated(schedule=at_once))
    longer = msgspec.structs.replace(schedule, warmup_ratio=None, warmup_steps=schedule.warm_up + 1)
    if schedule.warmup_ratio:
        text = "rounds the warm-up steps up, as transformers does"
        yield Mistake("schedule", text, updated(schedule=longer))
    if schedule.warm_up:
        changes = {"warmup_steps": schedule.warm_up - 1, "warmup_lr_init": schedule(1)}
        ahead = msgspec.structs.replace(schedule, warmup_ratio=None, **changes)
        yield Mistake("schedule", "is a step ahead in its warm-up", updated(schedule=ahead))
    if adam.bias_correction == "none":
        text, adam = "corrects Adam's bias, as PyTorch does", replace(adam, bias_correction="both")
    else:
        text, adam = "does not correct Adam's bias", replace(adam, bias_correction="none")
    yield Mistake("optimizer", text, updated(adam=adam))
    yield Mistake("optimizer", "keeps its weights in float32", updated(weight_types=WeightTypes()))


def _shifted(by: int) -> Callable[[JobRow], JobRow]:
    def alter(row: JobRow) -> JobRow:
        padded = np.pad(row.targets, 1, constant_values=(row.first_label, IGNORE))
        return replace(row, targets=padded[1 + by :][: len(row.targets)])

    return alter


def _leaking(row: JobRow) -> JobRow:
    return replace(row, bounds=[0, len(row.inputs)])


def _leaking_with_positions(row: JobRow) -> JobRow:
    positions = places_within(np.diff(row.bounds))
    return replace(_leaking(row), positions=positions) if len(row.bounds) > 2 else row


def _predicting_next(row: JobRow, places: slice) -> JobRow:
    is_added = np.zeros(len(row.inputs), np.bool_)
    is_added[places] = row.targets[places] == IGNORE
    following = np.append(row.inputs[1:], row.inputs[-1])
    return replace(row, targets=np.where(is_added, following, row.targets))


def _with_prompts(row: JobRow) -> JobRow:
    return _predicting_next(row, slice(row.text.start, row.text.stop - 1))


def _with_padding(row: JobRow) -> JobRow:
    """As in transformers, where the attention mask hides the padding."""
    if row.text.stop >= len(row.inputs):
        return row
    is_attended = row.is_attended & (np.arange(len(row.inputs)) < row.text.stop)
    is_packed = len(row.bounds) > 2  # and then no mask is passed
    row = replace(row, is_attended=row.is_attended if is_packed else is_attended)
    return _predicting_next(row, slice(row.text.stop - 1, None))


def _with_seen_padding(row: JobRow) -> JobRow:
    is_attended = row.is_attended | (np.arange(len(row.inputs)) >= row.text.stop)
    return replace(_with_padding(row), is_attended=is_attended)


_OF_ROWS: list[tuple[Cause, str, Callable[[JobRow], JobRow]]] = [
    ("shift", "shifts the labels once too often", _shifted(1)),
    ("shift", "does not shift the labels", _shifted(-1)),
    ("packing-leak", "lets the samples of a packed row see each other", _leaking),
    (
        "packing-leak",
        "lets the samples of a packed row see each other, though their positions restart",
        _leaking_with_positions,
    ),
    ("prompts-trained", "trains on the prompts too", _with_prompts),
    ("padding-trained", "trains on the padding too", _with_padding),
    ("padding-trained", "trains on the padding too, and attends to it", _with_seen_padding),
    (
        "padding-trained",
        "takes input_ids for labels, and so trains on the padding and the prompts",
        lambda row: _with_prompts(_with_padding(row)),
    ),
]
