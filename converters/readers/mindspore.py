"""Shards as a `mindspore.dataset` object, read by MindSpore's own `MindDataset`."""

from collections.abc import Mapping
from functools import reduce
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.files import PathName
from converters.core.files.open_files import make_room_for
from converters.readers.batches import Attention, BatchMaker
from converters.readers.ranks import RankRule
from converters.readers.sampler import ShardSampler
from converters.readers.shards import Shards, open_shards
from converters.readers.views import View
from converters.trainers.order import TrainerName

with needs_extra("mindspore", "The MindSpore reader"):
    from mindspore.dataset import MindDataset, SubsetSampler

__all__ = ["make_dataset"]


def _make_room(shards: Shards, num_workers: int, epochs: int = 1) -> None:
    """`MindDataset` opens every shard once, and once more for each worker."""
    make_room_for(len(shards.locations) * (max(1, num_workers) + 1) * epochs, "MindSpore")


def mind_dataset(shards: Shards, num_workers: int = 0, **options: Any) -> Any:
    """Opening `shards` has checked the files: MindSpore crashes on some kinds of damage."""
    _make_room(shards, num_workers)
    order = shards.output.manifest.conventions.columns if shards.output else {}
    return MindDataset(
        shards.locations,
        columns_list=[*order, *(name for name in shards.columns if name not in order)],
        num_parallel_workers=max(1, num_workers),
        **options,
    )


def batched(
    shards: Shards, maker: BatchMaker, rows: IntVector, size: int, drop_last: bool, workers: int
) -> Any:
    if np.array_equal(rows, np.arange(len(shards))):
        dataset = mind_dataset(shards, workers, shuffle=False)
    else:
        dataset = mind_dataset(shards, workers, sampler=SubsetSampler(rows.tolist()))
    if maker.changes_nothing:
        return dataset.batch(size, drop_remainder=drop_last)
    stored, blobs = dataset.get_col_names(), shards.schema.columns
    made = list(maker.make(rows[:1], shards.batch(rows[:1]), fixed_columns=True))

    def make(*arguments: Any) -> tuple[Any, ...]:
        *columns, place = arguments
        batch = {
            name: [v.tobytes() for v in values] if blobs[name].type == "bytes" else np.array(values)
            for name, values in zip(stored, columns, strict=True)
        }
        numbers = rows[place.get_batch_num() * size :][:size]
        batch = maker.make(numbers, batch, fixed_columns=True)
        if maker.stacks_sides:  # here a batch must keep its number of rows
            batch = {name: np.stack(np.split(values, 2), 1) for name, values in batch.items()}
        return tuple(list(batch[name]) for name in made)

    # MindSpore counts the parameters: one for each column, and one for the batch's place.
    parameters = [Parameter(f"p{n}", Parameter.POSITIONAL_ONLY) for n in range(len(stored) + 1)]
    make.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    dataset = dataset.batch(
        size,
        drop_remainder=drop_last,
        num_parallel_workers=1,
        per_batch_map=make,
        input_columns=stored,
        output_columns=made,
    )
    return (
        dataset.map(_side_on_side, made, num_parallel_workers=1) if maker.stacks_sides else dataset
    )


def _side_on_side(*columns: Any) -> tuple[Any, ...]:
    """From [pairs, 2, length] to all chosen rows, then all rejected rows."""
    return tuple(np.concatenate(values.swapaxes(0, 1)) for values in columns)


def make_dataset(
    path: PathName,
    batch_size: int,
    *,
    shuffle: bool | None = None,
    seed: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    epoch: int = 0,
    start_step: int = 0,
    drop_last: bool | None = None,
    rank_rule: RankRule = "stride",
    trainer: TrainerName | None = None,
    train_config: PathName | None = None,
    split: str = "train",
    view: View = "stored",
    attn_implementation: Attention = "eager",
    trim: bool = False,
    pad_to_multiple_of: int | None = None,
    decode_images: bool = True,
    num_workers: int = 0,
    epochs: int = 1,
    state: Mapping[str, Any] | None = None,
) -> Any:
    """The batches that `make_loader` yields for the same keywords. Stored columns keep their types.

    The order is fixed when the dataset is made, and MindSpore's global seed plays no part. One pass
    covers `epochs` epochs from `epoch` on. `state` is the `state_dict` of a loader or of a
    `ShardSampler`, to resume from, also with another `world_size`.
    """
    if epochs < 1:
        raise MindshardError(f"epochs must be at least 1, not {epochs}.")
    shards = open_shards(path, split)
    maker = BatchMaker(shards, view, attn_implementation, trim, pad_to_multiple_of, decode_images)
    if maker.needs_one_row:
        raise MindshardError("MindFormers' flash attention takes packed rows in the stored view.")
    sampler = ShardSampler(
        shards,
        batch_size,
        shuffle=shuffle,
        seed=seed,
        rank=rank,
        world_size=world_size,
        epoch=epoch,
        start_step=start_step,
        rank_rule=rank_rule,
        trainer=trainer,
        train_config=train_config,
    )
    if state is not None:
        if epoch or start_step:
            raise MindshardError("`state` holds the epoch and the step. Pass it without them.")
        sampler.load_state_dict(state)
    drop_last = sampler.resolve_drop_last(drop_last)
    if drop_last:
        sampler.warn_if_no_whole_batch()
    _make_room(shards, num_workers, epochs)
    parts = []
    for number in range(sampler.epoch, sampler.epoch + epochs):
        sampler.set_epoch(number)
        if len(sampler) < (batch_size if drop_last else 1):
            continue
        parts.append(batched(shards, maker, sampler.indices(), batch_size, drop_last, num_workers))
    if not parts:  # MindSpore has no empty sampler
        one_row = mind_dataset(shards, shuffle=False, num_samples=1)
        return one_row.filter(lambda *columns: False, num_parallel_workers=1)
    return reduce(lambda first, second: first + second, parts)
