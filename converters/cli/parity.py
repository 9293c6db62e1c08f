"""`mindshard parity`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from converters.cli import options
from converters.cli.command import FAULT_FOUND, Command, say, show_json
from converters.cli.recipe_options import choice

if TYPE_CHECKING:
    from converters.checks.parity.compare import Parity
    from converters.checks.parity.streams import Order

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("parity", cls=Command)
@click.argument("path")
@options.split
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Also compare shuffled batches, for the `seed` of your YAML.",
)
@click.option(
    "--world-size",
    type=click.IntRange(1),
    metavar="N",
    help="Data-parallel ranks; 1 for MindFormers on one card.  [default: unsharded]",
)
@click.option(
    "--epochs", type=click.IntRange(1), metavar="N", help="Epochs to compare.  [default: 1]"
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    help="Rows in a batch, on each rank.  [default: 1]",
)
@click.option(
    "--rank-rule",
    type=choice("stride", "block"),
    help="block is MindSpore's before 2.6.  [default: that of the installed MindSpore]",
)
@click.option(
    "--trainer",
    type=choice("graph", "pynative"),
    help="MindFormers' pynative trainer repeats the order of its first epoch.  [default: graph]",
)
@click.option(
    "--train-config",
    type=_FILE,
    help="A MindFormers YAML to take the seed, ranks, batch size and trainer from.",
)
@click.option("--write-digest", type=_FILE, help="Save one framework's view, for another host.")
@click.option("--check-digest", type=_FILE, help="Compare with a saved view, and its settings.")
@click.option(
    "--framework",
    type=choice("mindspore", "torch"),
    help="Reads for a digest.  [default: the installed one; to check, the other one]",
)
@options.as_json
def command(
    path: str,
    split: str,
    write_digest: Path | None,
    check_digest: Path | None,
    framework: Any,
    as_json: bool,
    **job: Any,
) -> None:
    """Prove that MindSpore and PyTorch read the same values.

    PATH is an output folder, a split's folder or a shard. Exits 1 at the first difference.
    """
    from converters.checks.parity.compare import check_parity

    has_job = any(value is not None for value in job.values())
    if check_digest and (has_job or write_digest):
        raise click.UsageError("--check-digest takes its settings from the file. Pass it alone.")
    order = _order(path, split, job) if has_job else None
    if write_digest or check_digest:
        result = _with_digest(path, split, order, framework, write_digest, check_digest)
    else:
        result = check_parity(path, split, order)
    if as_json:
        show_json(result)
    kind = "shuffled batches" if order and order.shuffle else "batches"
    batches = f" and {result.batches:,} {kind}" if result.batches else ""
    amount = f"{result.rows:,} rows{batches} ({', '.join(result.columns)})"
    if result.difference:
        say(f"Parity FAILS: {result.difference}.")
        if check_digest:
            say("Run `mindshard verify` on both hosts, and compare their manifest.json files.")
        sys.exit(FAULT_FOUND)
    elif write_digest:
        say(f"Wrote the digest of {amount}. On the other host, pass it to --check-digest.")
    else:
        say(f"Parity holds: MindSpore and PyTorch read the same {amount}.")


def _order(path: str, split: str, job: dict[str, Any]) -> "Order":
    from converters.checks.parity.streams import Order, native_rank_rule

    if job["train_config"]:
        job = job | _from_train_config(path, split, job)
    return Order(
        job["seed"] or 0,
        job["world_size"],
        job["epochs"] or 1,
        job["batch_size"] or 1,
        job["rank_rule"] or native_rank_rule(),
        job["trainer"] or "graph",
        job.get("shuffle", True),
    )


def _from_train_config(path: str, split: str, job: dict[str, Any]) -> dict[str, Any]:
    from converters.readers import open_shards
    from converters.readers.train_config import check_keywords, read_job_order

    if any(job[name] is not None for name in ("seed", "batch_size", "trainer")):
        raise click.UsageError("--train-config sets --seed, --batch-size and --trainer.")
    order = read_job_order(job["train_config"], open_shards(path, split))
    check_keywords(order, world_size=job["world_size"])
    world_size = order.world_size or job["world_size"]
    if world_size is None:
        raise click.UsageError("This YAML does not say how many ranks run. Pass --world-size.")
    return {
        "seed": order.seed,
        "world_size": None if order.is_full_batch else world_size,
        "batch_size": order.step_size,
        "trainer": order.trainer,
        "shuffle": order.shuffle,
    }


def _with_digest(
    path: str,
    split: str,
    order: "Order | None",
    framework: Any,
    write: Path | None,
    check: Path | None,
) -> "Parity":
    import msgspec

    from converters.checks.parity import digest
    from converters.checks.parity.compare import Parity
    from converters.checks.parity.streams import installed_frameworks
    from converters.core.errors import MindshardError
    from converters.core.files.own_files import check_replaceable
    from converters.readers import open_shards

    shards = open_shards(path, split)
    if write:
        check_replaceable(write, b'"digest_version"', "digest")
        taken = digest.take_digest(
            shards, framework or [*installed_frameworks(), "torch"][0], order
        )
        write.write_bytes(msgspec.json.encode(taken) + b"\n")
        return Parity(taken.rows.count, sum(e.count for e in taken.epochs), taken.columns, None)
    assert check
    saved = digest.read_digest(check)
    other: Any = "torch" if saved.framework == "mindspore" else "mindspore"
    if framework == saved.framework:
        raise MindshardError(f"{check} was written with {framework}. Parity needs {other} here.")
    return digest.compare_digests(saved, digest.take_digest(shards, other, saved.order))
