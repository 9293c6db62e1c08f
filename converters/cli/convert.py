"""`mindshard convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from converters.cli import options
from converters.cli.command import Command, say, show_json

if TYPE_CHECKING:
    from converters.core.manifest import Manifest


@click.command("convert", cls=Command)
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--tokenizer",
    required=True,
    metavar="PATH|HUB_NAME|demo",
    help="A model folder, its tokenizer.json or tokenizer.model, or its name on the hub.",
)
@click.option("--output", required=True, metavar="DIR", help="The folder to create.")
@click.option(
    "--template", metavar="NAME|FILE", help=f"{options.TEMPLATE_HELP}  [default: the model's own]"
)
@click.option(
    "--seq-length",
    type=options.SEQ_LENGTH,
    metavar="S",
    help="The model's seq_length.  [default: 4096]",
)
@click.option("--shards", type=options.SHARDS, metavar="N", help="Files per split.  [default: 1]")
@options.shared
def command(inputs: tuple[str, ...], **settings: Any) -> None:
    """Convert chat, instruction or plain-text data to MindRecord shards.

    An INPUT is a file, a folder or a quoted glob: JSON, JSON Lines, CSV, TSV (also compressed)
    or Parquet.
    """
    convert_and_report(list(inputs), **settings)


def convert_and_report(inputs: list[str], as_json: bool, **settings: Any) -> "Manifest":
    from converters.cli.summary import summary
    from converters.pipeline.api import convert

    manifest = convert(inputs, progress=True, **settings)
    say(summary(manifest, Path(settings["output"]).expanduser(), settings.get("flat", False)))
    if as_json:
        show_json(manifest)
    return manifest
