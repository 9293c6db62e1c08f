"""`mindshard replay`."""

import os
from typing import Any

import click

from converters.cli import options
from converters.cli.command import Command, say
from converters.core.wording import counted


@click.command("replay", cls=Command)
@click.argument("path", metavar="SET")
@click.option("--train-config", required=True, metavar="FILE", help="The job's MindFormers YAML.")
@click.option(
    "--model",
    required=True,
    metavar="DIR|HUB_NAME",
    help="The job's starting weights, for transformers.",
)
@click.option(
    "--output", required=True, metavar="FILE", help="JSON Lines. An earlier replay is replaced."
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="[default: all of the job's]")
@click.option("--frozen", is_flag=True, help="As the job would run at a learning rate of 0.")
@click.option(
    "--layers", type=click.IntRange(1), metavar="N", help="Keep only the model's first N layers."
)
@click.option(
    "--averaging",
    type=click.Choice(["micro-batch", "rank", "token"]),
    help="How a step's loss is averaged.  [default: the job's]",
)
@options.ranks
@options.rank_rule
@click.option(
    "--mistake-steps",
    type=click.IntRange(0),
    metavar="N",
    help="Steps to run under each known mistake, from which compare-logs tells a cause. "
    "0 leaves that out.  [default: 3 to 6]",
)
@click.option(
    "--device", metavar="D", help="Such as cpu or cuda:1.  [default: a GPU if there is one]"
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "bfloat16", "float16"]),
    default="float32",
    help="Of the products. Weights are kept as the job keeps them.",
)
@click.option("--recompute", is_flag=True, help="Save memory by gradient checkpointing.")
def command(path: str, train_config: str, model: str, output: str, **settings: Any) -> None:
    """Run a MindFormers job's steps in PyTorch.

    Writes the loss, gradient norm and learning rate that the job should log at each step.
    SET is an output folder, a split's folder or a shard, from any converter. Under torchrun, the
    model is sharded over the processes, and the figures are the same.
    """
    from converters.runs import replay

    is_first = os.environ.get("RANK", "0") == "0"
    result = replay(path, train_config, model, output, progress=True, **settings)
    if not is_first:
        return
    heading, wanted = result.heading, settings["steps"] or result.heading.total_steps
    of_all = f" of the job's {heading.total_steps:,}" * (wanted != len(result.steps))
    say(
        f"Wrote {counted(len(result.steps), 'step')}{of_all} to {output}. Each has "
        f"{heading.micro_batches} x {heading.ranks} x {heading.batch_size} rows (micro-batches, "
        f"ranks, batch size), averaged by {heading.averaging}."
    )
    for limit in heading.limits:  # again, since hours of steps may have scrolled past
        say(f"Warning: {limit.text}")
    say(f"Next: mindshard compare-logs {output} YOUR_LOG")
