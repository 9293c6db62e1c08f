"""What a plan has to tell: what is left out, its count, and the option that would use it."""

import shlex
from collections import Counter
from collections.abc import Iterator

import numpy as np

from converters.cleaning.contamination import CONTAMINATED
from converters.core.notices import Notice, remark, warning
from converters.core.rejects import Rejected
from converters.layouts.tokenised import IDS
from converters.pipeline.encode.report import PLACES_SHOWN
from converters.pipeline.plan.planner import Plan
from converters.pipeline.plan.samples import OTHER_FIELDS, SAMPLES_LOST, EncodeTotals, FlawPlaces
from converters.pipeline.plan.selection import TRAIN
from converters.sources.conservation import ANY_ENTRY
from converters.sources.fields import brief
from converters.sources.images import IMAGE_FIELDS
from converters.sources.leftovers import TURN

_IDLE_ROWS = warning(
    "idle_rows",
    "--pack-split leaves at least {count} {split} rows with only a prompt's start, and so nothing "
    "to learn.",
    "Raise --seq-length, or pack without it.",
)
_UNKNOWN_TOKENS = warning(
    "unknown_tokens",
    "{share:.2%} of the tokens ({count}) are the unknown token: the vocabulary cannot spell some "
    "of this text.",
    "Check --tokenizer and --encoding.",
)
_EMPTY_SOURCE = warning(
    "empty_source",
    "{source} gave no samples.",
    "Check its path, its filters and the rejects.",
)
_EMPTY_SPLIT = warning(
    "empty_split",
    "By its content, no sample fell into the {split} split.",
    "Change the ratio.",
)
_SPLIT_BY_CONTENT = remark(
    "split_by_content",
    "The split stays only while --seed, --system and `replace` do. With others, records that you "
    "have trained on are held out.",
)
_NO_DRAW = remark(
    "no_draw",
    "num_samples draws only train records, so it was not applied to {source}, which has none. "
    "To read only its first records, give it a `limit`.",
)
_MOSTLY_CONTAMINATED = warning(
    "mostly_contaminated",
    "{count} record{s} dropped as contaminated, first {place}: {detail}.",
    "If that is only a stock phrase, take it out of the test set.",
)
_DROPPED = warning(
    "dropped",
    "{count} record{s} dropped as {reason}, first {place}: {detail}.",
    "{remedy}",
    manual="Look up [the reason](#dropped-records).",
)
_LOOSE_COPIES = warning(
    "loose_copies",
    "{count} records were dropped as loose copies of {file}, record {record}.",
    "If they share only an instruction, raise --near-threshold, or keep the part that changes in "
    "`input`. `mindshard report` shows some pairs.",
    manual="If they are not copies, raise `--near-threshold`.",
)
_UNUSED_FIELD = warning(
    "unused_field",
    "{what} of {count} record{s} is not used.",
    "{advice}",
    manual="Pass an offered option. A field that a `--filter` reads counts as used.",
)
_UNUSED_IMAGES = warning(
    "unused_images",
    "The field {field} of {count} record{s} is not used.",
    "Images need a vision model as --tokenizer, and <image> in the text. To leave it out: "
    "--ignore-field {name}",
)
_MORE_UNUSED_FIELDS = warning(
    "more_unused_fields",
    "More fields are not used: {fields}.",
    "--ignore-field leaves one out.",
)
_GROUPED_RECORDS = warning(
    "grouped_records",
    "Records that follow one another have the same {field}, but each is trained alone.",
    "If they are one dialogue, save it as one record. If not, pass --ignore-field {name}",
)
_NO_BOUNDARIES = warning(
    "no_boundaries",
    "In {source}, {count} tokenised samples have exactly {length:,} tokens. If they are packed or "
    "padded, no column says where. Each is trained as one sample, whose parts see one another.",
    "To keep the parts apart, tokenise without packing, or add seq_lengths or an attention_mask.",
    manual="If they are packed or padded, add `seq_lengths` or an `attention_mask`.",
)
_IDS_UNUSED = remark(
    "ids_unused",
    "The input_ids of {count} record{s} were not used: the text was tokenised anew. To train on "
    "those ids, pass --form tokenised and no option that needs text.",
)
_OPTIONAL_FIELDS = remark("optional_fields", "Optional fields that were used: {fields}")
_METADATA = remark("metadata", "Metadata and repeated text, not used: {fields}")

_FIELDS_APART, _FIELDS_LISTED = 6, 20
_TOKENS_LISTED = 12
_SUSPECT_SHARE = 0.5
_FULL_SHARE, _FEWEST_FULL, _SHORTEST_PACK = 0.8, 3, 32
_CLOSE_PERCENT, _MANY_COPIES = 85, 20


def notices_of(plan: Plan) -> Iterator[Notice]:
    totals = plan.samples.totals
    yield from _of_tokens(plan)
    yield from _of_tokenised(plan)
    yield from _of_splits(plan)
    yield from _of_records(plan)
    yield from _of_near_copies(plan)
    yield from _of_fields(totals)
    if totals.optional_fields:
        yield _OPTIONAL_FIELDS.filled(fields=_listed(totals.optional_fields))
    if totals.harmless_fields:
        yield _METADATA.filled(fields=_listed(totals.harmless_fields))


def _of_tokens(plan: Plan) -> Iterator[Notice]:
    table = plan.samples.table
    for name, rows in plan.splits.items() if plan.settings.rows.pack_split else ():
        reaches_answer = rows.skip + rows.length > table["prompt"][rows.sample]
        if idle := int(np.count_nonzero(rows.sum_by_row(reaches_answer) == 0)):
            yield _IDLE_ROWS.filled(idle, split=name)
    if unknown := plan.samples.totals.unknown_tokens:
        yield _UNKNOWN_TOKENS.filled(unknown, share=unknown / table["lengths"].sum())


def _of_tokenised(plan: Plan) -> Iterator[Notice]:
    """One row cannot show that it is packed without boundaries. Many rows of one length do."""
    samples = plan.samples
    for source in sorted(samples.totals.tokenised_sources):
        own = samples.table[samples.source == source]
        lengths = own["lengths"][:, 0] + own["lost"]
        longest = int(lengths.max())
        full = int(np.count_nonzero(lengths == longest))
        if longest >= _SHORTEST_PACK and full >= max(_FEWEST_FULL, _FULL_SHARE * len(own)):
            name = plan.settings.source_names[source]
            yield _NO_BOUNDARIES.filled(full, source=name, length=longest)
    if count := samples.totals.harmless_fields[IDS]:
        yield _IDS_UNUSED.filled(count)


def _of_splits(plan: Plan) -> Iterator[Notice]:
    for source in plan.counts.sources:
        if not source.kept:
            yield _EMPTY_SOURCE.filled(source=source.name)
    selection, samples = plan.settings.selection, plan.samples
    for number in selection.draws:
        if len(splits := samples.split[samples.source == number]) and TRAIN not in splits:
            yield _NO_DRAW.filled(source=plan.settings.source_names[number])
    if selection.splits_by_content and (selection.validation or selection.test):
        yield _SPLIT_BY_CONTENT
        shares = {"train": 1, "validation": selection.validation, "test": selection.test}
        for name, share in shares.items():
            if share and name not in plan.splits:
                yield _EMPTY_SPLIT.filled(split=name)


def _of_records(plan: Plan) -> Iterator[Notice]:
    counts, totals = plan.counts, plan.samples.totals
    if (count := counts.dropped.get(CONTAMINATED.code, 0)) > max(10, counts.read * _SUSPECT_SHARE):
        first = totals.first_rejects[CONTAMINATED]
        yield _MOSTLY_CONTAMINATED.filled(count, place=first.place, detail=first.detail)
    for reason, first in sorted(plan.first_rejects().items(), key=lambda entry: entry[0].code):
        if reason.severity == "warning" and (count := counts.dropped.get(reason.code, 0)):
            yield _with_example(_DROPPED, count, reason, first, totals.remedy_for(reason))
    for note, count in sorted(totals.notes.items(), key=lambda entry: entry[0].code):
        if note == SAMPLES_LOST and totals.first_lost_sample:
            reason, first = totals.first_lost_sample
            yield _with_example(note, count, reason, first, reason.remedy)
        elif note.severity == "warning":
            yield _with_places(note, count, totals.flaws.get(note, FlawPlaces()))


def _with_places(notice: Notice, count: int, found: FlawPlaces) -> Notice:
    places = "; ".join(found.places[:PLACES_SHOWN]) + "; and more" * (
        len(found.places) > PLACES_SHOWN
    )
    flags = [f"--control-token {shlex.quote(token)}" for token in sorted(found.tokens)]
    shown = " ".join(flags[:_TOKENS_LISTED]) + " and so on" * (len(flags) > _TOKENS_LISTED)
    return notice.filled(count, places=places, control_tokens=shown)


def _with_example(
    notice: Notice, count: int, reason: Notice, first: Rejected, remedy: str
) -> Notice:
    return notice.filled(
        count, reason=reason.code, place=first.place, detail=first.detail, remedy=remedy
    )


def _of_near_copies(plan: Plan) -> Iterator[Notice]:
    """Many loose copies of one record are more likely other tasks under one long instruction."""
    if plan.near is None:
        return
    loose = plan.near.originals[plan.near.percent_alike < _CLOSE_PERCENT]
    originals, copies = np.unique(loose, return_counts=True)
    if copies.max(initial=0) >= _MANY_COPIES:
        file, record = plan.samples.origin(originals[copies.argmax()])
        yield _LOOSE_COPIES.filled(int(copies.max()), file=file, record=record)


def _of_fields(totals: EncodeTotals) -> Iterator[Notice]:
    unused = totals.unused_fields
    named = [(name, count) for name, count in unused.most_common() if name != OTHER_FIELDS]
    for name, count in named[:_FIELDS_APART]:
        if name in IMAGE_FIELDS:
            yield _UNUSED_IMAGES.filled(count, field=brief(name), name=name)
            continue
        own = name.removeprefix(TURN)
        what = "Some text in" if ANY_ENTRY in own.split(".") else "The field"
        what += f" {brief(own)}" + " in the turns" * (own != name)
        advice = totals.field_advice.get(name, _MORE_UNUSED_FIELDS.remedy)
        yield _UNUSED_FIELD.filled(count, what=what, advice=advice)
    for name in sorted(totals.grouping_fields):
        yield _GROUPED_RECORDS.filled(field=brief(name), name=shlex.quote(name))
    if others := unused - Counter(dict(named[:_FIELDS_APART])):
        yield _MORE_UNUSED_FIELDS.filled(fields=_listed(others))


def _listed(fields: Counter[str]) -> str:
    named = [(name, count) for name, count in fields.most_common() if name != OTHER_FIELDS]
    shown = ", ".join(f"{brief(name)} ({count:,})" for name, count in named[:_FIELDS_LISTED])
    return shown + ", and others" * (len(fields) > len(named[:_FIELDS_LISTED]))
