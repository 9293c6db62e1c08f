"""MindFormers' schedules of the learning rate. Each takes the number of steps that are done."""

import math
from collections.abc import Callable
from typing import Annotated

import msgspec

NotNegative = Annotated[float, msgspec.Meta(ge=0)]


class Schedule(msgspec.Struct, frozen=True):
    """The keys of `lr_schedule`. A type ignores those that it does not know, as in MindFormers."""

    type: str = "CosineWithWarmUpLR"
    learning_rate: NotNegative = 5e-5
    total_steps: int = -1
    warmup_steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    warmup_ratio: NotNegative | None = None
    warmup_epochs: int | None = None
    warmup_lr_init: float = 0.0
    lr_end: float | None = None
    decay_steps: int | None = None
    decay_ratio: float | None = None
    num_cycles: float | None = None
    power: float = 1.0
    decay_start_steps: int = 0
    decay_start_ratio: float | None = None
    actual_total_steps: int = 0
    actual_warmup_ratio: float | None = None

    @property
    def is_known(self) -> bool:
        # What warmup_epochs does depends on the release.
        has_epochs = self.warmup_epochs or (self.warmup_epochs == 0 and self.warmup_steps)
        has_own_keys = has_epochs or self.actual_total_steps or self.actual_warmup_ratio
        return self.type in _AFTER_WARM_UP and not has_own_keys

    @property
    def warm_up(self) -> int:
        return self.steps_of(self.warmup_ratio, self.warmup_steps)

    def steps_of(self, ratio: float | None, steps: int) -> int:
        """Any ratio wins, even 0, and is rounded down."""
        return steps if ratio is None else int(self.total_steps * ratio)

    def between(self, share: float, usual_end: float = 0.0) -> float:
        end = usual_end if self.lr_end is None else self.lr_end
        return end + (self.learning_rate - end) * share

    def __call__(self, done: int) -> float:
        after_warm_up = _AFTER_WARM_UP[self.type]
        if after_warm_up in _CUT_OFF and done >= _CUT_OFF[after_warm_up](self):
            return self.between(0)
        if done < self.warm_up:
            start = self.warmup_lr_init
            return start + (self.learning_rate - start) * done / self.warm_up
        return after_warm_up(self, done)


def _progress(schedule: Schedule, done: int, end: int) -> float:
    return (done - schedule.warm_up) / max(1, end - schedule.warm_up)


def _half_wave(turns: float) -> float:
    return (1 + math.cos(math.pi * turns)) / 2


def _linear(schedule: Schedule, done: int) -> float:
    return schedule.learning_rate * max(0, 1 - _progress(schedule, done, schedule.total_steps))


def _cosine(schedule: Schedule, done: int) -> float:
    cycles = 0.5 if schedule.num_cycles is None else schedule.num_cycles
    progress = _progress(schedule, done, schedule.total_steps)
    return schedule.between(_half_wave(2 * cycles * progress))


def _cosine_with_restarts(schedule: Schedule, done: int) -> float:
    cycles = 1.0 if schedule.num_cycles is None else schedule.num_cycles
    progress = _progress(schedule, done, schedule.total_steps)
    return schedule.between(_half_wave(cycles * progress % 1)) if progress < 1 else 0.0


def _megatron(schedule: Schedule, done: int) -> float:
    return schedule.between(_half_wave(_progress(schedule, done, _megatrons_end(schedule))))


def _megatrons_end(schedule: Schedule) -> int:
    if schedule.decay_steps is not None:
        return schedule.decay_steps
    return schedule.steps_of(schedule.decay_ratio, schedule.total_steps)


def _decay_steps(schedule: Schedule, usual: int) -> int:
    return max(1, usual if schedule.decay_steps is None else schedule.decay_steps)


def _polynomial(schedule: Schedule, done: int) -> float:
    """Past `decay_steps`, MindFormers lets the rate fall on, below `lr_end`."""
    end = schedule.warm_up + _decay_steps(schedule, schedule.total_steps - schedule.warm_up)
    left = 1 - _progress(schedule, done, end) if done <= schedule.total_steps else 0.0
    has_power = left >= 0 or schedule.power.is_integer()
    return schedule.between(left**schedule.power if has_power else math.nan, 1e-7)


def _stable_then_linear(schedule: Schedule, done: int) -> float:
    start = schedule.steps_of(schedule.decay_start_ratio, schedule.decay_start_steps)
    if done == 0 < start:  # MindFormers divides this step's rate by the steps that are done
        return math.nan
    return schedule.between(1 - max(0, done - start) / max(1, schedule.total_steps - start), 1e-7)


# From this step on the rate is `lr_end`, even in the warm-up. Only Megatron's wave gets shorter.
_CUT_OFF: dict[Callable[[Schedule, int], float], Callable[[Schedule], int]] = {
    _cosine: lambda s: s.steps_of(s.decay_ratio, _decay_steps(s, s.total_steps)),
    _cosine_with_restarts: lambda s: _decay_steps(s, s.total_steps),
    _megatron: _megatrons_end,
}
_AFTER_WARM_UP: dict[str, Callable[[Schedule, int], float]] = {
    name: rate
    for names, rate in [
        ("ConstantWarmUpLR constant_with_warmup", lambda schedule, _: schedule.learning_rate),
        ("LinearWithWarmUpLR linear", _linear),
        ("CosineWithWarmUpLR cosine", _cosine),
        ("CosineWithRestartsAndWarmUpLR cosine_with_restarts", _cosine_with_restarts),
        ("PolynomialWithWarmUpLR polynomial", _polynomial),
        ("WarmUpStableDecayLR", _stable_then_linear),
        ("MegatronLR", _megatron),
    ]
    for name in names.split()
}
