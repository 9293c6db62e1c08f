"""`mindshard inspect`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from converters.cli import options
from converters.cli.command import Command, show_json
from converters.core.wording import counted

if TYPE_CHECKING:
    from converters.preview.inspect import DecodedRow, Overview
    from converters.preview.step_records import StepContent
    from converters.readers.ranks import RankRule

_SPAN = re.compile(r"(\d{1,18})-(\d{1,18})|-?\d{1,18}")


def _spans(_: click.Context, __: click.Parameter, value: str | None) -> list[tuple[int, int]]:
    spans = []
    for text in [] if value is None else value.split(","):
        match = _SPAN.fullmatch(text.strip())
        if not match or int(match[1] or 0) > int(match[2] or 0):
            raise click.BadParameter("write rows and ranges such as 7, 0-4,100 or -1 for the last.")
        spans.append((int(match[1] or match[0]), int(match[2] or match[0])))
    return spans


@click.command("inspect", cls=Command)
@click.argument("path")
@click.option(
    "--rows",
    "spans",
    callback=_spans,
    metavar="LIST",
    help="Counted from 0: 7, or 0-4,100, or -1 for the last.  [default: 0-2; if packed, 0]",
)
@click.option(
    "--record",
    type=click.IntRange(1),
    metavar="N",
    help="Show the rows that hold an input's Nth record instead.",
)
@click.option(
    "--step",
    type=click.IntRange(1),
    metavar="N",
    help="List the records of this training step instead, counted from 1 over all epochs.",
)
@click.option("--train-config", metavar="FILE", help="The job's MindFormers YAML, for --step.")
@options.ranks
@options.rank_rule
@options.split
@options.decoding_tokenizer
@options.as_json
def command(
    path: str,
    spans: list[tuple[int, int]],
    record: int | None,
    step: int | None,
    train_config: str | None,
    ranks: int | None,
    rank_rule: "RankRule",
    split: str,
    tokenizer: str | None,
    as_json: bool,
) -> None:
    """Show rows as text, with their trained tokens marked.

    The schema and counts come first.
    PATH is an output folder, a split's folder or a shard, from any MindRecord writer.
    Or it holds tokenised records: a JSON or Parquet file, or a `datasets` folder.
    """
    from converters.cli.transcript import echo
    from converters.preview import inspect
    from converters.preview.detokenizer import find_detokenizer
    from converters.preview.step_records import step_content
    from converters.readers import open_shards
    from converters.readers.steps import read_step_rows

    if sum(map(bool, (spans, record, step))) > 1:
        raise click.UsageError("Choose rows with either --rows or --record, or else --step.")
    if bool(step) != bool(train_config) or (ranks and not step):
        raise click.UsageError("--step needs --train-config, and that and --ranks need --step.")
    if _holds_records(Path(path).expanduser()):
        from converters.preview.tokenised import inspect_records

        if step:
            raise click.UsageError("--step needs shards. Convert these records first.")
        spans = [(record - 1, record - 1)] if record else spans
        found = inspect_records(path, split, spans, find_detokenizer(None, tokenizer))
        _show(path, found.overview, found.rows, as_json)
        return
    shards = open_shards(path, split)
    detokenizer = find_detokenizer(shards.output, tokenizer)
    if step and train_config:
        steps = read_step_rows(shards, train_config, ranks, rank_rule)
        content = step_content(shards, steps, step, detokenizer)
        if as_json:
            show_json(content)
        else:
            echo(_step_lines(content))
        return
    overview = inspect.overview(shards, detokenizer)
    if not spans and len(shards):
        spans = [(0, 0 if overview.layout and shards.is_packed else 2)]
    numbers = (
        inspect.rows_with_record(shards, record) if record else inspect.rows_in(len(shards), spans)
    )
    _show(path, overview, inspect.decode_rows(shards, detokenizer, numbers), as_json)


def _holds_records(path: Path) -> bool:
    from converters.core.manifest import MANIFEST
    from converters.mindrecord.index import index_path
    from converters.sources.discovery import is_saved_dataset
    from converters.sources.file_names import DATA_SUFFIXES, data_suffix

    if not path.is_file():
        return is_saved_dataset(path)
    is_ours = path.name.endswith(MANIFEST) or index_path(path).exists()
    return data_suffix(path.name) in DATA_SUFFIXES and not is_ours


def _show(path: str, overview: "Overview", rows: Iterable["DecodedRow"], as_json: bool) -> None:
    from converters.cli.transcript import echo
    from converters.preview.inspect import Inspection

    if as_json:
        show_json(Inspection(overview, list(rows)))
        return
    echo(_overview_lines(path, overview))
    for row in rows:
        echo(_row_lines(row))


def _step_lines(content: "StepContent") -> Iterator[str]:
    from converters.cli.transcript import heading, one_line, warning_lines

    count = counted(len(content.records), "sample")
    yield heading(f"Step {content.step:,}, in epoch {content.epoch}: {count}")
    for entry in content.records:
        origin = f"  {one_line(entry.file)} record {entry.record}" if entry.file else ""
        yield (
            f"rank {entry.rank}  micro-batch {entry.micro_batch}  row {entry.row}{origin}  "
            f"{entry.trained_tokens} trained | {one_line(entry.question)}"
        )
    yield from warning_lines(content.warnings)


def _overview_lines(path: str, overview: "Overview") -> Iterator[str]:
    from converters.cli.transcript import heading, one_line, warning_lines

    size = f"{counted(overview.rows, 'row')} in {counted(overview.shards, 'shard')}"
    yield heading(f"{one_line(path)}: {overview.split} split, {size}")
    yield f"Layout:  {overview.layout or 'unknown'}"
    for number, column in enumerate(overview.columns):
        shape = list(column.shape) if column.shape else ""
        yield f"{'' if number else 'Columns:':<9}{one_line(column.name)} {column.type}{shape}"
    if totals := overview.totals:
        yield (
            f"Tokens:  {totals.tokens:,} in {counted(totals.samples, 'sample')}; of all positions, "
            f"{totals.trained_tokens / totals.positions:.1%} trained and "
            f"{1 - totals.tokens / totals.positions:.1%} padding"
        )
    if counts := overview.counts:
        dropped = ", ".join(f"{n:,} {one_line(reason)}" for reason, n in counts.dropped.items())
        yield (
            f"Records: {counts.read:,} read, {counts.kept:,} kept, {counts.cut:,} of them cut"
            + (f"; dropped: {dropped}" if dropped else "")
        )
    yield from warning_lines(overview.warnings)


def _row_lines(row: "DecodedRow") -> Iterator[str]:
    from converters.cli.transcript import barred, heading, one_line, part_lines

    size = (
        f": {counted(row.tokens, 'token')}, {row.trained_tokens:,} trained, {row.padding:,} padding"
    )
    if row.image_bytes:
        size += f"; {counted(len(row.image_bytes), 'image')} of {sum(row.image_bytes):,} bytes"
    yield ""
    yield heading(f"Row {row.number}{size if row.parts else ''}")
    yield from part_lines(row.parts)
    for name, value in row.other_columns.items():
        yield from barred(f"{'':>10}column", f"{one_line(name)}: {value}")
