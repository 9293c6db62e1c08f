"""`mindshard diff`."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from converters.cli import options
from converters.cli.command import FAULT_FOUND, Command, say, show_json
from converters.core.wording import counted

if TYPE_CHECKING:
    from converters.checks.diff.result import Diff, ExcerptPair, TokenExcerpt

_KINDS_SHOWN = 12


@click.command("diff", cls=Command)
@click.argument("a")
@click.argument("b")
@click.option(
    "--tokenizer",
    metavar="NAME|PATH",
    help="Decodes the examples of a side that is not a mindshard set. Default: the other side's.",
)
@options.as_json
def command(a: str, b: str, tokenizer: str | None, as_json: bool) -> None:
    """Say whether two sets have the same tokens and masks.

    Order, padding, shift, packing and shard count do not matter. A side is a mindshard set or one
    of its splits, another converter's MindRecord, a tokenised `datasets` folder or Parquet file,
    or the prefix of Megatron's or MindSpeed-LLM's files. Exits 1 if they differ.
    """
    from converters.checks.diff.api import diff
    from converters.cli.transcript import echo

    result = diff(a, b, tokenizer)
    if as_json:
        show_json(result)
        say(_verdict(result))
    else:
        echo(_lines(result))
    if not result.agree:
        sys.exit(FAULT_FOUND)


def _lines(result: "Diff") -> Iterator[str]:
    from converters.cli.transcript import heading, one_line, warning_lines

    for name, side in (("A", result.a), ("B", result.b)):
        splits = ", ".join(f"{split} {count:,}" for split, count in side.splits.items())
        size = counted(side.samples, "sample") + f" ({splits})" * (len(side.splits) > 1)
        yield one_line(f"{name}: {side.path}: {side.format}, {size}")
        yield from (f"   {one_line(guess)}" for guess in side.guesses)
    if result.settings:
        yield heading("\nChanged settings, from A to B")
    for setting in result.settings:
        old, new = (json.dumps(value, ensure_ascii=False) for value in (setting.a, setting.b))
        yield one_line(f"  {setting.name}: {old} -> {new}")
    yield ""
    for title, count in (
        ("Same", result.same),
        ("Other mask", result.other_mask),
        ("Other tokens", result.other_tokens),
        ("Only in A", result.only_in_a),
        ("Only in B", result.only_in_b),
    ):
        yield f"{title:<13}{count:>10,}"
    for difference in result.differences[:_KINDS_SHOWN]:
        yield ""
        yield heading(f"{one_line(difference.kind)}, in {counted(difference.samples, 'sample')}")
        yield from _example_lines(difference.example)
    if rarer := result.differences[_KINDS_SHOWN:]:
        yield f"\nAnd {counted(len(rarer), 'rarer kind')}: see --json."
    yield ""
    for move in result.moved:
        splits = f"from {move.split_in_a} in A to {move.split_in_b} in B"
        yield one_line(f"{counted(move.samples, 'sample')} moved {splits}.")
    yield from warning_lines(
        [
            f"B's {split} split has {counted(count, 'sample')} that A trains on. "
            "Do not judge a model that was trained on A by that split."
            for split, count in result.trained_in_a_held_out_in_b.items()
        ]
    )
    yield from map(one_line, [*result.remarks, *result.faults])
    yield _verdict(result)


def _verdict(result: "Diff") -> str:
    if result.agree:
        return f"A and B agree in {counted(result.same, 'sample')}."
    return "A and B DIFFER."


def _example_lines(example: "ExcerptPair") -> Iterator[str]:
    from converters.cli.transcript import barred, one_line

    sides = {name: one for name, one in (("A", example.a), ("B", example.b)) if one}
    for name, excerpt in sides.items():
        origin = f", record {excerpt.record} of {excerpt.file}" if excerpt.file else ""
        place = f"{excerpt.split} row {excerpt.row}, token {excerpt.start}{origin}"
        yield one_line(f"  {name}: {place}")
    first = next(iter(sides.values()))
    if first.before:
        yield from barred("  before", first.before, dim=True)
    for name, excerpt in sides.items():
        colour = "green" if excerpt.trained_tokens else None
        yield from barred(f"  {name}, {_state(excerpt)}", excerpt.text, fg=colour)
    if first.after:
        yield from barred("  after", first.after, dim=True)


def _state(excerpt: "TokenExcerpt") -> str:
    if not excerpt.tokens:
        return "nothing"
    if not excerpt.trained_tokens:
        return f"{excerpt.tokens:,} untrained"
    if excerpt.trained_tokens < excerpt.tokens:
        return f"{excerpt.trained_tokens:,} of {excerpt.tokens:,} trained"
    return f"{excerpt.tokens:,} {'trained' if excerpt.labels == excerpt.ids else 'relabelled'}"
