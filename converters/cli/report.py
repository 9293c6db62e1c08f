"""`mindshard report`."""

from pathlib import Path

import click

from converters.cli import options
from converters.cli.command import Command, say, show_json, warn


@click.command("report", cls=Command)
@click.argument("path")
@click.option(
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="The page to write. An earlier one is replaced.",
)
@options.split
@options.decoding_tokenizer
@options.as_json
def command(path: str, output: Path, split: str, tokenizer: str | None, as_json: bool) -> None:
    """Write an HTML page of lengths, mix, drops and masks.

    PATH is an output folder, a split's folder or a shard, from any MindRecord writer.
    The page needs no network, and quotes some of your data.
    """
    from converters.core.files.own_files import check_replaceable
    from converters.core.manifest import MANIFEST
    from converters.preview.detokenizer import find_detokenizer
    from converters.preview.report import render_report
    from converters.readers import open_shards

    output = output.expanduser()
    check_replaceable(output, b'<meta name="generator" content="mindshard', "report")
    shards = open_shards(path, split)
    detokenizer = find_detokenizer(shards.output, tokenizer)
    page = render_report(shards, detokenizer, path)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page.lstrip(), "utf-8")
    if detokenizer.warning:
        warn(detokenizer.warning)
    home = shards.output.folder if shards.output and shards.output.path.name == MANIFEST else None
    if home and output.resolve().is_relative_to(home.resolve()):
        warn("the page lies inside the set, where `verify` counts it as a stray file.")
    say(f"Wrote {output}")
    if as_json:
        show_json({"output": str(output), "split": shards.split, "rows": len(shards)})
