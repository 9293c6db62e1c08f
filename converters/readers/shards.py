"""One split's rows, with what the manifest knows about them."""

from functools import cached_property

import numpy as np

from converters.core.arrays import BoolMatrix, IntVector, Table, evenly_spaced
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.manifest import SAMPLE_TABLE, TOKENIZER, sample_table_name
from converters.layouts import foreign
from converters.layouts.base import Layout
from converters.layouts.registry import LAYOUTS
from converters.layouts.stored import PartRole
from converters.mindrecord.reader import RowFinder, RowNumbers, ShardSet
from converters.sets.locate import Located, locate
from converters.vision.processor import ImageProcessor

_ROWS_TO_TELL_BY = 64


class Shards(ShardSet):
    def __init__(self, located: Located, find_rows: RowFinder | None = None) -> None:
        super().__init__(located.paths, find_rows)
        self.output, self.split = located.output, located.split

    @cached_property
    def names(self) -> dict[str, str]:
        """The column of each kind."""
        if self.output:
            kinds = self.output.manifest.conventions.columns
            return {kind: name for name, kind in reversed(kinds.items()) if name in self.columns}
        return {kind: name for name, kind in foreign.USUAL_KINDS.items() if name in self.columns}

    @cached_property
    def row_layout(self) -> Layout | None:
        """From the manifest or, without one, from how labels line up with tokens."""
        if self.output:
            return LAYOUTS[self.output.manifest.conventions.layout]
        if chosen := self.sides.get("chosen"):
            return foreign.PAIRS if self.label_shift(chosen) == 0 else None
        shift = self.label_shift() if "tokens" in self.names else None
        return foreign.causal_layout(bool(shift), self.names) if shift in (0, 1) else None

    @property
    def layout(self) -> str | None:
        return self.row_layout.name if self.row_layout else None

    @property
    def is_packed(self) -> bool:
        return self.row_layout is not None and self.row_layout.is_packed

    @property
    def sides(self) -> dict[PartRole, dict[str, str]]:
        """`names` for each sequence of a row."""
        is_paired = self.names.keys() >= set(foreign.PAIRS.required_columns)
        return (foreign.PAIRS if is_paired else foreign.UNRELATED_LABELS).sides(self.names)

    @property
    def pad(self) -> int:
        return self.output.manifest.special_ids.pad if self.output else 0

    @cached_property
    def image_processor(self) -> ImageProcessor | None:
        """That of the model for which the set was made, if its rows hold images."""
        if not (self.output and "images" in self.names):
            return None
        return ImageProcessor(self.output.sidecar(TOKENIZER))

    def label_shift(self, names: dict[str, str] | None = None) -> int | None:
        """The k, up to 2, for which `labels[t]` is mostly `input_ids[t + k]`."""
        names = names or self.names
        if "labels" not in names:
            return 0
        tokens, labels = names["tokens"], names["labels"]
        rows = (self[number] for number in evenly_spaced(len(self), _ROWS_TO_TELL_BY))
        return foreign.label_shift((row[tokens].ravel(), row[labels].ravel()) for row in rows)

    @cached_property
    def samples(self) -> Table | None:
        """The sample table: each sample's row, start, length, input file and record."""
        if self.output is None:
            return None
        path = self.output.sidecar(sample_table_name(self.split))
        try:
            table: Table = np.array(np.load(path, mmap_mode="r"))
        except Exception as error:  # NumPy parses the file's header as Python source
            raise MindshardError(f"{path}: cannot be read ({error}). Copy it again.") from error
        is_table = table.dtype == SAMPLE_TABLE and table.ndim == 1 and len(table) > 0
        if not is_table or table["row"][-1] + 1 != len(self):
            raise MindshardError(f"{path}: does not describe these {len(self):,} rows.")
        return table

    @cached_property
    def sample_bounds(self) -> IntVector:
        """Row r has the entries of `samples` from `sample_bounds[r]` to `sample_bounds[r + 1]`."""
        assert self.samples is not None
        return self.samples["row"].searchsorted(np.arange(len(self) + 1))

    @cached_property
    def sample_sources(self) -> IntVector:
        """For each entry of `samples`, the number of its source in the recipe."""
        assert self.output and self.samples is not None
        sources = [entry.source for entry in self.output.manifest.inputs]
        return np.take(sources, self.samples["file"])

    def real_positions(self, rows: RowNumbers, width: int) -> BoolMatrix:
        """Which positions are not padding, by the sample table."""
        assert self.samples is not None
        numbers, bounds, places = np.asarray(rows) % len(self), self.sample_bounds, np.arange(width)
        first, last = self.samples[bounds[numbers]], self.samples[bounds[numbers + 1] - 1]
        starts, ends = first["start"], last["start"] + last["length"]
        return np.asarray((places >= starts[:, None]) & (places < ends[:, None]))


def open_shards(path: PathName, split: str = "train") -> Shards:
    """Open an output folder, a split's folder or a shard, from any MindRecord writer.

    The result has `len()`, and `[i]` gives a dict of NumPy arrays (`str` for a string column,
    `bytes` for a bytes column). A damaged set raises `MindshardError`, naming the file.
    """
    return Shards(locate(path, split))
