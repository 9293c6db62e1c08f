"""What a mix does that its weights do not show. For a plan, and for a dry run's estimate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from converters.core.arrays import FloatVector, IntVector
from converters.core.notices import Notice, remark, warning
from converters.core.recipe import MixUnit
from converters.layouts.causal import CausalLayout
from converters.pipeline.plan.mixing import MixSettings, sizes_of
from converters.pipeline.plan.planner import Plan

# Recipes that have always passed --strict give these two, and so they are remarks.
_LOPSIDED = remark(
    "lopsided_mix",
    "{judging}The weights leave out {left_out:.0%} of the {unit} of {short}, but repeat "
    "{repeated}: it is used {times:,.2f} times. --max-repeats 1 keeps the shares and repeats "
    "nothing, in a smaller set. These weights would use everything once: {natural}.",
)
_OTHER_VALIDATION_MIX = remark(
    "other_validation_mix",
    "{judging}The validation split's mix is far from the training mix: {source} has "
    "{validation:.0%} of its {unit}, but {train:.0%} in train. {advice}",
)
_CAPPED = remark(
    "repeats_capped",
    "{judging}--max-repeats {most} makes the train split smaller: {source} is used up, and the "
    "split has {size:,.0f} {unit}.",
)
_SHARE_MISSED = warning(
    "share_missed",
    "{source} has {share:.1%} of the {unit}, but its weight asks for {wanted:.1%}.",
    "{remedy}",
    manual="Leave out `--max-packs`, add data, or divide long documents.",
)
_JUDGE_APART = (
    "`mindshard replay SET --split validation --model DIR` gives each source's loss, and the loss "
    "in the training mix."
)
_GIVE_OWN_FILES = "To choose its mix, make it of sources with `into: validation`{}."
_JUDGING = "Judging by the first records: "

_MUCH, _FAR, _ONE_POINT = 0.25, 0.15, 0.01
_UNITS: tuple[MixUnit, ...] = get_args(MixUnit)

Amounts = dict[MixUnit, FloatVector]  # by source


@dataclass(frozen=True)
class _MixAmounts:
    pool: Amounts  # what train has before any source is repeated, or cut down to its weight
    train: Amounts
    validation: Amounts
    used_up: int | None  # the source because of which `max_repeats` makes the set smaller
    judging: str = ""


def of_mix(plan: Plan) -> Iterator[Notice]:
    """For the plan of the whole input."""
    selection = plan.settings.selection
    is_drawn = selection.mix.weights or selection.mix.max_repeats
    has_two_mixes = "validation" in plan.splits and len(plan.settings.source_names) > 1
    if "train" not in plan.splits or not (is_drawn or has_two_mixes):
        return
    chosen, ones = plan.selection.splits, np.ones(len(plan.samples.input_names))
    parts = plan.selection.pool, chosen["train"], chosen.get("validation", chosen["train"][:0])
    pool, train, validation = _amounts(plan, ones, *parts)
    if selection.mix.weights:
        used_up = _times_by_weight(selection.mix, pool)[1]
    else:
        used_up = next(iter(plan.selection.short_of_draw), None)
    mix = _MixAmounts(pool, train, validation, used_up)
    yield from _notices(plan, mix)
    yield from _of_missed_shares(plan, mix)


def of_estimated_mix(plan: Plan, scales: FloatVector) -> Iterator[Notice]:
    """`plan` has the recipe's settings, but excerpts, of which none is drawn or held out.

    Each input is `scales` times as large as its excerpt.
    """
    selection, pool = plan.settings.selection, plan.selection.pool
    if not len(pool):
        return
    whole, own = _amounts(plan, scales, pool, plan.selection.splits.get("validation", pool[:0]))
    starts = pool[plan.samples.table["starts_item"][pool]]
    records = _amounts(plan, scales, starts)[0]["samples"]
    times = np.ones(len(records))
    for source, wanted in selection.draws.items():
        times[source] = wanted / max(1, records[source])
    drawn = times.clip(max=1)
    validation, test = (
        amount / (whole["samples"] @ drawn) if isinstance(amount, int) else amount or 0
        for amount in (selection.validation, selection.test)
    )
    if (kept := 1 - validation - test) <= 0:
        return
    left, most = _scaled(whole, drawn * kept), selection.mix.max_repeats or np.inf
    if selection.mix.weights:
        times, used_up = _times_by_weight(selection.mix, left)
    else:
        times = 1 + (times - drawn) / kept
        times, used_up = times.clip(max=most), int(times.argmax()) if times.max() > most else None
    held_out = {unit: own[unit] + whole[unit] * drawn * validation for unit in _UNITS}
    yield from _notices(plan, _MixAmounts(left, _scaled(left, times), held_out, used_up, _JUDGING))


def _times_by_weight(settings: MixSettings, pool: Amounts) -> tuple[FloatVector, int | None]:
    """How often each source is used, and the one that `max_repeats` stops at, if any."""
    sizes, times = pool[settings.unit], np.zeros(len(settings.weights))
    present = np.flatnonzero(sizes)
    times[present] = sizes.sum() * settings.shares(present.tolist()) / sizes[present]
    if not settings.max_repeats or times.max() <= settings.max_repeats + 1e-9:
        return times, None
    return times * (settings.max_repeats / times.max()), int(times.argmax())


def _amounts(plan: Plan, scales: FloatVector, *parts: IntVector) -> list[Amounts]:
    samples, settings = plan.samples, plan.settings
    amounts: list[Amounts] = [{} for _ in parts]
    for unit in _UNITS:
        sizes = sizes_of(samples, unit, settings.layout, settings.rows) * scales[samples.input]
        for own, part in zip(amounts, parts, strict=True):
            sums = np.bincount(samples.source[part], sizes[part], len(settings.source_names))
            own[unit] = sums.astype(np.float64)
    return amounts


def _scaled(amounts: Amounts, factors: FloatVector) -> Amounts:
    return {unit: values * factors for unit, values in amounts.items()}


def _notices(plan: Plan, mix: _MixAmounts) -> Iterator[Notice]:
    names, settings = plan.settings.source_names, plan.settings.selection.mix
    present = np.flatnonzero(mix.pool["samples"]).tolist()
    pool, train = (amounts[settings.unit][present] for amounts in (mix.pool, mix.train))
    times = train / pool
    if settings.weights and times.min() <= 1 - _MUCH and times.max() >= 1.005:
        yield _LOPSIDED.filled(
            judging=mix.judging,
            left_out=np.floor(100 * (1 - times.min()) + 1e-6) / 100,  # 100% would mean all
            unit=_in_words(settings.unit),
            short=names[present[times.argmin()]],
            repeated=names[present[times.argmax()]],
            times=times.max(),
            natural=", ".join(f"{mix.pool[settings.unit][n]:.0f} for {names[n]}" for n in present),
        )
    if mix.used_up is not None:
        yield _CAPPED.filled(
            judging=mix.judging,
            most=settings.max_repeats,
            size=train.sum(),
            unit=_in_words(settings.unit),
            source=names[mix.used_up],
        )
    yield from _of_validation(plan, mix, present)


def _of_validation(plan: Plan, mix: _MixAmounts, present: list[int]) -> Iterator[Notice]:
    """A source that is only for validation stands for no known part of train, and is left aside."""
    if not mix.validation["samples"][present].any():
        return
    can_replay = (
        isinstance(plan.settings.layout, CausalLayout)
        and plan.settings.layout.sequences_per_sample == 1
        and not plan.samples.table["image_bytes"].any()
    )
    advice = _JUDGE_APART
    if not (can_replay and mix.validation["samples"][present].all()):
        has_weights = bool(plan.settings.selection.mix.weights)
        advice = _GIVE_OWN_FILES.format(" and any weight" * has_weights)
    units: list[MixUnit] = [plan.settings.selection.mix.unit, "trained-tokens"]
    for unit in units:
        train, validation = mix.train[unit][present], mix.validation[unit][present]
        gaps = np.abs(train / train.sum() - validation / validation.sum())
        if gaps.sum() / 2 > _FAR:  # the share that would have to change its source
            source = present[gaps.argmax()]
            yield _OTHER_VALIDATION_MIX.filled(
                judging=mix.judging,
                source=plan.settings.source_names[source],
                validation=mix.validation[unit][source] / mix.validation[unit].sum(),
                train=mix.train[unit][source] / train.sum(),
                unit=_in_words(unit),
                advice=advice,
            )
            return


def _of_missed_shares(plan: Plan, mix: _MixAmounts) -> Iterator[Notice]:
    """By the rows as they are stored."""
    settings = plan.settings.selection.mix
    if settings.unit == "samples":
        return
    present, stored = np.flatnonzero(mix.pool["samples"]), plan.statistics("train", []).sources
    amounts = np.array([getattr(stored[n], settings.unit.replace("-", "_")) for n in present])
    shares, wanted = amounts / max(1, amounts.sum()), settings.shares(present.tolist())
    worst, drawn = np.abs(shares - wanted).argmax(), mix.train[settings.unit][present]
    if abs(shares[worst] - wanted[worst]) > _ONE_POINT:
        was_met = max(abs(drawn / drawn.sum() - wanted)) <= _ONE_POINT
        yield _SHARE_MISSED.filled(
            source=plan.settings.source_names[present[worst]],
            share=shares[worst],
            unit=_in_words(settings.unit),
            wanted=wanted[worst],
            remedy="Leave out --max-packs, which keeps rows whatever their sources."
            if was_met and plan.settings.rows.max_packs
            else "The samples are too few or too long for that. Add data, or divide documents.",
        )


def _in_words(unit: MixUnit) -> str:
    return unit.replace("-", " ")
