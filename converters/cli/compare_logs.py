"""`mindshard compare-logs`."""

import sys

import click

from converters.cli import options
from converters.cli.command import FAULT_FOUND, Command, say, show, show_json, warn

_RESULTS = {True: "holds", False: "FAILS", None: ""}


@click.command("compare-logs", cls=Command)
@click.argument("first", metavar="LOG")
@click.argument("second", metavar="LOG")
@click.option(
    "--output",
    type=click.Path(dir_okay=False),
    metavar="FILE.html",
    help="Write a page with both curves. An earlier one is replaced.",
)
@options.as_json
def command(first: str, second: str, output: str | None, as_json: bool) -> None:
    """Say whether two runs agree, and why not.

    A LOG is a replay, a log of MindFormers, Megatron or MindSpeed-LLM, trainer_state.json,
    LLaMA-Factory's trainer_log.jsonl, ms-swift's logging.jsonl, or JSON Lines with step and loss.
    With a replay on one side, it names the cause. Exits 1 if the runs differ.
    """
    from converters.runs import compare_logs

    result = compare_logs(first, second, output)
    tell = say if as_json else show
    for line in [*result.logs, *result.remarks]:
        tell(str(line))
    tell(f"Steps compared: {result.compared_steps:,}")
    for check in result.checks:
        accepted = f"accepted: {check.accepted}"
        tell(f"  {check.name:<14} {_RESULTS[check.holds]:<6} {check.found:<32} {accepted}")
    warn(*result.warnings)
    tell(result.verdict)
    if result.cause:
        tell(f"Cause: {result.cause}. {result.explanation}\nWhat to do: {result.remedy}")
    elif not result.agree:
        tell("To learn the cause, compare each log with a `mindshard replay` of the job.")
    if output:
        say(f"Wrote {output}")
    if as_json:
        show_json(result)
    if not result.agree:
        sys.exit(FAULT_FOUND)
