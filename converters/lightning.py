"""A Lightning data module: converts once, then gives each split a loader in MindFormers' order."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.files import PathName
from converters.core.recipe import SPLITS
from converters.pipeline.api import convert
from converters.readers.views import View
from converters.sets.locate import find_manifest
from converters.sets.manifests import read_output
from converters.sources.splits import standard_split

with needs_extra("lightning", "The Lightning data module"):
    from lightning.pytorch import LightningDataModule

    from converters.readers.pytorch import make_loader

__all__ = ["ShardDataModule"]

Record = dict[str, Any]


class ShardDataModule(LightningDataModule):  # type: ignore[misc]
    """Loaders for the set in `path`.

    With `data` or a `recipe`, `prepare_data` first converts into `path`, replacing an earlier set.
    `data` and `settings` are those of `converters.convert`: so `data` may be `hub:NAME`, a
    `Dataset`, a `DatasetDict` or a dict, and `settings` may hold `split`, `target` or `max_packs`.
    `loader_options` go to `make_loader`, for example `attn_implementation` or `trainer`. A
    `train_config` there sets the order of the train split, in place of `shuffle`.
    """

    def __init__(
        self,
        path: PathName,
        data: Any = None,
        *,
        batch_size: int = 1,
        shuffle: bool = True,
        seed: int = 0,
        view: View = "transformers",
        trim: bool = False,
        pad_to_multiple_of: int | None = None,
        collate_fn: Callable[[list[Record]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        loader_options: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.prepare_data_per_node = False  # all nodes read the one folder
        self.batch_size = batch_size
        self._path, self._data, self._shuffle = path, data, shuffle
        self._converts = data is not None or "recipe" in settings
        if settings and not self._converts:
            raise MindshardError(
                f"{', '.join(settings)}: these need `data` to convert. "
                "Options of the loader go into `loader_options`."
            )
        self._settings: dict[str, Any] = {"overwrite": True, "seed": seed or None} | settings
        self._maps: list[tuple[Callable[[Record], Record], set[Any]]] = []
        self._loader_options: dict[str, Any] = {
            "seed": seed or None,
            "view": view,
            "trim": trim,
            "pad_to_multiple_of": pad_to_multiple_of,
            "collate_fn": collate_fn,
            "num_workers": num_workers,
            "pin_memory": pin_memory,
        } | (loader_options or {})

    def map(
        self, function: Callable[[Record], Record], splits: str | Iterable[str] = SPLITS
    ) -> "ShardDataModule":
        """Update each record of those splits with what `function` returns, before converting."""
        names = [splits] if isinstance(splits, str) else list(splits)
        chosen = {standard_split(name) for name in names}
        if None in chosen or not self._converts:
            raise MindshardError(f"map needs data not yet converted, and splits among {SPLITS}.")
        self._maps.append((function, chosen))
        return self

    def _transform(self, record: Record, split: str) -> Record:
        for function, splits in self._maps:
            if split in splits:
                record = record | function(dict(record))
        return record

    def prepare_data(self) -> None:
        if self._converts:
            transform = self._transform if self._maps else None
            convert(self._data, output=self._path, transform=transform, **self._settings)
            self._converts = False  # `fit` and `test` each call this

    def _loader(self, split: str) -> Any:
        is_training, trainer = split == "train", self.trainer
        ranks = {"rank": trainer.global_rank, "world_size": trainer.world_size} if trainer else {}
        order = {"shuffle": self._shuffle and is_training, "drop_last": is_training}
        options: dict[str, Any] = order | ranks | self._loader_options
        if not is_training:
            options.pop("train_config", None)
        elif options.get("train_config"):
            options = ranks | self._loader_options
        return make_loader(self._path, self.batch_size, split=split, **options)

    def train_dataloader(self) -> Any:
        return self._loader("train")

    def val_dataloader(self) -> Any:
        """No loader if the set has no such split: `fit` asks for one in any case."""
        manifest = find_manifest(path := Path(self._path).expanduser())
        if manifest:
            has_split = "validation" in read_output(manifest).manifest.splits
        else:
            has_split = (path / "validation").is_dir()
        return self._loader("validation") if has_split else []

    def test_dataloader(self) -> Any:
        return self._loader("test")
