"""One self-contained HTML page about a split."""

from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np

from converters.core.arrays import evenly_spaced
from converters.core.errors import MindshardError
from converters.core.manifest import NEAR_PAIRS, REJECTS
from converters.core.notices import warning
from converters.core.wording import counted
from converters.layouts.targets import ALIGNED, PACKED, SEQ2SEQ, SHIFTED
from converters.pipeline.plan.selection import NEAR_DUPLICATE
from converters.preview.detokenizer import Detokenizer
from converters.preview.drops import Drops, kept_notes, read_drops
from converters.preview.inspect import decode_rows, overview
from converters.preview.lengths import Lengths, distribution
from converters.preview.loss_shares.shares import stored_loss_shares
from converters.preview.near_pairs import MarkedPair, marked_pairs
from converters.preview.pages import page_environment
from converters.preview.row_parts import FIRST_ROLES, has_tokens, parts_of
from converters.readers.shards import Shards

_NO_EXAMPLES = warning(
    "rejects_unreadable",
    "{error} Dropped records are shown without examples.",
    manual="Copy the set again, with all of its files.",
)
_NO_NEAR_PAIRS = warning(
    "near_pairs_unreadable",
    "{error} Near duplicates are not shown.",
    manual="Copy the set again, with all of its files.",
)

_BINS_PER_DOUBLING = 4
_ROWS_SURVEYED, _POSITIONS_SURVEYED = 2000, 8 << 20  # of a set with no manifest
_ROWS_SHOWN, _PACKS_SHOWN, _MOST_SOURCES_SHOWN = 4, 2, 8


@dataclass
class Totals:
    rows: int  # that these figures cover
    samples: int
    positions: int
    tokens: int
    trained_tokens: int
    lengths: Lengths
    full_samples: int  # that take a whole row


def render_report(shards: Shards, detokenizer: Detokenizer, title: str) -> str:
    if not has_tokens(shards) or not len(shards):
        raise MindshardError(
            f"{title}: has no rows of input_ids. `mindshard inspect` shows what it has."
        )
    summary, manifest = overview(shards, detokenizer), shards.output and shards.output.manifest
    drops, near = list[Drops](), list[MarkedPair]()
    if shards.output:
        dropped = shards.output.manifest.counts.dropped
        try:
            drops = read_drops(shards.output.sidecar(REJECTS), dropped)
        except MindshardError as error:
            summary.warnings.append(str(_NO_EXAMPLES.filled(error=error)))
            drops = [Drops(reason, count, []) for reason, count in dropped.items()]
        try:
            if dropped.get(NEAR_DUPLICATE.code):
                near = marked_pairs(shards.output.sidecar(NEAR_PAIRS), detokenizer)
        except MindshardError as error:
            summary.warnings.append(str(_NO_NEAR_PAIRS.filled(error=error)))
    return _template().render(
        title=title,
        overview=summary,
        packable=(ALIGNED, SHIFTED),
        packed_target=PACKED,
        seq2seq=SEQ2SEQ,
        manifest=manifest,
        totals=_recorded_totals(shards) if manifest else _surveyed_totals(shards, detokenizer),
        loss=stored_loss_shares(shards),
        drops=drops,
        near=near,
        rows=list(decode_rows(shards, detokenizer, _rows_to_show(shards))),
    )


def _recorded_totals(shards: Shards) -> Totals:
    assert shards.output and shards.samples is not None
    manifest, lengths = shards.output.manifest, shards.samples["length"]
    split, limit = manifest.splits[shards.split], manifest.conventions.row_length
    counts = split.rows, split.samples, split.positions, split.tokens, split.trained_tokens
    full = int((lengths == limit).sum())
    return Totals(*counts, distribution(lengths, limit, _BINS_PER_DOUBLING), full)


def _surveyed_totals(shards: Shards, detokenizer: Detokenizer) -> Totals:
    name = next(iter(shards.sides.values()))["tokens"]
    affordable = max(1, _POSITIONS_SURVEYED // max(1, shards[0][name].size))
    numbers = evenly_spaced(len(shards), min(_ROWS_SURVEYED, affordable))
    lengths, limit, positions, tokens, trained = [], 1, 0, 0, 0
    for number in numbers:
        row = shards[number]
        limit = max(limit, row[name].size)
        for part in parts_of(shards, number, row, detokenizer.eos):
            positions += len(part.ids)
            if part.role != "padding":
                tokens += len(part.ids)
                trained += part.trained_tokens
            if part.role in FIRST_ROLES:
                lengths.append(len(part.ids))
    spread = distribution(np.array(lengths), limit, _BINS_PER_DOUBLING)
    counts = len(numbers), len(lengths), max(1, positions), tokens, trained
    return Totals(*counts, spread, lengths.count(limit))


def _rows_to_show(shards: Shards) -> list[int]:
    """Some from all over the split, the first of each source, and one with the longest sample."""
    most = _PACKS_SHOWN if shards.is_packed else _ROWS_SHOWN
    numbers = set(evenly_spaced(len(shards), most))
    if (table := shards.samples) is not None:
        firsts = np.unique(shards.sample_sources, return_index=True)[1][:_MOST_SOURCES_SHOWN]
        numbers.update(table["row"][[*firsts, table["length"].argmax()]].tolist())
    return sorted(numbers)


def _template() -> jinja2.Template:
    environment = page_environment()
    environment.filters["number"] = "{:,}".format
    environment.filters["share_of"] = lambda part, whole: f"{part / max(1, whole):.1%}"
    template = files("converters.preview").joinpath("report.html").read_text("utf-8")
    return environment.from_string(template, {"kept_notes": kept_notes, "counted": counted})
