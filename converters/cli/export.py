"""`mindshard export`."""

from pathlib import Path
from typing import Any

import click

from converters.cli import options
from converters.cli.command import Command, say, show, show_json, warn
from converters.cli.recipe_options import choice, type_of
from converters.core.errors import MindshardError
from converters.core.notices import Notices
from converters.core.recipe import SPLITS


@click.command("export", cls=Command)
@click.argument("path")
@click.option(
    "--output",
    required=True,
    type=Path,
    metavar="DIR|FILE.parquet|PREFIX",
    help="The folder or file to create. With --to, the start of the files' names.",
)
@click.option(
    "--to",
    type=choice("megatron", "mindspeed"),
    help="Write .bin and .idx files: documents for pretraining, or MindSpeed-LLM's files for "
    "fine-tuning and DPO.",
)
@click.option(
    "--seq-length",
    type=type_of("seq_length"),
    metavar="N",
    help="With --to mindspeed: the --seq-length of its job.  [default: the set's]",
)
@click.option(
    "--format",
    type=choice("datasets", "parquet"),
    help="[default: parquet for a name that ends so, else datasets]",
)
@click.option(
    "--split",
    type=choice(*SPLITS),
    help="Export only this split.  [default: all; train for a single file]",
)
@click.option(
    "--view",
    default="stored",
    type=choice("stored", "transformers"),
    help="transformers undoes the label shift and adds the attention mask, or for packed rows "
    "the position ids and TRL's seq_lengths.",
)
@options.as_json
def command(
    path: str,
    output: Path,
    to: str | None,
    seq_length: int | None,
    format: Any,
    split: str | None,
    view: Any,
    as_json: bool,
) -> None:
    """Write a set as a `datasets` folder, as Parquet, or as Megatron's .bin and .idx files."""
    if seq_length and to != "mindspeed":
        raise MindshardError("--seq-length is for --to mindspeed.")
    if to is None:
        _to_arrow(path, output, format, split, view, as_json)
    elif format or view != "stored":
        raise MindshardError("--format and --view do not go with --to, which decides both.")
    else:
        _to_indexed(path, output, to, split, seq_length, as_json)


def _to_indexed(
    path: str, output: Path, to: str, split: str | None, seq_length: int | None, as_json: bool
) -> None:
    from converters.export.megatron import export_megatron
    from converters.export.mindspeed import export_mindspeed

    if to == "megatron":
        result = export_megatron(path, output, split)
    else:
        result = export_mindspeed(path, output, split, seq_length)
    counts = ", ".join(f"{n:,} {name} {result.unit}" for name, n in result.sequences.items())
    say(f"Wrote {counts} to:")
    for file in result.files:
        if file.endswith(".bin"):
            say(f"  {file} and .idx")
    warn(*result.warnings)
    if as_json:
        show_json(result)
    else:
        show(result.settings)


def _to_arrow(
    path: str, output: Path, format: Any, split: str | None, view: Any, as_json: bool
) -> None:
    from converters.export.arrow import export

    format = format or ("parquet" if output.suffix == ".parquet" else "datasets")
    notices = Notices()
    rows = export(path, output, format, split, view, notices)
    say(f"Wrote {', '.join(f'{n:,} {name} rows' for name, n in rows.items())} to {output}.")
    warn(*notices.warnings)
    if as_json:
        show_json(rows)
