"""Why a log differs from a replay."""

from typing import Literal, NamedTuple

import numpy as np

from converters.runs.comparing.alignment import align
from converters.runs.comparing.fitting import Fit, fit_of, fitting_runs
from converters.runs.comparing.other_order import FEWEST_STEPS, has_other_order
from converters.runs.logs.log import Log
from converters.runs.record import Cause

_EARLY_STEPS = 8  # later, rounding errors have grown
_REMEDIES: dict[Cause, str] = {
    "averaging": "Average alike on both sides. With calculate_per_token_loss: True, the graph "
    "trainer averages as Trainer does. replay --averaging follows the other run.",
    "order": "Give both runs the same seed, shuffle and number of ranks. In PyTorch, read with "
    "make_loader(..., train_config=...). `mindshard parity` proves the order.",
    "shift": "Shift the labels exactly once. transformers' models shift them, so read with "
    'view="transformers". For the job, run `mindshard doctor`.',
    "packing-leak": "Give the model each sample's bounds: actual_seq_len in MindFormers, and in "
    "transformers position_ids with no attention_mask.",
    "prompts-trained": "Pass the set's labels to the model, and let no collator make new ones.",
    "padding-trained": "Pass the set's labels to the model, and pad labels only with -100.",
    "schedule": "Give both runs the same rate, total steps and whole number of warm-up steps. "
    "MindFormers rounds warmup_ratio down, and transformers up.",
    "optimizer": "Use AdamW and float32 weights on both sides, or in PyTorch take the job's "
    "optimiser from converters.runs.make_optimizer.",
}
_ONE_AT_A_TIME = "Put one right, and compare again."


class Explanation(NamedTuple):
    cause: Cause | Literal["unknown"]
    text: str
    remedy: str


def explain(reference: Log, other: Log, first_difference: int) -> Explanation | None:
    """Of two replays, either may hold the other as a mistaken run."""
    sides = [(reference, other), (other, reference)]
    found = [_explanation(replay, log, first_difference) for replay, log in sides if replay.heading]
    named = [explanation for explanation in found if explanation.cause != "unknown"]
    if len({explanation.cause for explanation in named}) > 1:
        return Explanation("unknown", " ".join(one.text for one in named), _ONE_AT_A_TIME)
    return next(iter(named or found), None)


def _named(cause: Cause, text: str) -> Explanation:
    return Explanation(cause, text, _REMEDIES[cause])


def _explanation(replay: Log, log: Log, first_difference: int) -> Explanation:
    assert replay.heading
    aligned = align(replay, log)
    if aligned.lr_differs.any():
        rates = aligned.lr.steps
        first = int(aligned.lr_differs.argmax())
        return _of_rates(replay, log, int(rates[first]), int(rates[first - 1]) if first else 0)
    runs = fitting_runs(replay, log)
    if len(runs) == 1:
        return _named(runs[0].mistake, f"{log.name} follows a run that {runs[0].text}.")
    if runs:
        either = ", and one that ".join(run.text for run in runs)
        text = f"{log.name} follows about equally well a run that {either}."
        return Explanation("unknown", text, "Check each, or replay with a higher --mistake-steps.")
    if has_other_order(aligned, replay.heading, first_difference):
        return _named(
            "order",
            f"{log.name} has the replay's level and spread, but does not rise and fall with it. "
            "So its steps have other rows. This is inferred, and may hide a second mistake.",
        )
    return _unknown(replay, log, first_difference)


def _of_rates(replay: Log, log: Log, differing_step: int, last_equal_step: int) -> Explanation:
    """A rate shows only in later losses. What differs before that has another cause."""
    assert replay.heading
    if overflow := _of_overflow(log, differing_step):
        return overflow
    text = f"The learning rates differ from step {differing_step:,}"
    before = log.up_to(last_equal_step + 1)
    fits = [(run, fit_of(run, replay, log)) for run in replay.mistakes if run.mistake == "schedule"]
    with_same_rates = [
        (run, fit)
        for run, fit in fits
        if differing_step <= fit.last_step == np.count_nonzero(~fit.aligned.lr_differs)
    ]
    if (
        not Fit(replay.up_to(_EARLY_STEPS), before).without_lag.is_within_noise()
        or any(run.mistake != "schedule" for run in fitting_runs(replay, before))
        or not all(fit.without_lag.is_within_noise() for _, fit in with_same_rates)
    ):
        text += ", but that does not explain the early steps. Something else differs too."
        return Explanation("unknown", text, "Make the rates equal, and compare again.")
    if replay.heading.frozen:
        remedy = "Set the job's learning rate to 0, or replay without --frozen."
        return Explanation("schedule", f"{text}, since {replay.name} is frozen.", remedy)
    follows = [f" {log.name} follows a run that {run.text}." for run, _ in with_same_rates]
    unchecked = " No earlier line shows whether something else differs too."
    return _named("schedule", f"{text}.{next(iter(follows), unchecked * (not len(before.steps)))}")


def _of_overflow(log: Log, step: int) -> Explanation | None:
    if not (log.overflows <= step).any():
        return None
    text = f"{log.name} skipped the update of step {log.overflows[0]:,}, which overflowed."
    return Explanation("unknown", text, "Start with a lower loss scale, or train in bfloat16.")


def _unknown(replay: Log, log: Log, first_difference: int) -> Explanation:
    """Says what the early steps do show."""
    if overflow := _of_overflow(log, first_difference):
        return overflow
    line = int(np.searchsorted(log.steps, first_difference))
    if line < len(log.steps) and np.isnan([log.loss[line], log.grad_norm[line]]).any():
        remedy = f"See that step's records with `mindshard inspect --step {first_difference}`."
        return Explanation("unknown", f"Nothing differs before the NaN in {log.name}.", remedy)
    if not any(fit_of(run, replay, log).figures for run in replay.mistakes):
        text = f"{replay.name} has run no known mistake as far as a line of {log.name}."
        remedy = f"Log every step from the first, or replay with --mistake-steps {_reach(log)}."
        return Explanation("unknown", text, remedy)
    early = Fit(replay.up_to(_EARLY_STEPS), log)
    if early.may_lag and early.without_lag.is_within_noise():
        return Explanation(
            "unknown",
            f"No known mistake shows before the weights change. If {log.name} uses 16 bits, its "
            "first small updates are rounded away, and those of a float32 replay are not.",
            "Replay with the run's own type as --dtype, such as bfloat16, and compare again.",
        )
    if Fit(replay.up_to(int(log.steps[0])), log).is_within_noise():
        return Explanation(
            "unknown",
            "The runs start alike, and no single known mistake fits what follows.",
            "Compare the optimiser's betas, eps, weight decay and clipping, or replay with a "
            "higher --mistake-steps. If a replay with --frozen agrees with the job at a learning "
            "rate of 0, the fault is in the update.",
        )
    return Explanation(
        "unknown",
        "The runs differ from the start, and no single known mistake fits.",
        "Check that they have the same weights, model settings and data. There may also be two "
        f"mistakes at once. Another seed shows only over {FEWEST_STEPS} or more lines.",
    )


def _reach(log: Log) -> int:
    """The step of its third line."""
    return int(log.steps[:3][-1])
