"""Which of a replay's mistaken runs a log follows in its early steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from converters.runs.comparing.alignment import Alignment, align
from converters.runs.logs.log import ABSENT, COLUMNS, REPLAY, Floats, Log, rounding_of
from converters.runs.logs.reading import log_of
from converters.runs.record import MistakenRun

# What bfloat16 may do to a figure. Misfits are in units of this noise.
_LOSS_NOISE, _NOISE_PER_LOSS, _NORM_NOISE = 0.01, 0.001, 0.03
_FLOAT32_NOISE = 1e-3
_FLOAT32_LIMIT = 0.1  # for a log whose first step is as exact as only float32 can be
# A forward pass in 16 bits does not see a change of less than half a weight's last place. So with
# a small rate, it lags behind float32 for the first steps, just as a weaker optimiser would.
_SMALL_RATE = 5e-4
_CLEARLY_CLOSER = 0.25
_CHANCE = 1e-3  # that a log of something else comes as close to one run, in all of its figures


@dataclass(frozen=True)
class Fit:
    """Of a log to a run whose figures are exact."""

    exact: Log
    log: Log

    @cached_property
    def aligned(self) -> Alignment:
        return align(self.exact, self.log)

    def errors(self, roundings: int = 1) -> tuple[Floats, Floats]:
        """Of the losses and of the norms, beyond what the log's decimals explain."""
        loss, norm = self.aligned.loss, self.aligned.grad_norm
        of_loss = loss.absolute - roundings * rounding_of(self.log.loss)
        of_norm = norm.absolute - roundings * rounding_of(self.log.grad_norm)
        return (
            of_loss.clip(0) / (_LOSS_NOISE + _NOISE_PER_LOSS * np.abs(loss.reference)),
            of_norm.clip(0) / (_NORM_NOISE * np.maximum(norm.reference, 1e-12)),
        )

    @property
    def figures(self) -> int:
        return len(self.aligned.loss.steps) + len(self.aligned.grad_norm.steps)

    def misfit(self, roundings: int = 1) -> float:
        """NaN if a figure is NaN, and then no comparison with it holds."""
        squares = np.square(np.concatenate(self.errors(roundings)))
        return float(np.sqrt(squares.sum() / max(1, len(squares)))) + _FLOAT32_NOISE

    def is_within_noise(self, times: float = 1.0) -> bool:
        is_fine = len(self.aligned.grad_norm.steps) and rounding_of(self.log.grad_norm) < 1e-5
        return self.misfit() <= (_FLOAT32_LIMIT if is_fine and self._starts_exactly else times)

    @property
    def _starts_exactly(self) -> bool:
        return all((errors[:1] < _FLOAT32_NOISE).all() for errors in self.errors())

    @property
    def may_lag(self) -> bool:
        """Whether the log may be of 16 bits, and its updates too small to show at once."""
        is_float32 = bool(self.exact.heading and self.exact.heading.dtype == "float32")
        rate = self.exact.lr.max(initial=0)
        return is_float32 and bool(0 < rate < _SMALL_RATE) and not self._starts_exactly

    @property
    def without_lag(self) -> "Fit":
        return self.up_to(self.exact.steps[self.exact.lr > 0][0]) if self.may_lag else self

    def up_to(self, step: int) -> "Fit":
        return Fit(self.exact.up_to(step), self.log)

    @property
    def last_step(self) -> int:
        return int(self.exact.steps.max(initial=0))


def fit_of(run: MistakenRun, replay: Log, log: Log) -> Fit:
    figures = [(s.step, s.loss, None, s.grad_norm, s.lr, 0) for s in run.early_steps]
    rows = np.array([[ABSENT if value is None else value for value in row] for row in figures])
    exact = log_of(run.text, REPLAY, rows.reshape(-1, len(COLUMNS)))
    return Fit(replace(exact, heading=replay.heading), log)


def fitting_runs(replay: Log, log: Log) -> list[MistakenRun]:
    """The closest run that explains the log, then those of other causes that do about as well."""
    if not (last := max((len(run.early_steps) for run in replay.mistakes), default=0)):
        return []
    sound = Fit(replay.up_to(last), log.up_to(last + 1))
    fits = [(run, fit_of(run, replay, sound.log)) for run in replay.mistakes]
    fits = [(run, fit.up_to(sound.last_step).without_lag) for run, fit in fits]
    fits = [(run, fit) for run, fit in fits if fit.figures and not fit.aligned.lr_differs.any()]
    explaining = [(run, fit) for run, fit in fits if _explains(fit, sound)]
    if not explaining:
        return []
    best_run, best = min(explaining, key=lambda pair: pair[1].misfit())
    rivals = {
        run.mistake: run
        for run, fit in explaining
        if run.mistake != best_run.mistake and not _is_closer(best, fit, 0.5)
    }
    return [best_run, *rivals.values()]


def _explains(fit: Fit, sound: Fit) -> bool:
    """The fewer figures there are, the closer they must come."""
    ratio = min(_CLEARLY_CLOSER, _CHANCE ** (1 / fit.figures))
    # A gross mistake is noisier: the errors of many equal padding tokens do not cancel.
    noise = float(np.clip(sound.up_to(fit.last_step).misfit() / 100, 1, 3))
    return fit.is_within_noise(noise) and _is_closer(fit, sound, ratio, roundings=3)


def _is_closer(fit: Fit, rival: Fit, ratio: float, roundings: int = 1) -> bool:
    last = min(fit.last_step, rival.last_step)
    return fit.up_to(last).misfit() <= ratio * rival.up_to(last).misfit(roundings)
