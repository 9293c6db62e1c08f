"""What a conversion would do, judged by the first records of each input. Writes nothing."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from converters.core import limits
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.keywords import Settings
from converters.core.manifest import Split
from converters.core.notices import Notice, warning
from converters.pipeline.conversion import Conversion
from converters.pipeline.encode.chunk import EncodedChunk
from converters.pipeline.encode.report import sizes_in
from converters.pipeline.plan.mix_notices import of_estimated_mix
from converters.pipeline.plan.planner import Plan, PlanSettings
from converters.pipeline.publish.folder import FolderDestination
from converters.pipeline.request import build_request
from converters.pipeline.stages import plan_settings
from converters.pipeline.train_config import finished_job
from converters.preview.decoding import DecodedPart, decode
from converters.preview.detokenizer import Detokenizer
from converters.preview.drops import Drops, grouped_drops
from converters.preview.excerpt_plans import ExcerptPlanner
from converters.preview.excerpts import input_scales, take_excerpts
from converters.preview.lengths import Lengths, distribution
from converters.preview.loss_shares.shares import LossShares, planned_loss_shares
from converters.sources.inputs import Transform

if TYPE_CHECKING:
    from typing_extensions import Unpack  # `typing` has it from Python 3.11 on

_NOT_APPLIED = warning(
    "not_applied_to_excerpts",
    "{setting} not applied to these figures.",
    manual="Do nothing. The real run applies it.",
)
_NOT_FOUND_YET = warning(
    "field_not_in_excerpts",
    "Among the records that were read, {problem}",
    "If no later record has it either, the conversion will stop.",
    manual="Check the name in `--field`.",
)

_SAMPLES_SHOWN, _MOST_CANDIDATES = 3, 7


class ExcerptSize(msgspec.Struct, frozen=True):
    file: str
    records: int
    is_whole: bool
    estimated_records: int | None


class ShownSample(msgspec.Struct, frozen=True):
    parts: list[DecodedPart]
    tokens_cut: int
    tokens_in_later_rows: int


class Candidate(msgspec.Struct, frozen=True):
    """What one seq_length makes of the excerpts, over all splits."""

    seq_length: int
    kept: int
    samples: int
    dropped: dict[str, int]
    cut: int
    tokens_cut: int
    rows: int
    positions: int
    tokens: int
    trained_tokens: int


class MixShares(msgspec.Struct, frozen=True):
    sources: list[str]
    train: Split
    loss: LossShares | None


class DryRun(msgspec.Struct, frozen=True):
    target: str
    seq_length: int
    truncate: str
    inputs: int
    sampled: list[ExcerptSize]
    samples: list[ShownSample]
    lengths: Lengths | None  # before the row's cut; for an encoder, of the inputs
    label_lengths: Lengths | None  # for an encoder-decoder
    candidates: list[Candidate]
    drops: list[Drops]  # at `seq_length`
    warnings: list[str]
    remarks: list[str]
    forms: dict[str, int]
    error: str | None  # on which the conversion would stop
    mix: MixShares | None = None  # if there are several sources, and all of them were read


def dry_run(
    inputs: Any = None,
    recipe: Any = None,
    *,
    output: PathName | None = None,
    transform: Transform | None = None,
    **settings: "Unpack[Settings]",
) -> DryRun:
    """What `convert` would make of these inputs and settings, judged by their first records.

    Nothing is written, not even to `output`. If the conversion would stop, `error` says why.
    """
    place = FolderDestination(Path(output).expanduser(), overwrite=False) if output else None
    request = build_request(inputs, recipe, dict(settings))
    request.transform = transform
    conversion = Conversion(request, is_brief=True)
    recipe, found, job = conversion.recipe, conversion.inputs, conversion.job
    excerpts = take_excerpts(found, job.may_have_images)
    is_whole = len(excerpts) == len(found) and all(excerpt.is_whole for excerpt in excerpts)
    planner = ExcerptPlanner(conversion, excerpts, is_whole)
    chosen, error = planner.at(recipe.seq_length), None
    try:
        conversion.judge(chosen.plan, is_whole, place)
    except MindshardError as refusal:
        if not chosen.plan.counts.read:
            raise  # there are no figures to show beside it
        error = str(refusal).partition("\nWarning: ")[0]  # those are shown anyway
    if not is_whole:
        conversion.notices.extend(_not_judged(conversion, chosen.plan))
        if (scales := input_scales(found, excerpts)) is not None:
            meant = replace(chosen.plan, settings=plan_settings(recipe))
            conversion.notices.extend(of_estimated_mix(meant, scales))
    lengths, label_lengths = _lengths(planner)
    candidates = [_candidate(chosen.plan)]
    for other in _other_lengths(lengths, recipe.seq_length) if lengths else []:
        with suppress(MindshardError):  # at that length, too few samples are left for a split
            candidates.append(_candidate(planner.at(other).plan))

    detokenizer = Detokenizer(job.loaded_tokenizer, job.ids.controls)
    # Every source has a template of its own, so each is shown before any is shown twice.
    firsts = {e.input.source_number: n for n, e in reversed([*enumerate(excerpts)]) if len(e.chunk)}
    by_source = [
        _shown(chosen.chunks[n], excerpts[n].input.name, detokenizer, planner.settings)
        for n in sorted(firsts.values())
    ]
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_source)))
    sampled = [
        ExcerptSize(e.input.name, len(e.chunk), e.is_whole, e.estimated_records) for e in excerpts
    ]
    return DryRun(
        target=recipe.target,
        seq_length=recipe.seq_length,
        truncate=recipe.truncate,
        inputs=len(found),
        sampled=sampled,
        samples=list(islice(in_turn, max(_SAMPLES_SHOWN, len(by_source)))),
        lengths=lengths,
        label_lengths=label_lengths,
        candidates=sorted(candidates, key=lambda one: one.seq_length),
        drops=grouped_drops(chosen.rejects),
        warnings=conversion.notices.warnings,
        remarks=conversion.notices.remarks,
        forms=chosen.plan.counts.forms,
        error=error,
        mix=_mix(conversion, chosen.plan) if is_whole and not error else None,
    )


def _mix(conversion: Conversion, plan: Plan) -> MixShares | None:
    names, recipe = plan.settings.source_names, conversion.recipe
    if len(names) < 2 or "train" not in plan.splits:
        return None
    config = conversion.request.train_config
    read_job = partial(finished_job, config, recipe) if config else None
    loss = planned_loss_shares(plan, recipe, read_job)
    return MixShares(names, plan.statistics("train", []), loss)


def _candidate(plan: Plan) -> Candidate:
    counts, splits = plan.counts, [plan.statistics(name, []) for name in plan.splits]
    return Candidate(
        seq_length=plan.settings.rows.seq_length,
        kept=counts.kept,
        samples=sum(split.samples for split in splits),
        dropped=counts.dropped,
        cut=counts.cut,
        tokens_cut=counts.tokens_cut,
        rows=sum(split.rows for split in splits),
        positions=sum(split.positions for split in splits),
        tokens=sum(split.tokens for split in splits),
        trained_tokens=sum(split.trained_tokens for split in splits),
    )


def _lengths(planner: ExcerptPlanner) -> tuple[Lengths | None, Lengths | None]:
    layout, rows = planner.settings.layout, planner.settings.rows
    table = np.concatenate([c.report.table for c in planner.encoded_at(limits.SEQ_LENGTH)])
    if not len(table):
        return None, None
    sizes = table["lengths"].max(axis=1), table["prompt"], table["lost"]
    first, *second = (distribution(*side, 1) for side in layout.lengths_to_fit(*sizes, rows))
    return first, next(iter(second), None)


def _other_lengths(lengths: Lengths, chosen: int) -> list[int]:
    """Powers of two, from below the median to the first that cuts nothing."""
    low = max(4, lengths.median.bit_length() - 1)
    high = max(low + 2, (lengths.longest - 1).bit_length(), chosen.bit_length() - 1)
    powers = [1 << bits for bits in range(low, high + 1)[:_MOST_CANDIDATES]]
    return [length for length in powers if length != chosen and length <= limits.SEQ_LENGTH]


def _shown(
    chunk: EncodedChunk, file: str, detokenizer: Detokenizer, settings: PlanSettings
) -> Iterator[ShownSample]:
    layout, sequences, start = settings.layout, chunk.sequences, 0
    table = chunk.report.table
    for number, entry in enumerate(table):
        length = int(entry["lengths"].sum())
        shown = min(length, settings.rows.seq_length + 1) if entry["is_splittable"] else length
        own = slice(start, start + shown)  # not all, since it may be a book
        sizes = sizes_in(table, np.array([number]), np.array([0]))
        parts = layout.sample_parts(sequences.ids[own], sequences.labels[own], sizes)
        parts[0].file, parts[0].record = file, int(entry["record"]) + 1
        decoded = [decode(part, detokenizer) for part in parts]
        yield ShownSample(decoded, int(entry["lost"]), length - shown)
        start += length


def _not_judged(conversion: Conversion, plan: Plan) -> Iterator[Notice]:
    recipe = conversion.recipe
    if recipe.sources[0].weight is not None:
        yield _NOT_APPLIED.filled(setting="The sources' weights are")
    if any(source.num_samples for source in recipe.sources):
        yield _NOT_APPLIED.filled(setting="The sources' num_samples are")
    if recipe.max_packs:
        yield _NOT_APPLIED.filled(setting="--max-packs is")
    for problem in conversion.fields_not_found(plan):
        yield _NOT_FOUND_YET.filled(problem=problem)
