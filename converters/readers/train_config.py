"""Holds a loader's keywords against the training YAML that it is to follow."""

from typing import Any

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.readers.ranks import process_group
from converters.readers.shards import Shards
from converters.trainers.config import read_training_job
from converters.trainers.order import JobOrder, job_order


def read_job_order(train_config: PathName, shards: Shards | None) -> JobOrder:
    if shards is not None and shards.split != "train":
        raise MindshardError(
            f"{train_config}: gives the order of the train split, not that of {shards.split!r}."
        )
    names = None if shards is None else [path.name for path in shards.paths]
    return job_order(read_training_job(train_config), names)


def check_keywords(order: JobOrder, **keywords: Any) -> None:
    """The YAML fills in a keyword that was left out, but never replaces a value."""
    for name, given in keywords.items():
        wanted = getattr(order, name)
        if wanted is not None and given not in (None, wanted):
            raise MindshardError(
                f"{name}={given!r} was given, but the training YAML means {name}={wanted!r}."
                + (_full_batch_advice(order) if name == "world_size" else " Leave it out.")
            )


def check_batch_size(order: JobOrder, batch_size: int) -> None:
    if batch_size not in (order.batch_size, order.step_size):
        whole = f", or {order.step_size} for a whole step" if order.micro_batches > 1 else ""
        raise MindshardError(
            f"The batch size is {batch_size}, but the training YAML means "
            f"{order.batch_size}{whole}.{_full_batch_advice(order)}"
        )


def check_process_group(order: JobOrder) -> None:
    """For a loader that was given no rank. With the wrong group, ranks would share rows."""
    size = process_group()[1]
    if size and order.world_size not in (None, size):
        raise MindshardError(
            f"{size} processes run, but the training YAML means world_size={order.world_size}. "
            f"If several of them share their rows, pass `rank`.{_full_batch_advice(order)}"
        )


def _full_batch_advice(order: JobOrder) -> str:
    if not order.is_full_batch:
        return ""
    return (
        " With full_batch, every card reads the rows of all ranks, and MindSpore divides them "
        "later. To follow each rank, set full_batch: False and a dataset_strategy."
    )
