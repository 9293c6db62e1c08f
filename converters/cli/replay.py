"""`mindshard replay`."""

import os
from typing import TYPE_CHECKING, Any, cast

import click

from converters.cli import options
from converters.cli.command import Command, say, show, warn
from converters.cli.recipe_options import choice
from converters.core.recipe import SPLITS
from converters.core.wording import counted

if TYPE_CHECKING:
    from converters.runs.replaying.api import Replay
    from converters.runs.replaying.split_loss import SplitReplay


@click.command("replay", cls=Command)
@click.argument("path", metavar="SET")
@click.option(
    "--train-config",
    metavar="FILE",
    help="The job's MindFormers YAML. With --split, only another converter's set needs it.",
)
@click.option(
    "--model",
    required=True,
    metavar="DIR|HUB_NAME",
    help="The job's starting weights, for transformers. With --split, any checkpoint.",
)
@click.option(
    "--output",
    metavar="FILE",
    help="JSON Lines. An earlier replay is replaced. A held-out --split needs none.",
)
@click.option(
    "--split",
    type=choice(*SPLITS),
    default="train",
    help="For validation or test: train nothing, and give the loss in all and for each source.",
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="[default: all of the job's]")
@click.option("--frozen", is_flag=True, help="As the job would run at a learning rate of 0.")
@click.option(
    "--layers", type=click.IntRange(1), metavar="N", help="Keep only the model's first N layers."
)
@click.option(
    "--averaging",
    type=choice("micro-batch", "rank", "token"),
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
    type=choice("float32", "bfloat16", "float16"),
    default="float32",
    help="Of the products. Weights are kept as the job keeps them.",
)
@click.option("--recompute", is_flag=True, help="Save memory by gradient checkpointing.")
def command(
    path: str, train_config: str | None, model: str, output: str | None, split: Any, **settings: Any
) -> None:
    """Run a MindFormers job's steps in PyTorch, or score a checkpoint.

    Writes the loss, gradient norm and learning rate that the job should log at each step.
    SET is an output folder, a split's folder or a shard, from any converter. Under torchrun, the
    model is sharded over the processes, and the figures are the same.
    """
    for flag, value in {"--train-config": train_config, "--output": output}.items():
        if value is None and split == "train":
            raise click.UsageError(f"Missing option '{flag}'. Only a held-out --split needs none.")
    from converters.runs import replay

    is_first = os.environ.get("RANK", "0") == "0"
    result: Replay | SplitReplay = replay(
        path, train_config, model, output, split=split, progress=True, **settings
    )
    if not is_first:
        return
    if split == "train":
        _report_steps(cast("Replay", result), output, settings["steps"])
    else:
        _report_split(cast("SplitReplay", result))


def _report_split(result: "SplitReplay") -> None:
    whole = result.whole
    show(
        f"{result.heading.split.capitalize()} loss: {whole.loss:.4f}, over "
        f"{counted(whole.trained_tokens, 'trained token')} in {counted(whole.rows, 'row')}"
    )
    for source in result.sources if len(result.sources) > 1 else ():
        tokens = counted(source.trained_tokens, "trained token")
        figures = (
            "not in this split" if source.loss is None else f"{source.loss:.4f}, over {tokens}"
        )
        show(f"  {source.source}: {figures}")
    if len(result.sources) > 1 and whole.loss_in_training_mix is not None:
        show(f"In the training mix: {whole.loss_in_training_mix:.4f}")
    warn(*(limit.text for limit in result.heading.limits))


def _report_steps(result: "Replay", output: str | None, steps: int | None) -> None:
    heading, wanted = result.heading, steps or result.heading.total_steps
    of_all = f" of the job's {heading.total_steps:,}" * (wanted != len(result.steps))
    say(
        f"Wrote {counted(len(result.steps), 'step')}{of_all} to {output}. Each has "
        f"{heading.micro_batches} x {heading.ranks} x {heading.batch_size} rows (micro-batches, "
        f"ranks, batch size), averaged by {heading.averaging}."
    )
    warn(*(limit.text for limit in heading.limits))  # again: hours of steps may have scrolled past
    say(f"Next: mindshard compare-logs {output} YOUR_LOG")
