"""Shards as PyTorch tensors. Nothing here imports MindSpore."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from converters.core.arrays import Batch, IntVector
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.files import PathName
from converters.layouts.columns import column_of_kind
from converters.layouts.foreign import USUAL_KINDS
from converters.mindrecord.reader import RaggedRows, RowNumbers
from converters.readers.batches import Attention, BatchMaker
from converters.readers.ranks import RankRule
from converters.readers.sampler import ShardSampler
from converters.readers.shards import Shards, open_shards
from converters.readers.views import View
from converters.trainers.order import TrainerName
from converters.vision.processor import IMAGE_TENSORS, stacked

with needs_extra("torch", "The PyTorch reader"):
    import torch
    from torch.nn.utils.rnn import pad_sequence
    from torch.utils.data import (
        DataLoader,
        Dataset,
        DistributedSampler,
        default_collate,
    )

if TYPE_CHECKING:
    from typing_extensions import Unpack  # `typing` has it from Python 3.11 on

__all__ = ["ShardDataset", "make_loader"]


class ShardDataset(Dataset[Batch]):
    """Rows as dicts of tensors, integers as int64. Safe in forked and spawned workers.

    `view="stored"` gives the columns as they are. `view="transformers"` gives what `model(**batch)`
    and `Trainer` take, with the same trained positions as in MindFormers; for packed rows,
    `attn_implementation` names the model's, so that samples are kept apart in the way it needs.
    In both views, stored images become the tensors that the model's processor makes of them.
    """

    def __init__(
        self,
        path: PathName | Shards,
        split: str = "train",
        view: View = "stored",
        *,
        attn_implementation: Attention = "eager",
        trim: bool = False,
        pad_to_multiple_of: int | None = None,
        decode_images: bool = True,
    ) -> None:
        self._shards = path if isinstance(path, Shards) else open_shards(path, split)
        if split not in ("train", self._shards.split):
            raise MindshardError(
                f"These shards are the split {self._shards.split!r}, not {split!r}."
            )
        self._maker = BatchMaker(
            self._shards, view, attn_implementation, trim, pad_to_multiple_of, decode_images
        )

    def __len__(self) -> int:
        return len(self._shards)

    def __getitem__(self, row: int) -> Batch:
        return ShardDataset.__getitems__(self, [row])[0]  # type: ignore[no-any-return]

    def __getitems__(self, rows: Sequence[int]) -> Any:
        """DataLoader's batched fetch: decoded together, handed out as a list of rows."""
        if self._maker.processor and len(rows) > 1:  # each with its own number of images
            return [self[row] for row in rows]
        try:
            batch = self._stacked(rows)
        except RaggedRows:  # a foreign set, for the caller's own collate function
            return [self[row] for row in rows]
        if self._maker.stacks_sides:  # a row then has shape [2, length]
            batch = {name: torch.stack(values.chunk(2), 1) for name, values in batch.items()}
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]

    def collate(self, rows: list[Batch]) -> Batch:
        """For `Trainer(data_collator=...)`, with images, pairs, or packs under FlashAttention."""
        if self._maker.stacks_sides:
            rows = [{name: row[name][side] for name in row} for side in (0, 1) for row in rows]
        shared = [name for name in rows[0] if name not in IMAGE_TENSORS]
        batch = {name: self._collated(name, [row[name] for row in rows]) for name in shared}
        if example := next((row for row in rows if "pixel_values" in row), None):
            names = [name for name in example if name in IMAGE_TENSORS]
            shown = [{n: np.asarray(row.get(n, example[n] * 0)) for n in names} for row in rows]
            batch |= {name: torch.from_numpy(values) for name, values in stacked(shown).items()}
        return self._finished(batch)

    def _collated(self, name: str, values: list[Any]) -> Any:
        """Rows that were trimmed one by one differ in length."""
        if not (isinstance(values[0], torch.Tensor) and values[0].ndim == 1):
            return default_collate(values)
        kinds = USUAL_KINDS | {own: kind for kind, own in self._shards.names.items()}
        return pad_sequence(values, True, column_of_kind(kinds.get(name)).fill(self._shards.pad))

    def _stacked(self, rows: RowNumbers, stored: Batch | None = None) -> Batch:
        batch = self._maker.make(rows, stored or self._shards.batch(rows, np.int64))
        return {
            name: torch.from_numpy(values) if isinstance(values, np.ndarray) else values
            for name, values in batch.items()
        }

    def _finished(self, batch: Batch) -> Batch:
        if not self._maker.needs_one_row:
            return batch
        flat: Batch = {name: values.reshape(1, -1) for name, values in batch.items()}
        is_start = torch.cat([flat["position_ids"][0] == 0, torch.tensor([True])])
        bounds = is_start.nonzero()[:, 0].to(torch.int32)
        for side in "qk":
            flat |= {f"cu_seq_lens_{side}": bounds, f"max_length_{side}": int(bounds.diff().max())}
        return flat


class _WholeBatches(ShardDataset):
    """Spares the loader from taking a batch apart only to stack it again."""

    def __getitems__(self, rows: Sequence[int]) -> Any:
        return self._finished(self._stacked(rows))

    def batches(self, rows: IntVector, size: int) -> Iterator[Batch]:
        for numbers, stored in self._shards.batches(rows, size, np.int64):
            yield self._finished(self._stacked(numbers, stored))


def _unchanged(batch: Any) -> Any:
    return batch


class _Sampler(ShardSampler, DistributedSampler[int]):
    """Lightning would split any other kind of sampler between the ranks a second time."""


class _Loader(DataLoader[Batch]):
    sampler: ShardSampler
    _is_restored = False

    def __len__(self) -> int:
        """After `load_state_dict`, still a whole epoch: Lightning asks once for all epochs."""
        if not self._is_restored:
            return super().__len__()
        whole, rest = divmod(self.sampler.rows_per_rank, self.sampler.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        sampler = self.sampler
        if not isinstance(sampler, ShardSampler):  # a trainer has put in its own
            yield from super().__iter__()
            return
        sampler.delivered = position = sampler.start
        batches: Iterator[Batch]
        if isinstance(self.dataset, _WholeBatches) and not (self.num_workers or self.pin_memory):
            rows = sampler.indices()[: super().__len__() * sampler.batch_size]
            batches = self.dataset.batches(rows, sampler.batch_size)
        else:
            batches = super().__iter__()
        for batch in batches:
            sampler.delivered = position = position + sampler.batch_size
            yield batch

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.sampler.load_state_dict(state)
        self._is_restored = True


class _LoaderOptions(TypedDict, total=False):
    """The keywords of `DataLoader` that `make_loader` does not set."""

    num_workers: int
    collate_fn: Callable[[list[Any]], Any] | None
    pin_memory: bool
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool


def make_loader(
    path: PathName | Shards,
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
    **loader_options: "Unpack[_LoaderOptions]",
) -> _Loader:
    """A `DataLoader` that yields the batches of MindSpore's `MindDataset` with the same settings.

    It has `set_epoch`, `state_dict` and `load_state_dict`. See `ShardSampler` for the order and
    `ShardDataset` for views. `loader_options`, such as `num_workers`, go to `DataLoader`.
    It yields one rank's batches already, so do not pass it to Accelerate's `prepare`.
    """
    collate = loader_options.get("collate_fn")
    loader_options["collate_fn"] = collate or _unchanged
    dataset = (ShardDataset if collate else _WholeBatches)(
        path,
        split,
        view,
        attn_implementation=attn_implementation,
        trim=trim,
        pad_to_multiple_of=pad_to_multiple_of,
        decode_images=decode_images,
    )
    sampler = _Sampler(
        dataset._shards,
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
    drop_last = sampler.resolve_drop_last(drop_last)
    if drop_last:
        sampler.warn_if_no_whole_batch()
    loader = _Loader(
        dataset,
        batch_size,
        sampler=sampler,
        drop_last=drop_last,
        **loader_options,
    )
    # To resume, `Trainer` builds a loader of its own round the batch sampler, and tells the epoch
    # to nothing else.
    loader.batch_sampler.set_epoch = sampler.set_epoch  # type: ignore[union-attr]
    return loader
