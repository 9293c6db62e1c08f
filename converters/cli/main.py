"""`mindshard`."""

import click

from converters.cli.command import HELP_SETTINGS
from converters.cli.convert import convert_command
from converters.cli.parity import parity_command
from converters.core.version import VERSION


@click.group(
    "mindshard", commands=[convert_command, parity_command], context_settings=HELP_SETTINGS
)
@click.version_option(VERSION, prog_name="mindshard")
def main() -> None:
    """Chat data to MindRecord shards that MindSpore and PyTorch read identically.

    Exit status: 0 done, 1 a check found a fault, 2 bad input or usage.
    """
