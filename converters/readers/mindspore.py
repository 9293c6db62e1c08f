"""Shards as a `mindspore.dataset` object, read by MindSpore's own `MindDataset`."""

from functools import reduce
from typing import Any

import numpy as np

from converters.core import images
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.readers.locate import PathName
from converters.readers.sampler import RankRule, ShardSampler
from converters.readers.shards import Shards, open_shards

with needs_extra("mindspore", "The MindSpore reader"):
    from mindspore.dataset import MindDataset, SubsetSampler

__all__ = ["make_dataset"]


def mind_dataset(shards: Shards, num_workers: int = 0, **options: Any) -> Any:
    """Opening `shards` has checked the files: MindSpore crashes on some kinds of damage."""
    order = shards.output.manifest.conventions.columns if shards.output else {}
    return MindDataset(
        shards.locations,
        columns_list=[*order, *(name for name in shards.columns if name not in order)],
        num_parallel_workers=max(1, num_workers),
        **options,
    )


def batched(rows: Any, shards: Shards, size: int, drop_last: bool, decode_images: bool) -> Any:
    processor = shards.image_processor if decode_images else None
    if processor is None:
        return rows.batch(size, drop_remainder=drop_last)
    # Every batch needs the same columns, so one without images gets zeros.
    names = list(processor.batch_tensors([images.pack_images([])], np.zeros((1, 1), np.int32)))

    def with_tensors(ids: list[Any], cells: list[Any], _: Any) -> tuple[Any, ...]:
        tensors = processor.batch_tensors([cell.tobytes() for cell in cells], np.array(ids))
        return ids, *(list(tensors[name]) for name in names)

    order = [name for name in rows.get_col_names() if name != images.COLUMN]
    return rows.batch(
        size,
        drop_remainder=drop_last,
        num_parallel_workers=1,
        per_batch_map=with_tensors,
        input_columns=["input_ids", images.COLUMN],
        output_columns=["input_ids", *names],
    ).project(order + names)


def make_dataset(
    path: PathName,
    batch_size: int,
    *,
    shuffle: bool = False,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    epoch: int = 0,
    start_step: int = 0,
    drop_last: bool = True,
    rank_rule: RankRule = "stride",
    split: str = "train",
    num_workers: int = 0,
    epochs: int = 1,
    decode_images: bool = True,
) -> Any:
    """The batches that `make_loader` yields for the same keywords, in the stored types.

    The order is fixed when the dataset is made, and MindSpore's global seed plays no part. One pass
    covers `epochs` epochs from `epoch` on, each with its own shuffle.
    """
    if epochs < 1:
        raise MindshardError(f"epochs must be at least 1, not {epochs}.")
    shards = open_shards(path, split)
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
    )
    parts = []
    for number in range(epoch, epoch + epochs):
        sampler.set_epoch(number)
        if len(sampler) < (batch_size if drop_last else 1):
            continue
        if shuffle or len(sampler) < len(shards):
            rows = mind_dataset(
                shards, num_workers, sampler=SubsetSampler(sampler.indices().tolist())
            )
        else:
            rows = mind_dataset(shards, num_workers, shuffle=False)
        parts.append(batched(rows, shards, batch_size, drop_last, decode_images))
    if not parts:  # MindSpore has no empty sampler
        one_row = mind_dataset(shards, shuffle=False, num_samples=1)
        return one_row.filter(lambda *columns: False, num_parallel_workers=1)
    return reduce(lambda first, second: first + second, parts)
