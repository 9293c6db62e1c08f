"""What `convert --dry-run` says."""

import math
from collections.abc import Iterator

import click

from converters.cli.mix_lines import mix_lines
from converters.cli.transcript import heading, one_line, part_lines, warning_lines
from converters.core.wording import counted
from converters.preview.dry_run import DryRun
from converters.preview.lengths import Lengths

_BAR_WIDTH, _INPUTS_LISTED = 32, 8
_TABLE = "{:>12} {:>15} {:>11} {:>15} {:>8} {:>8} {:>8}"


def dry_run_lines(result: DryRun) -> Iterator[str]:
    yield from _sampled_lines(result)
    for sample in result.samples:
        yield ""
        yield from part_lines(sample.parts)
        if sample.tokens_cut:
            yield click.style(f"-- the cut took {counted(sample.tokens_cut, 'token')}", fg="red")
        if sample.tokens_in_later_rows:
            yield f"-- it runs on for {counted(sample.tokens_in_later_rows, 'token')}"
    if result.lengths:
        title = "Tokens per input" if result.label_lengths else "Tokens per sample"
        yield from _length_lines(title, result.lengths)
    if result.label_lengths:
        yield from _length_lines("Tokens per answer", result.label_lengths)
    yield from _candidate_lines(result)
    if mix := result.mix:
        yield ""
        yield heading(f"The train split at --seq-length {result.seq_length}:")
        yield from (
            f"  {one_line(line.lstrip())}" for line in mix_lines(mix.sources, mix.train, mix.loss)
        )
    yield ""
    yield heading(f"Dropped at --seq-length {result.seq_length}{':' if result.drops else ': none'}")
    for drops in result.drops:
        yield f"  {drops.records:,} {drops.reason}: {drops.meaning}"
        yield from (f"    {one_line(f'{e.place}: {e.detail}')}" for e in drops.examples)
    yield f"Forms: {', '.join(f'{n:,} {form}' for form, n in result.forms.items()) or 'none'}"
    yield from map(one_line, result.remarks)
    yield from warning_lines(result.warnings)


def _sampled_lines(result: DryRun) -> Iterator[str]:
    records = counted(sum(entry.records for entry in result.sampled), "record")
    inputs = counted(result.inputs, "input")
    if len(result.sampled) < result.inputs:
        inputs = f"{len(result.sampled):,} of {inputs}"
    yield heading(f"Dry run on {records} from {inputs}. Nothing is written.")
    for entry in result.sampled[:_INPUTS_LISTED]:
        amount = f"{'all' if entry.is_whole else 'the first'} {entry.records:,}"
        if entry.estimated_records and not entry.is_whole:
            amount += f" of about {float(f'{entry.estimated_records:.2g}'):,.0f}"
        yield f"  {amount}: {one_line(entry.file)}"
    if len(result.sampled) > _INPUTS_LISTED:
        yield f"  and {len(result.sampled) - _INPUTS_LISTED:,} more"


def _length_lines(title: str, lengths: Lengths) -> Iterator[str]:
    yield ""
    yield heading(f"{title}, uncut: ") + (
        f"shortest {lengths.shortest:,}, median {lengths.median:,}, 90% within {lengths.p90:,}, "
        f"99% within {lengths.p99:,}, longest {lengths.longest:,}"
    )
    tallest = max(entry.samples for entry in lengths.bins)
    for entry in lengths.bins:
        if entry.first <= lengths.longest:
            bar = "#" * math.ceil(_BAR_WIDTH * entry.samples / tallest)
            bar = click.style(bar, fg="red" if entry.first > lengths.limit else "blue")
            span, share = f"{entry.first:,}-{entry.last:,}", entry.samples / lengths.samples
            yield f"{span:>15} {entry.samples:>7,} {share:>6.1%} {bar}"
        if entry.last == lengths.limit:
            yield f"{'':>15} ------- a row takes {lengths.limit:,}"


def _candidate_lines(result: DryRun) -> Iterator[str]:
    yield ""
    yield heading(f"With --target {result.target} and --truncate {result.truncate}:")
    yield _TABLE.format(
        "--seq-length", "cut", "tokens cut", "dropped", "rows", "padding", "trained"
    )
    for candidate in result.candidates:
        dropped = sum(candidate.dropped.values())
        read, positions = max(1, candidate.kept + dropped), max(1, candidate.positions)
        line = _TABLE.format(
            candidate.seq_length,
            f"{candidate.cut:,} {f'({candidate.cut / max(read, candidate.samples):.1%})':>7}",
            f"{candidate.tokens_cut:,}",
            f"{dropped:,} {f'({dropped / read:.1%})':>7}",
            f"{candidate.rows:,}",
            f"{(candidate.positions - candidate.tokens) / positions:.1%}",
            f"{candidate.trained_tokens / positions:.1%}",
        )
        yield heading(f"{line}  <- yours") if candidate.seq_length == result.seq_length else line
