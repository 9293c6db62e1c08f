"""`converters.diff`. Both sides are read once for their hashes, and again if samples are left."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from converters.checks.diff.compared import Compared, split_names
from converters.checks.diff.kinds import SURVEYED_PAIRS, Kinds
from converters.checks.diff.matching import UNPAIRED, Digests, has_ids_of, match_exactly
from converters.checks.diff.mismatches import Mismatch, Pair
from converters.checks.diff.pairing import pair_nearly_same
from converters.checks.diff.result import Diff, Difference, ExcerptPair, Move, SideSummary
from converters.checks.diff.settings import changed_settings
from converters.checks.diff.sides.detect import open_sides
from converters.checks.diff.sides.own import OwnSide
from converters.checks.diff.sketches import Sketcher
from converters.checks.diff.texts import Texts
from converters.core.arrays import BoolVector
from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.core.wording import counted, printable


def diff(a: PathName, b: PathName, tokenizer: str | None = None) -> Diff:
    """Compare the samples of two tokenised sets, whatever their order, padding, shift or packing.

    Each is a mindshard set, MindRecord files, a `datasets` folder, Parquet, or the files of
    Megatron or MindSpeed-LLM. `tokenizer` decodes the examples of a side that has no copy of one.
    """
    refuse_addresses(a, b)
    first, second = _open(os.fspath(a), os.fspath(b), tokenizer)
    lacking, is_known, tokens = _match_exactly(first, second)
    counts = Counter(same=int((first.partner != UNPAIRED).sum()))
    differences: list[Difference] = []
    if counts["same"] < max(len(first.partner), len(second.partner)):
        with ExitStack() as files:
            _pair_the_rest(first, second, tokens, files)
            differences = [*_differences(first, second, counts), *_lone_samples(first, second)]
    differences.sort(key=lambda difference: -difference.samples)
    moved, faults = list(_moves(first, second)), list(_faults(first, second))
    outputs = first.side.output, second.side.output
    return Diff(
        agree=not (differences or moved or faults),
        same=counts["same"],
        other_mask=counts["other_mask"],
        other_tokens=counts["other_tokens"],
        only_in_a=int((first.partner == UNPAIRED).sum()),
        only_in_b=int((second.partner == UNPAIRED).sum()),
        a=_summary(first),
        b=_summary(second),
        differences=differences,
        settings=changed_settings(outputs[0], outputs[1]) if outputs[0] and outputs[1] else [],
        moved=moved,
        trained_in_a_held_out_in_b=_held_out_but_trained(first, second, is_known),
        faults=faults,
        remarks=list(dict.fromkeys(_remarks(first, second, lacking, bool(differences)))),
    )


def _open(a: str, b: str, tokenizer: str | None) -> tuple[Compared, Compared]:
    sides = open_sides(Path(a).expanduser(), Path(b).expanduser())
    names = split_names(*sides), split_names(*sides[::-1])
    splits = list(dict.fromkeys(["train", *names[0].values(), *names[1].values()]))
    own = [Texts(side.output, None) if side.output else None for side in sides]
    given = Texts(None, tokenizer)
    if tokenizer:
        _ = given.detokenizer  # a wrong name is refused before the long work
    borrowed = given if tokenizer else own[0] or own[1] or given
    first, second = (
        Compared(path, side, own_names, splits, texts or borrowed)
        for path, side, own_names, texts in zip((a, b), sides, names, own, strict=True)
    )
    return first, second


def _match_exactly(a: Compared, b: Compared) -> tuple[int, BoolVector, tuple[int, int]]:
    """Also tells which of B's held-out samples A trains on, before the hashes are let go."""
    first, second = Digests(a.samples()), Digests(b.samples())
    lacking = match_exactly(first, second)
    for side, digests in ((a, first), (b, second)):
        side.partner, side.split = digests.partner, digests.table["split"].copy()
    is_known = has_ids_of(second, b.split != 0, first, a.split == 0)
    return lacking, is_known, (first.tokens, second.tokens)


def _pair_the_rest(a: Compared, b: Compared, tokens: tuple[int, int], files: ExitStack) -> None:
    is_one_sided = any((side.partner != UNPAIRED).all() for side in (a, b))
    sketcher = Sketcher(
        a.keep_unpaired(files, tokens[0], is_one_sided),
        b.keep_unpaired(files, tokens[1], is_one_sided),
    )
    if is_one_sided:
        return
    for number, side in enumerate((a, b)):
        side.rest.write_sketches(sketcher, number, side.split[side.numbers])
    pair_nearly_same(a.rest, b.rest, sketcher)
    for side, other in ((a, b), (b, a)):
        is_paired = side.rest.partner != UNPAIRED
        side.partner[side.numbers[is_paired]] = other.numbers[side.rest.partner[is_paired]]


def _differences(a: Compared, b: Compared, counts: Counter[str]) -> list[Difference]:
    texts, places = (a.texts, b.texts), np.flatnonzero(a.rest.partner != UNPAIRED)

    def pair_at(place: int) -> Pair:
        return Pair(a.rest.samples[place], b.rest.samples[a.rest.partner[place]], texts)

    def example(place: int, pair: Pair, mismatch: Mismatch) -> ExcerptPair:
        return ExcerptPair(
            a.excerpt(place, pair.samples[0], mismatch.where.a),
            b.excerpt(a.rest.partner[place], pair.samples[1], mismatch.where.b),
        )

    surveyed = places
    if len(places) > SURVEYED_PAIRS:
        surveyed = np.unique(np.random.RandomState(0).choice(places, SURVEYED_PAIRS))
    kinds = Kinds(map(pair_at, surveyed.tolist()), texts)
    for place in places.data:
        mismatches = list((pair := pair_at(place)).mismatches())
        in_tokens = any(mismatch.in_tokens for mismatch in mismatches)
        counts["other_tokens" if in_tokens else "other_mask" if mismatches else "same"] += 1
        kinds.add(mismatches, partial(example, place, pair))
    return kinds.commonest_first()


def _lone_samples(a: Compared, b: Compared) -> Iterator[Difference]:
    for name, side in (("A", a), ("B", b)):
        if count := int((side.partner == UNPAIRED).sum()):
            place = int((side.rest.partner == UNPAIRED).argmax())
            sample = side.rest.samples[place]
            excerpt = side.excerpt(place, sample, slice(0, len(sample.ids)))
            example = ExcerptPair(excerpt, None) if side is a else ExcerptPair(None, excerpt)
            yield Difference(
                f"Only {name} has the sample, or this copy of it", "samples", count, example
            )


def _moves(a: Compared, b: Compared) -> Iterator[Move]:
    is_paired = b.partner != UNPAIRED
    before, after = a.split[b.partner[is_paired]], b.split[is_paired]
    for old, name in enumerate(a.all_splits):
        for new, count in enumerate(np.bincount(after[(before == old) & (after != old)]).tolist()):
            if count:
                yield Move(name, a.all_splits[new], count)


def _held_out_but_trained(a: Compared, b: Compared, is_known: BoolVector) -> dict[str, int]:
    is_asked = (b.split != 0) & (b.partner != UNPAIRED)
    is_known[is_asked] |= a.split[b.partner[is_asked]] == 0
    counts = np.bincount(b.split[is_known]).tolist()
    return {name: count for name, count in zip(b.all_splits, counts, strict=False) if count}


def _faults(a: Compared, b: Compared) -> Iterator[str]:
    for name, side, other in (("A", a, b), ("B", b, a)):
        if not len(side.partner):
            yield f"{name} has no samples."
        for split in side.counts():
            if split not in other.names.values():
                yield f"Only {name} has the split {split!r}."
        yield from (f"{name} {fault}." for fault in side.side.faults())


def _summary(side: Compared) -> SideSummary:
    path, guesses = printable(side.path), side.side.guesses()
    return SideSummary(path, side.side.format, len(side.partner), side.counts(), guesses)


def _remarks(a: Compared, b: Compared, lacking: int, has_examples: bool) -> Iterator[str]:
    if lacking:
        yield (
            f"In {counted(lacking, 'sample')} of the same, one side lacks an untrained last token, "
            "which its rows need not store."
        )
    for name, side, other in (("A", a, b), ("B", b, a)):
        if isinstance(own := side.side, OwnSide) and own.has_images and not own.compares_images:
            yield f"The images of {name} were not compared."
        if len(other.names) > 1 and not side.side.can_have_splits:
            yield f"Splits were not compared: the trainer's --split makes those of {name}."
        elif len(other.names) > 1 and not side.side.names_splits:
            yield f"{name} was taken as a train split. To compare one split, name its folder."
        if has_examples and (notice := side.texts.detokenizer.warning):
            yield str(notice)
